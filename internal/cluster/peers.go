package cluster

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

var errNoShard = errors.New("the shard is not running on the broker that was asked")

func (m *Member) handlePeers() {
	peer.HandleJSON(m.network, peer.Join, m.answerJoin)
	peer.HandleJSON(m.network, peer.SyncMetadata, m.answerSync)
	peer.HandleJSON(m.network, peer.ProposeMetadata, m.answerProposal)
	peer.HandleJSON(m.network, peer.ElectPreferred, m.answerElection)
	peer.HandleJSON(m.network, peer.DescribeShard, m.answerQuorum)
	peer.HandleJSON(m.network, peer.BlameFile, m.answerBlame)
	peer.HandleJSON(m.network, peer.ExportPartition, func(_ context.Context, _ peer.Identity, shard uint64, key moveKey) ([]byte, error) {
		_, p, err := m.leaving(replication.ShardID(shard), key)
		if err != nil {
			return nil, err
		}
		return p.Export(), nil
	})
	m.network.Handle(peer.ReadPartition, func(_ context.Context, _ peer.Identity, id uint64, request []byte) ([]byte, error) {
		if shard := m.host.Shard(replication.ShardID(id)); shard != nil {
			return shard.ServeRead(request)
		}
		return nil, errNoShard
	})
	peer.HandleJSON(m.network, peer.ListArrivals, func(_ context.Context, _ peer.Identity, id uint64, _ any) ([]arrivalReport, error) {
		if t := m.tender(replication.ShardID(id)); t != nil {
			return t.mover.reports(), nil
		}
		return nil, errNoShard
	})
}

// askLeader runs answer on the leader of a shard, which may be this broker.
func askLeader[Request, Answer any](ctx context.Context, m *Member, shard replication.ShardID, method peer.Method, request Request,
	answer func(context.Context, peer.Identity, uint64, Request) (Answer, error),
) (none Answer, _ error) {
	switch leader, known := m.host.Leader(shard); {
	case !known:
		return none, replication.ErrNotLeader
	case leader == m.self:
		return answer(ctx, m.self, uint64(shard), request)
	default:
		return peer.CallJSON[Answer](ctx, m.network, leader, method, uint64(shard), request)
	}
}

// ElectPreferred gives a shard, and so all of its partitions, to its preferred leader.
func (m *Member) ElectPreferred(ctx context.Context, id replication.ShardID) error {
	placed := m.Image().Shard(id)
	if placed == nil {
		return errNoPartition
	}
	preferred := placed.Founders[0].Node
	_, err := askLeader(ctx, m, id, peer.ElectPreferred, preferred, m.answerElection)
	if err == nil {
		err = m.await(ctx, func() bool { return m.host.Leadership(id).Leader == preferred })
	}
	if err != nil {
		return protocol.Errorf(kerr.PreferredLeaderNotAvailable, "broker %d cannot lead: %v", preferred, err)
	}
	return nil
}

func (m *Member) answerElection(ctx context.Context, _ peer.Identity, id uint64, preferred int32) (struct{}, error) {
	shard := m.host.Shard(replication.ShardID(id))
	switch {
	case shard == nil:
		return struct{}{}, errNoShard
	case preferred == m.ID():
		return struct{}{}, nil
	}
	return struct{}{}, shard.HandOver(ctx, []int32{preferred})
}

// Quorum is the state of the metadata's Raft group, as its leader sees it.
type Quorum struct {
	Leader      int32          `json:"leader"`
	Term        uint64         `json:"term"`
	CommitIndex uint64         `json:"commitIndex"`
	Members     []QuorumMember `json:"members"`
}

// QuorumMember is one broker's copy of the metadata.
type QuorumMember struct {
	replication.Member
	replication.Progress
}

// Quorum asks the metadata's leader about its group. Give ctx a deadline.
func (m *Member) Quorum(ctx context.Context) (quorum Quorum, _ error) {
	err := m.retry(ctx, func() (err error) {
		quorum, err = askLeader(ctx, m, metadataShard, peer.DescribeShard, struct{}{}, m.answerQuorum)
		return err
	})
	return quorum, err
}

func (m *Member) answerQuorum(context.Context, peer.Identity, uint64, struct{}) (Quorum, error) {
	shard := m.metadataShard()
	term, leads := shard.Serving()
	if !leads {
		return Quorum{}, replication.ErrNotLeader
	}
	quorum := Quorum{Leader: m.ID(), Term: term, CommitIndex: shard.CommitIndex()}
	for _, member := range shard.Members() {
		quorum.Members = append(quorum.Members, QuorumMember{member, shard.Progress(member.Identity)})
	}
	return quorum, nil
}
