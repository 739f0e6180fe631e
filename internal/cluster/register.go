package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	registerTimeout = 2 * time.Second
	// foundersTimeout bounds how long a new cluster waits to be whole, so that its first topics get all their replicas.
	foundersTimeout = 5 * time.Second
	// lonelyTimeout is how long a broker goes without the metadata's leader before it asks whether it still belongs.
	lonelyTimeout = 3 * time.Second
	// markInterval is how often the folder's history grows, and so how new a restored copy can be and go unnoticed.
	markInterval = 10 * time.Second
)

// ErrDecommissioned is Member.Err once the broker has been emptied and removed from its cluster.
var ErrDecommissioned = errors.New("this broker has been removed from its cluster")

func (m *Member) registration() metadata.Broker {
	return metadata.Broker{
		ID: m.config.NodeID, Incarnation: m.identity.get().Incarnation, Rack: m.config.Rack, Endpoints: m.config.Endpoints,
		PeerAddress: m.config.PeerAddress, MaxVersion: m.MaxVersion(),
	}
}

// MaxVersion is the newest cluster version that this broker supports.
func (m *Member) MaxVersion() int16 { return cmp.Or(m.config.MaxVersion, metadata.LatestVersion) }

// register tells the cluster where this broker is. It waits for as long as the metadata has no majority.
func (m *Member) register(ctx context.Context) error {
	for logged := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, registerTimeout)
		err := m.admit(attempt, m.registration())
		cancel()
		if refusal := new(peer.Refusal); err == nil || errors.As(err, &refusal) || ctx.Err() != nil || m.Err() != nil {
			return err
		}
		if err := m.checkStillWelcome(ctx); err != nil {
			return err
		}
		sleep(ctx, enterRetry)
		if time.Since(logged) >= waitLogInterval {
			m.config.Logger.Warn("waiting for a majority of the brokers that vote on the metadata")
			logged = time.Now()
		}
	}
}

// checkStillWelcome asks the others to register a broker that hears nothing from the metadata's leader.
func (m *Member) checkStillWelcome(ctx context.Context) error {
	if m.network == nil {
		return nil
	}
	if err := m.unwelcome(m.probe(ctx, m.seeds())); err != nil {
		return err
	}
	if refusal := new(peer.Refusal); errors.As(m.askSeeds(ctx), &refusal) {
		return refusal
	}
	return nil
}

// askSeeds asks one broker of this cluster after another to register this one, until one does or refuses.
func (m *Member) askSeeds(ctx context.Context) error {
	err := errors.New("no other broker is known")
	for _, address := range m.seeds() {
		err = m.askToJoin(ctx, address)
		if refusal := new(peer.Refusal); errors.As(err, &refusal) && refusal.Reason == peer.OtherCluster {
			err = errors.New(refusal.Message)
		} else if err == nil || refusal.Reason != "" {
			break
		}
	}
	return err
}

func (m *Member) askToJoin(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*registerTimeout)
	defer cancel()
	_, err := m.network.AskToJoin(ctx, address, m.registration())
	return err
}

func (m *Member) answerJoin(ctx context.Context, from peer.Identity, _ uint64, broker metadata.Broker) (struct{}, error) {
	if broker.Identity() != from || broker.ID < 0 || broker.Incarnation == "" || broker.PeerAddress == "" {
		return struct{}{}, errors.New("the registration is not that of the caller")
	}
	if _, known := m.host.Leader(metadataShard); !known {
		return struct{}{}, errors.New("the metadata has no leader")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*registerTimeout)
	defer cancel()
	return struct{}{}, m.admit(ctx, broker)
}

// admit registers a broker, unless another that is running has its id.
func (m *Member) admit(ctx context.Context, broker metadata.Broker) error {
	_, err := m.commit(ctx, func(draft *metadata.Draft) error {
		if holder := draft.Image().Broker(broker.ID); holder != nil && holder.Incarnation != broker.Incarnation && m.isRunning(ctx, holder) {
			return peer.Refuse(peer.InUse, "node id %d is in use by the broker at %s", holder.ID, holder.PeerAddress)
		}
		if draft.Image().ID == "" {
			draft.NameCluster(m.identity.get().ClusterID, m.MaxVersion())
		}
		return draft.Register(broker)
	})
	return err
}

func (m *Member) isRunning(ctx context.Context, broker *metadata.Broker) bool {
	if broker.Identity() == m.self {
		return true
	}
	return m.network != nil && m.probe(ctx, []string{broker.PeerAddress})[0].Identity == broker.Identity()
}

// becomeReady waits, for a limited time each, until the partitions have leaders and a new cluster is whole.
func (m *Member) becomeReady(ctx context.Context) error {
	revision := m.Image().Revision
	if err := m.awaitBriefly(ctx, settleTimeout, func() bool { return m.standing().Revision >= revision }); err != nil {
		return err
	}
	m.host.Announce(func(standing *replication.Standing) { standing.Ready = true })
	return m.awaitBriefly(ctx, foundersTimeout, func() bool {
		view := m.View()
		for _, broker := range view.Brokers() {
			if _, up := m.host.Standing(broker.Identity()); !up && !m.host.Down(broker.Identity()) {
				return false
			}
		}
		return !m.founding || !slices.ContainsFunc(m.identity.get().Founders, func(founder peer.Identity) bool { return !view.Live(founder.Node) })
	})
}

// watchMembership stops a broker that the cluster has gone on without.
func (m *Member) watchMembership() {
	for heardAt, markedAt := time.Now(), time.Now(); m.ctx.Err() == nil; sleep(m.ctx, lonelyTimeout/10) {
		var err error
		switch {
		case slices.Contains(m.Image().Retired, m.self):
			err = ErrDecommissioned
		case time.Since(markedAt) >= markInterval:
			err, markedAt = m.network.Mark(), time.Now()
		case m.metadataShard().HasLeader():
			heardAt = time.Now()
		case time.Since(heardAt) >= lonelyTimeout:
			err, heardAt = m.checkStillWelcome(m.ctx), time.Now()
		}
		if refusal := new(peer.Refusal); errors.As(err, &refusal) {
			m.refused(refusal)
		} else if err != nil {
			m.fail(err)
		}
	}
}

// refused acts on a peer's word that this broker does not belong.
func (m *Member) refused(refusal *peer.Refusal) {
	switch refusal.Reason {
	case peer.Removed:
		m.fail(ErrDecommissioned)
	case peer.Superseded, peer.InUse, peer.Unsupported:
		m.fail(refusal)
	case peer.RestoredCopy:
		if m.Err() == nil {
			m.fail(errors.Join(fmt.Errorf("%w; start the broker again, and it rejoins", refusal), m.identity.renew()))
		}
	}
}
