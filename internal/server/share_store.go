package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/share"
)

const (
	// shareStateTopic has all of a group's progress in one partition.
	shareStateTopic = metadata.ShareStateTopic
	// maxShareBatch is how many requests to a store gather into one call.
	maxShareBatch   = 1024
	shareRetryDelay = 20 * time.Millisecond
)

// shares is a server's part in share groups.
type shares struct {
	sessions   shareSessions
	partitions sharePartitions
	work       backgroundWork

	stores *coordinator.Runtime[*shareMachine]
	store  cluster.Service[shareBatch, shareBatchAnswer]
	bounds cluster.Service[[]partition.ID, []logBounds]

	// waiting has an entry for each store with a call in flight: those that go in the next.
	mu      sync.Mutex
	waiting map[int32][]*shareCall
}

// A shareBatch is requests for one partition of __share_group_state.
type shareBatch struct {
	Partition int32           `json:"partition"`
	Requests  []share.Request `json:"requests"`
}

type shareBatchAnswer struct {
	ErrorCode int16          `json:"errorCode,omitempty"`
	Answers   []share.Answer `json:"answers"`
}

// A shareCall is one caller's part of a batch.
type shareCall struct {
	requests []share.Request
	done     chan struct{}
	answers  []share.Answer
	err      error
}

func (s *Server) startShares() {
	s.shares.sessions.byMember = map[shareMember]*shareSession{}
	s.shares.partitions.byKey = map[share.Key]*sharePartition{}
	s.shares.waiting = map[int32][]*shareCall{}
	s.shares.stores = coordinator.New(coordinator.Config[*shareMachine]{
		Topic:         internalTopic{s.member, shareStateTopic},
		NewMachine:    func(coordinator.Log) *shareMachine { return &shareMachine{Store: share.NewStore(), member: s.member} },
		CommitTimeout: s.member.Settings().ShareWriteTimeout,
		AtomicBytes:   group.MaxWriteBytes,
		Stopping:      s.stopping,
		Logger:        s.logger.With("topic", shareStateTopic),
	})
	s.followLeadership(s.shares.stores.Reconcile)
	s.shares.store = cluster.NewService(s.member, peer.ShareState, s.answerShareBatch)
	s.shares.bounds = cluster.NewService(s.member, peer.PartitionBounds, s.answerBounds)
}

// close follows the last request. It saves what the sessions release, while the server's context lasts.
func (s *shares) close() {
	s.sessions.closeAll()
	s.work.close()
	s.stores.Close()
}

func (s *Server) ensureShareStateTopic(ctx context.Context) error {
	broker := s.member.Settings()
	return s.ensureInternalTopic(ctx,
		compactedTopic(shareStateTopic, broker.ShareTopicPartitions, broker.ShareTopicReplicationFactor, broker.ShareTopicSegmentBytes))
}

// askShareStore carries out requests about one group, in order, and returns an answer to each.
// It retries through a change of leader. After an error they may or may not take effect.
func (s *Server) askShareStore(ctx context.Context, requests ...share.Request) ([]share.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, s.member.Settings().ShareWriteTimeout)
	defer cancel()
	for {
		index := internalTopic{s.member, shareStateTopic}.partitionOf(requests[0].Key.Group)
		if index < 0 { // No group has progress yet.
			return answerFromEmptyStore(requests), nil
		}
		call := &shareCall{requests: requests, done: make(chan struct{})}
		s.queueShareCall(index, call)
		select {
		case <-call.done:
			if call.err == nil {
				return call.answers, nil
			}
			if s.park(ctx, nil, time.Now().Add(shareRetryDelay)); ctx.Err() == nil && !s.isStopping() {
				continue
			}
			return nil, protocol.Errorf(kerr.CoordinatorNotAvailable, "partition %d of %s failed: %v", index, shareStateTopic, call.err)
		case <-ctx.Done():
			s.withdrawShareCall(index, call)
			return nil, protocol.Errorf(kerr.CoordinatorNotAvailable, "partition %d of %s did not answer in time", index, shareStateTopic)
		}
	}
}

func answerFromEmptyStore(requests []share.Request) []share.Answer {
	answers := make([]share.Answer, len(requests))
	for i, request := range requests {
		if !slices.Contains([]share.Action{share.Describe, share.DeleteTopic, share.DeleteGroup}, request.Action) {
			answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
		}
	}
	return answers
}

func (s *Server) queueShareCall(index int32, call *shareCall) {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	calls, sending := s.shares.waiting[index]
	if !sending && !s.shares.work.start(func() { s.sendShareCalls(index) }) {
		call.err = kerr.NotCoordinator
		close(call.done)
		return
	}
	s.shares.waiting[index] = append(calls, call)
}

func (s *Server) withdrawShareCall(index int32, call *shareCall) {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	if calls, sending := s.shares.waiting[index]; sending {
		s.shares.waiting[index] = slices.DeleteFunc(calls, func(other *shareCall) bool { return other == call })
	}
}

// sendShareCalls has one batch in flight to a store, until no call waits.
func (s *Server) sendShareCalls(index int32) {
	for {
		calls, batch := s.takeShareCalls(index)
		if len(calls) == 0 {
			return
		}
		answers, err := s.sendShareBatch(batch)
		for _, call := range calls {
			if call.err = err; err == nil {
				call.answers, answers = answers[:len(call.requests)], answers[len(call.requests):]
			}
			close(call.done)
		}
	}
}

func (s *Server) takeShareCalls(index int32) (calls []*shareCall, batch shareBatch) {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	waiting := s.shares.waiting[index]
	if len(waiting) == 0 {
		delete(s.shares.waiting, index)
		return nil, batch
	}
	batch.Partition = index
	for len(waiting) > 0 && len(batch.Requests) < maxShareBatch {
		calls, batch.Requests, waiting = append(calls, waiting[0]), append(batch.Requests, waiting[0].requests...), waiting[1:]
	}
	s.shares.waiting[index] = waiting
	return calls, batch
}

func (s *Server) sendShareBatch(batch shareBatch) ([]share.Answer, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.member.Settings().ShareWriteTimeout)
	defer cancel()
	leader := coordinatorOf(s.member.View(), shareStateTopic, batch.Requests[0].Key.Group)
	if leader == nil {
		return nil, kerr.LeaderNotAvailable
	}
	answer, err := s.shares.store.Call(ctx, leader.ID, batch)
	if err == nil {
		err = kerr.ErrorForCode(answer.ErrorCode)
	}
	if err == nil && len(answer.Answers) != len(batch.Requests) {
		err = kerr.UnknownServerError
	}
	return answer.Answers, err
}

func (s *Server) answerShareBatch(ctx context.Context, batch shareBatch) (answer shareBatchAnswer) {
	ctx, cancel := context.WithTimeout(ctx, s.member.Settings().ShareWriteTimeout)
	defer cancel()
	store, err := loadedPartitionOf(ctx, internalTopic{s.member, shareStateTopic}, s.shares.stores, batch.Partition)
	// A save or load that succeeds has written, which a deposed leader cannot.
	if err == nil && slices.ContainsFunc(batch.Requests, func(r share.Request) bool { return r.Action != share.Save && r.Action != share.Load }) {
		err = store.Barrier(ctx)
	}
	if err == nil && slices.ContainsFunc(batch.Requests, func(r share.Request) bool { return createsInUnknownTopic(s.member.Image(), r) }) {
		_, err = s.member.Sync(ctx)
	}
	if err == nil {
		err = store.Do(ctx, func(m *shareMachine, now time.Time) {
			for _, request := range batch.Requests {
				answer.Answers = append(answer.Answers, m.apply(now, request))
			}
		})
	}
	if err != nil {
		return shareBatchAnswer{ErrorCode: protocol.ErrorCode(err)}
	}
	return answer
}

func createsInUnknownTopic(image *metadata.Image, request share.Request) bool {
	return (request.Action == share.Open || request.Action == share.Reset) && image.TopicByID(request.Key.Topic) == nil
}

// shareMachine is a store that follows the cluster's metadata.
type shareMachine struct {
	*share.Store
	member *cluster.Member
	image  *metadata.Image
}

// Start catches up with the metadata, so that a new topic does not pass for a deleted one.
func (m *shareMachine) Start(ctx context.Context) error {
	_, err := m.member.Sync(ctx)
	return err
}

func (m *shareMachine) Tick(now time.Time) {
	if image := m.member.Image(); m.image == nil || image.Revision > m.image.Revision {
		m.image = image
		m.DropTopics(now, func(id [16]byte) bool { return image.TopicByID(id) == nil })
	}
}

// Deadline is far off: a store has no timeouts.
func (*shareMachine) Deadline() time.Time { return time.Now().Add(24 * time.Hour) }

func (m *shareMachine) apply(now time.Time, request share.Request) share.Answer {
	if createsInUnknownTopic(m.image, request) {
		return share.Answer{ErrorCode: kerr.UnknownTopicOrPartition.Code}
	}
	return m.Apply(now, request)
}
