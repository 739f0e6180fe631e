package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	enterRetry      = 100 * time.Millisecond
	waitLogInterval = 10 * time.Second
)

// probed is what answered at an address.
type probed struct {
	peer.Greeting
	address string
	refusal *peer.Refusal
	err     error
}

func (p probed) answered() bool { return p.err == nil || p.refusal != nil }

// seeds returns the addresses at which other brokers may be.
func (m *Member) seeds() []string {
	others := maps.Clone(m.identity.get().Addresses)
	if others == nil {
		others = map[int32]string{}
	}
	maps.Copy(others, m.config.Peers)
	delete(others, m.config.NodeID)
	seeds := slices.Concat(m.config.Join, slices.Collect(maps.Values(others)))
	if m.network != nil {
		seeds = append(seeds, m.network.Claimant())
	}
	slices.Sort(seeds)
	return slices.DeleteFunc(slices.Compact(seeds), func(address string) bool { return address == "" || address == m.config.PeerAddress })
}

func (m *Member) probe(ctx context.Context, addresses []string) []probed {
	answers := make([]probed, len(addresses))
	var probing sync.WaitGroup
	for i, address := range addresses {
		probing.Go(func() {
			answer := &answers[i]
			answer.address = address
			answer.Greeting, answer.err = m.network.Probe(ctx, address)
			errors.As(answer.err, &answer.refusal)
		})
	}
	probing.Wait()
	return answers
}

// enter settles which cluster this broker belongs to, and as whom, before any shard runs.
func (m *Member) enter(ctx context.Context) error {
	if m.network != nil {
		for node, address := range m.identity.get().Addresses {
			m.network.SetAddress(node, address, peer.FromMetadata)
		}
		for node, address := range m.config.Peers {
			m.network.SetAddress(node, address, peer.FromSettings)
		}
	}
	switch seeds := m.seeds(); {
	case len(seeds) > 0 && m.network == nil:
		return fmt.Errorf("the data folder %s belongs to a cluster with other brokers, and this one has no peer port: give --peer-listen", m.config.Folder.Path)
	case m.identity.get().ClusterID != "":
		return m.checkWelcome(ctx)
	case m.network == nil:
		return m.found([]peer.Identity{m.identity.get().Identity})
	}
	for began, logged, checked := time.Now(), time.Now(), time.Now(); ; sleep(ctx, enterRetry) {
		waitingFor, err := m.tryToEnter(ctx, time.Since(began) >= m.foundingDelay())
		if err = cmp.Or(err, ctx.Err()); err != nil || m.identity.get().ClusterID != "" {
			return err
		}
		// Under TLS, a real peer would log the probe as a refused login, and a wrong port shows in the handshake.
		if time.Since(checked) >= 2*kafkaProbeTimeout && m.config.PeerSecurity == nil {
			if err := refuseKafkaPorts(ctx, m.seeds()); err != nil {
				return err
			}
			checked = time.Now()
		}
		if time.Since(logged) >= waitLogInterval {
			m.config.Logger.Warn("waiting to found or join a cluster", "for", waitingFor)
			logged = time.Now()
		}
	}
}

// foundingDelay lets the heartbeats of a cluster that already counts on this broker arrive.
// Off loopback, one may be waiting out the second after which TCP tries to connect again.
func (m *Member) foundingDelay() time.Duration {
	if address, err := netip.ParseAddrPort(m.config.PeerAddress); (err == nil && address.Addr().IsLoopback()) || strings.HasPrefix(m.config.PeerAddress, "localhost:") {
		return 300 * time.Millisecond
	}
	return 1300 * time.Millisecond
}

// tryToEnter joins the cluster of any seed that has one. It founds one only when every listed peer says that it has none.
func (m *Member) tryToEnter(ctx context.Context, mayFound bool) (waitingFor, _ error) {
	self := m.identity.get().Identity
	unjoined := map[int32]peer.Identity{self.Node: self}
	waitingFor = errors.New("a peer to found it")
	for _, answer := range m.probe(ctx, m.seeds()) {
		switch {
		case !answer.answered():
			waitingFor, mayFound = answer.err, false
		case answer.Identity == self: // Another name for this broker's own address.
		case answer.Node == self.Node:
			return nil, fmt.Errorf("node id %d is in use by the broker at %s", self.Node, answer.address)
		case answer.ClusterID == "":
			unjoined[answer.Node] = answer.Identity
			if answer.Claimant != "" {
				waitingFor, mayFound = fmt.Errorf("node %d to join the cluster of %s", answer.Node, answer.Claimant), false
			}
		case m.config.ClusterID != "" && m.config.ClusterID != answer.ClusterID:
			return nil, fmt.Errorf("the broker at %s belongs to cluster %q, and the cluster id given is %q", answer.address, answer.ClusterID, m.config.ClusterID)
		case slices.Contains(answer.Founders, self):
			m.founding = true
			return nil, m.belongTo(answer.Membership)
		default:
			err := m.askToJoin(ctx, answer.address)
			if refusal := new(peer.Refusal); err == nil {
				return nil, m.belongTo(answer.Membership)
			} else if errors.As(err, &refusal) {
				return nil, refusal
			}
			waitingFor, mayFound = fmt.Errorf("%s to register this broker, which takes a majority of the cluster: %w", answer.address, err), false
		}
	}
	var founders []peer.Identity
	if len(m.config.Peers) == 0 {
		founders = append(founders, self)
	}
	for _, node := range slices.Sorted(maps.Keys(m.config.Peers)) {
		founder, confirmed := unjoined[node]
		if !confirmed && mayFound {
			return nil, fmt.Errorf("the peers list node %d at %s, and the broker there has another id", node, m.config.Peers[node])
		}
		founders = append(founders, founder)
	}
	if mayFound && len(m.config.Join) == 0 && founders[0] == self && m.network.Claimant() == "" {
		m.founding = true
		return nil, m.found(founders)
	}
	return waitingFor, nil
}

func (m *Member) found(founders []peer.Identity) error {
	return m.belongTo(peer.Membership{ClusterID: cmp.Or(m.config.ClusterID, metadata.FormatID(metadata.NewID())), Founders: founders})
}

func (m *Member) belongTo(membership peer.Membership) error {
	if err := m.identity.edit(func(id *identity) { id.Membership = membership }); err != nil {
		return err
	}
	if m.network != nil {
		m.network.Become(m.identity.get().Identity, membership)
	}
	return nil
}

// checkWelcome asks the brokers that are up whether this folder is the one that they expect.
func (m *Member) checkWelcome(ctx context.Context) error {
	if m.network == nil {
		return nil
	}
	stored := m.identity.get()
	// If this folder is a copy of one in use, the others must not meet it: they would take the original for the older.
	if former := stored.Addresses[stored.Node]; former != "" && former != m.config.PeerAddress {
		if answer := m.probe(ctx, []string{former})[0]; answer.refusal != nil && answer.refusal.Reason == peer.InUse {
			return answer.refusal
		}
	}
	answers := m.probe(ctx, m.seeds())
	if slices.ContainsFunc(answers, func(answer probed) bool { return answer.refusal != nil && answer.refusal.Reason == peer.RestoredCopy }) {
		m.config.Logger.Warn("the data folder is an older copy; this broker rejoins without a vote until it has caught up")
		if err := m.identity.renew(); err != nil {
			return err
		}
		m.network.Become(m.identity.get().Identity, stored.Membership)
	}
	return m.unwelcome(answers)
}

// unwelcome returns why this broker must stop, if the answers show that. One known
// broker with another cluster's data is that broker's fault, not this one's.
func (m *Member) unwelcome(answers []probed) error {
	stored, foreign := m.identity.get(), 0
	for _, answer := range answers {
		if answer.refusal == nil {
			continue
		}
		switch answer.refusal.Reason {
		case peer.Superseded, peer.InUse:
			return answer.refusal
		case peer.OtherCluster:
			if answer.ClusterID == stored.ClusterID {
				continue // It is from before a recovery.
			}
			_, known := stored.Addresses[answer.Node]
			known = known || slices.ContainsFunc(stored.Founders, func(founder peer.Identity) bool { return founder.Node == answer.Node })
			if foreign++; !known || foreign > (len(answers)+1)/2 || slices.Contains(m.config.Join, answer.address) {
				return fmt.Errorf("the data folder %s is another cluster's: %w", m.config.Folder.Path, answer.refusal)
			}
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
