package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

// The acquire modes of ShareFetch.
const (
	batchOptimizedMode = 0
	recordLimitMode    = 1
)

// A shareFetching is one ShareFetch request being answered.
type shareFetching struct {
	*shareExchange
	request *kmsg.ShareFetchRequest
	// number is its place among its session's fetches.
	number int
	// fetchedBytes counts the records that it has acquired.
	fetchedBytes int
}

func (s *Server) shareFetch(ctx context.Context, from caller, request *kmsg.ShareFetchRequest) *kmsg.ShareFetchResponse {
	deadline := time.Now().Add(time.Duration(request.MaxWaitMillis) * time.Millisecond)
	f, err := s.beginShareFetch(ctx, from, request)
	if errors.Is(err, kerr.ShareSessionLimitReached) {
		s.park(ctx, nil, deadline) // Clients ask again at once.
	}
	if err != nil {
		return &kmsg.ShareFetchResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	for waiting := request.MaxWaitMillis > 0; !request.IsRenewAck; {
		changed := f.session.wake.Next()
		if f.gather(ctx, waiting) || !waiting {
			break
		}
		waiting = s.park(ctx, changed, deadline)
	}
	from.memory.Add(int64(f.fetchedBytes))
	defer from.memory.Add(-int64(f.fetchedBytes))
	f.settle(ctx)
	response := f.response()
	response.ThrottleMillis = s.spend(quota.FetchedBytes, &from, f.fetchedBytes)
	return response
}

// park waits for a change, and reports false if the wait ended without one.
func (s *Server) park(ctx context.Context, changed <-chan struct{}, deadline time.Time) bool {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-changed:
		return time.Now().Before(deadline)
	case <-timer.C:
	case <-s.stopping:
	case <-ctx.Done():
	}
	return false
}

func checkShareFetch(request *kmsg.ShareFetchRequest) error {
	acknowledges := slices.ContainsFunc(request.Topics, func(topic kmsg.ShareFetchRequestTopic) bool {
		return slices.ContainsFunc(topic.Partitions, func(p kmsg.ShareFetchRequestTopicPartition) bool { return len(p.AcknowledgementBatches) > 0 })
	})
	switch {
	case request.IsRenewAck && request.MaxBytes|request.MinBytes|request.MaxRecords|request.MaxWaitMillis != 0:
		return protocol.Errorf(kerr.InvalidRequest, "A fetch that renews locks must have MaxBytes, MinBytes, MaxRecords and MaxWaitMs at 0.")
	case acknowledges && request.ShareSessionEpoch == openShareEpoch:
		return protocol.Errorf(kerr.InvalidRequest, "The fetch that opens a session cannot acknowledge records.")
	case request.ShareAcquireMode != batchOptimizedMode && request.ShareAcquireMode != recordLimitMode:
		return protocol.Errorf(kerr.InvalidRequest, "There is no acquire mode %d.", request.ShareAcquireMode)
	}
	return nil
}

// beginShareFetch moves the session on, and applies the request's acknowledgements.
func (s *Server) beginShareFetch(ctx context.Context, from caller, request *kmsg.ShareFetchRequest) (*shareFetching, error) {
	member, err := s.admitShareMember(from, request.GroupID, request.MemberID)
	if err = cmp.Or(err, checkShareFetch(request)); err != nil {
		return nil, err
	}
	var session *shareSession
	if request.ShareSessionEpoch == openShareEpoch {
		session, err = s.shares.sessions.open(from.connected, member, s.member.Settings().ShareMaxSessions)
	} else {
		session, err = s.shares.sessions.resume(member, request.ShareSessionEpoch)
	}
	if err != nil {
		return nil, err
	}
	defer session.mu.Unlock()
	session.fetches++
	session.wake.Fire()
	f := &shareFetching{s.newShareExchange(from, session), request, session.fetches, 0}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			r := f.report(partition.ID{Topic: topic.TopicID, Index: asked.Partition})
			for _, batch := range asked.AcknowledgementBatches {
				r.add(batch.FirstOffset, batch.LastOffset, batch.AcknowledgeTypes)
			}
		}
	}
	if f.acknowledge(ctx, request.IsRenewAck); request.ShareSessionEpoch == closeShareEpoch {
		session.close()
		return f, nil
	}
	return f, session.update(request)
}

// gather acquires records, and reports whether the reply should go now. While it may wait, it
// acquires none until MinBytes are there.
func (f *shareFetching) gather(ctx context.Context, mayWait bool) (enough bool) {
	session := f.session
	session.mu.Lock()
	defer session.mu.Unlock()
	if session.closed || session.fetches != f.number || ctx.Err() != nil || f.server.isStopping() {
		return true
	}
	var ready []partition.ID
	failed, redirects := 0, false
	for i := range session.fetched {
		// Each fetch starts one partition further on, so that none starves.
		id := session.fetched[(f.number+i)%len(session.fetched)]
		if err := f.prepare(ctx, id); err != nil {
			f.report(id).fetchErr = err
			failed, redirects = failed+1, redirects || errors.Is(err, kerr.NotLeaderForPartition)
		} else if isClosed(session.holds[id].ready.done) {
			ready = append(ready, id)
		}
	}
	enough = redirects || failed == len(session.fetched)
	room, allowed := f.server.fetchRoom(&f.from, f.request.MaxBytes)
	if !allowed {
		return true
	}
	if minBytes := min(int(f.request.MinBytes), room); mayWait && !enough && minBytes > 1 && !f.hasBytes(ready, minBytes) {
		return false
	}
	// Records are copied as they are read and as they are picked. With no memory to spare, one batch is sent.
	borrowed := f.from.memory.Borrow(2 * int64(room))
	defer f.from.memory.Add(-borrowed)
	return f.acquire(ready, max(int(borrowed/2), min(room, 1))) || enough
}

// prepare gives the session a hold on the partition's current delivery.
func (f *shareFetching) prepare(ctx context.Context, id partition.ID) error {
	if r := f.byID[id]; r != nil && r.fetchErr != nil {
		return r.fetchErr
	}
	replica, err := f.lead(ctx, id)
	if hold := f.session.holds[id]; hold != nil {
		loaded, failure := hold.partition.failed()
		if err == nil && failure == nil && hold.partition.isOf(replica) {
			return nil
		}
		if f.session.release(id); !loaded {
			err = cmp.Or(err, failure)
		}
	}
	if err != nil {
		return err
	}
	hold, err := f.server.holdShare(f.session.member.group, replica, &f.session.wake)
	if err != nil {
		return err
	}
	f.session.holds[id] = hold
	// Looked up again, as the partition may have been lost before it was watched.
	_, err = f.lead(ctx, id)
	return err
}

func (f *shareFetching) hasBytes(ready []partition.ID, minBytes int) bool {
	for _, id := range ready {
		if minBytes -= f.session.holds[id].partition.availableBytes(f.group, minBytes); minBytes <= 0 {
			return true
		}
	}
	return false
}

// acquire reports whether any partition has news.
func (f *shareFetching) acquire(ready []partition.ID, room int) (news bool) {
	claim := share.Claim{
		Member: f.session.member.id, MaxRecords: int64(f.request.MaxRecords),
		Exact: f.request.ShareAcquireMode == recordLimitMode, RunLength: int64(f.request.BatchSize),
	}
	atLeastOne := true
	for _, id := range ready {
		if claim.MaxRecords <= 0 {
			break
		}
		records, runs, err := f.session.holds[id].partition.acquire(f.group, claim, room, atLeastOne)
		if err == nil && len(runs) == 0 {
			continue
		}
		r := f.report(id)
		r.records, r.runs, r.fetchErr = records, runs, err
		f.fetchedBytes += len(records)
		news, room, atLeastOne = true, room-len(records), atLeastOne && err != nil
		for _, run := range runs {
			claim.MaxRecords -= run.Last - run.First + 1
		}
	}
	return news
}

func (f *shareFetching) response() *kmsg.ShareFetchResponse {
	response := &kmsg.ShareFetchResponse{AcquisitionLockTimeoutMillis: int32(f.group.ShareRecordLockDuration.Milliseconds())}
	hints := leaderHints{member: f.server.member, listener: f.from.listener}
	for _, reports := range f.byTopic() {
		topic := kmsg.ShareFetchResponseTopic{TopicID: reports[0].id.Topic}
		for _, r := range reports {
			answer := kmsg.ShareFetchResponseTopicPartition{
				Partition: r.id.Index, ErrorCode: protocol.ErrorCode(r.fetchErr), ErrorMessage: protocol.ErrorMessage(r.fetchErr),
				AcknowledgeErrorCode: protocol.ErrorCode(r.acknowledgeErr), AcknowledgeErrorMessage: protocol.ErrorMessage(r.acknowledgeErr),
				Records: r.records,
			}
			if r.records == nil {
				answer.Records = []byte{} // never null
			} else {
				f.server.trafficOf(r.id.Topic).bytesOut.Add(int64(len(r.records)))
			}
			for _, run := range r.runs {
				answer.AcquiredRecords = append(answer.AcquiredRecords,
					kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: run.First, LastOffset: run.Last, DeliveryCount: run.Deliveries})
			}
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = hints.find(refOf(r.id), cmp.Or(answer.ErrorCode, answer.AcknowledgeErrorCode))
			topic.Partitions = append(topic.Partitions, answer)
		}
		response.Topics = append(response.Topics, topic)
	}
	for _, broker := range hints.brokers {
		response.NodeEndpoints = append(response.NodeEndpoints, kmsg.ShareFetchResponseNodeEndpoint(broker))
	}
	return response
}
