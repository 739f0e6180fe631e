package server

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

const (
	firstFetchFromFollowers = 11
	// readCommitted is the isolation level that hides open and aborted transactions.
	readCommitted = 1
)

func (s *Server) fetchAPIs() []api {
	return []api{{key: kmsg.Fetch, minVersion: 4, maxVersion: 18, serve: s.fetch, borrowsFrame: true}}
}

// A fetching is one Fetch request being answered.
type fetching struct {
	server  *Server
	request *kmsg.FetchRequest
	session *fetchSession
	from    *caller
	// view is made when first needed.
	view *cluster.View
	// reports are the partitions that the reply would hold now. Their files are pinned.
	reports []fetchReport
}

// A fetchReport is what one partition has to say.
type fetchReport struct {
	topicID            [16]byte
	target             *fetchTarget
	start, stable, end int64
	batches            log.Range
	// aborts are the aborted transactions that have records in batches, for a read_committed consumer.
	aborts []log.Abort
	// full says that the partition had more than it could send, so waiting would not help.
	full bool
	// divergence is set when the consumer has read records that this log does not hold.
	divergence *kmsg.FetchResponseTopicPartitionDivergingEpoch
	// nearer is a replica in the consumer's rack to read from instead.
	nearer *metadata.Broker
	err    error
}

// redirects reports whether the consumer has to act before it can read on.
func (r *fetchReport) redirects() bool { return r.err != nil || r.divergence != nil || r.nearer != nil }

func (s *Server) fetch(c *connection, header protocol.RequestHeader, body []byte) error {
	request, err := decode[*kmsg.FetchRequest](header, body)
	if err != nil {
		return err
	}
	session, err := s.fetchSessions.acquire(request, c.caller.principal, s.member.Settings().FetchSessionSlots)
	if err != nil {
		return c.out.send(header.CorrelationID, &kmsg.FetchResponse{Version: request.Version, ErrorCode: protocol.ErrorCode(err)})
	}
	s.recheckSession(session)
	f := fetching{server: s, request: request, session: session, from: &c.caller}
	defer f.unpin()
	response, fetchedBytes := f.run(c), 0
	for i := range f.reports {
		if report := &f.reports[i]; report.batches.Len() > 0 {
			fetchedBytes += report.batches.Len()
			s.trafficOf(report.topicID).bytesOut.Add(int64(report.batches.Len()))
		}
	}
	response.ThrottleMillis = c.mute(s.spend(quota.FetchedBytes, f.from, fetchedBytes))
	return c.out.sendFetch(header.CorrelationID, response, f.reports)
}

// run lets the session go before the reply is sent: the next request may come on another connection.
func (f *fetching) run(c *connection) *kmsg.FetchResponse {
	defer f.server.fetchSessions.release(f.session)
	if enough := f.gather(c.ctx); !enough && f.request.MaxWaitMillis > 0 && len(f.session.partitions) > 0 {
		f.await(c)
	}
	f.remember()
	return f.response()
}

// await gathers again at each change, until there is enough or the wait ends.
func (f *fetching) await(c *connection) {
	timer := time.NewTimer(time.Duration(f.request.MaxWaitMillis) * time.Millisecond)
	defer timer.Stop()
	c.watchForHangUp()
	defer c.stopWatching()
	for waiting := true; waiting; {
		f.putBack()
		select {
		case <-f.session.wake:
		case <-timer.C:
			waiting = false
		case <-f.server.stopping:
			waiting = false
		case <-c.ctx.Done():
			waiting = false
		}
		if f.gather(c.ctx) {
			return
		}
	}
}

// gather reads the queued partitions, and reports whether the reply should go now.
func (f *fetching) gather(ctx context.Context) (enough bool) {
	limit, allowed := f.server.fetchRoom(f.from, f.request.MaxBytes)
	read := 0
	for _, target := range f.session.take() {
		report := f.read(ctx, target, limit-read, read == 0 && allowed)
		read += report.batches.Len()
		enough = enough || report.redirects() || report.full
		if report.isNews() || report.batches.More || !isIncremental(f.request) {
			f.reports = append(f.reports, report)
		}
	}
	return enough || read >= min(int(f.request.MinBytes), limit)
}

func (r *fetchReport) isNews() bool {
	return r.redirects() || r.batches.Len() > 0 || r.start != r.target.knownStart || r.stable != r.target.knownStable || r.end != r.target.knownEnd
}

// read returns no more than room bytes, unless atLeastOne lets a larger first batch through.
func (f *fetching) read(ctx context.Context, target *fetchTarget, room int, atLeastOne bool) fetchReport {
	report := fetchReport{target: target}
	replica, err := f.open(ctx, target)
	if err == nil && replica.Leads {
		report.nearer = f.nearerReplica(replica, target)
		report.divergence, err = divergence(replica, target)
		if report.divergence != nil || err != nil { // Only a proven leader may send a consumer back.
			if err = confirm(ctx, replica, time.Now()); err == nil {
				report.divergence, err = divergence(replica, target)
			}
		}
	}
	var endBefore int64
	if err == nil && !report.redirects() {
		_, endBefore = replica.Bounds()
		report.topicID = replica.ID().Topic
		report.batches, report.aborts, err = f.readBatches(ctx, replica, target.offset, min(room, int(target.maxBytes)), atLeastOne)
	}
	if err == nil && report.batches.Len() > 0 && f.checks(target) {
		if err = replica.Check(target.offset, report.batches.Next); err != nil {
			report.batches.Release()
		}
	}
	if err != nil {
		return fetchReport{target: target, start: -1, stable: -1, end: -1, err: err}
	}
	// Taken after the read, so that the high watermark covers the batches.
	report.stable = replica.LastStable()
	report.start, report.end = replica.Bounds()
	report.full = report.batches.More && report.end == endBefore
	return report
}

// checks reports whether batches are read and checked before they are sent, which costs more than sending them.
// A consumer that has met a damaged batch comes back to it, in the same session or a new one, and so has it found.
func (f *fetching) checks(target *fetchTarget) bool {
	return f.session.id != 0 && target.offset != target.sentTo || f.server.member.Settings().CheckEveryFetch
}

// open returns the target's replica, and watches it.
func (f *fetching) open(ctx context.Context, target *fetchTarget) (cluster.Replica, error) {
	if err := f.server.authorizeFetch(*f.from, f.request, target.ref.topic); err != nil {
		target.watch(nil)
		return cluster.Replica{}, err
	}
	for {
		replica, err := f.server.replica(ctx, target.ref, target.believedEpoch, f.request.Version >= firstFetchFromFollowers)
		if err != nil || replica.Partition == target.watched {
			return replica, err
		}
		// Look it up again: it may have been lost before the watch began.
		target.watch(replica.Partition)
	}
}

// nearerReplica returns an in-sync follower in the consumer's rack, unless the leader is there itself.
func (f *fetching) nearerReplica(leader cluster.Replica, target *fetchTarget) *metadata.Broker {
	rack, member := f.request.Rack, f.server.member
	if rack == "" {
		return nil
	}
	if f.view == nil {
		f.view = member.View()
	}
	topic, err := target.ref.topic.find(f.view.Image)
	if start, end := leader.Bounds(); err != nil || int(target.ref.index) >= len(topic.Partitions) || target.offset < start || target.offset > end {
		return nil
	}
	var nearer *metadata.Broker
	for _, id := range f.view.Partition(topic, target.ref.index).InSync {
		broker := f.view.Broker(id)
		if _, reachable := describeBroker(broker, f.from.listener); !reachable || broker.Rack != rack {
			continue
		}
		if id == member.ID() {
			return nil
		}
		nearer = cmp.Or(nearer, broker)
	}
	return nearer
}

func divergence(replica cluster.Replica, target *fetchTarget) (*kmsg.FetchResponseTopicPartitionDivergingEpoch, error) {
	if target.lastFetchedEpoch < 0 {
		return nil, nil
	}
	epoch, end := replica.EpochEnd(target.lastFetchedEpoch, replica.LeaderEpoch)
	switch {
	case end < 0 || target.offset < logStart(replica):
		return nil, kerr.OffsetOutOfRange
	case epoch < target.lastFetchedEpoch || end < target.offset:
		return &kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: epoch, EndOffset: end}, nil
	}
	return nil, nil
}

func (f *fetching) readBatches(ctx context.Context, replica cluster.Replica, offset int64, maxBytes int, atLeastOne bool) (log.Range, []log.Abort, error) {
	start, end := replica.Bounds()
	visibleEnd := end
	if f.request.IsolationLevel == readCommitted {
		visibleEnd = replica.LastStable()
	}
	if offset >= start && offset < visibleEnd && maxBytes < protocol.BatchHeaderSize && !atLeastOne {
		return log.Range{More: true}, nil, nil
	}
	// Only a proven leader may send a consumer back: any other replica may just be behind.
	if offset > end && !replica.Leads {
		return log.Range{}, nil, kerr.OffsetNotAvailable
	}
	if offset > end {
		if err := confirm(ctx, replica, time.Now()); err != nil {
			return log.Range{}, nil, err
		}
	}
	if f.request.IsolationLevel == readCommitted {
		return replica.ReadStable(offset, visibleEnd, maxBytes, atLeastOne)
	}
	batches, err := replica.Read(offset, maxBytes, atLeastOne)
	return batches, nil, err
}

// putBack undoes gather, so that a parked request pins no files.
func (f *fetching) putBack() {
	targets := make([]*fetchTarget, len(f.reports))
	for i := range f.reports {
		targets[i] = f.reports[i].target
	}
	f.session.requeue(targets, nil)
	f.unpin()
}

func (f *fetching) unpin() {
	for i := range f.reports {
		f.reports[i].batches.Release()
	}
	f.reports = f.reports[:0]
}

// remember drops the reports that tell the consumer nothing, and sets up the session's next fetch.
// Partitions that found no room go first in it, and those that were served go last, so that none starves.
func (f *fetching) remember() {
	if f.session.id == 0 {
		return
	}
	var starved, served []*fetchTarget
	news := f.reports[:0]
	for _, report := range f.reports {
		if report.isNews() {
			news = append(news, report)
		}
		report.target.knownStart, report.target.knownStable, report.target.knownEnd = report.start, report.stable, report.end
		if report.batches.Len() > 0 {
			report.target.sentTo = report.batches.Next
		}
		if report.batches.Len() > 0 || report.redirects() {
			served = append(served, report.target)
		} else if report.batches.More {
			starved = append(starved, report.target)
		}
	}
	f.reports = news
	f.session.requeue(starved, served)
}

func (f *fetching) response() *kmsg.FetchResponse {
	response := &kmsg.FetchResponse{Version: f.request.Version, SessionID: f.session.id}
	hints := leaderHints{member: f.server.member, listener: f.from.listener}
	answers := make([]kmsg.FetchResponseTopicPartition, len(f.reports))
	topicStart := 0
	for i := range f.reports {
		ref, answer := f.reports[i].target.ref, &answers[i]
		f.describe(&f.reports[i], answer)
		if response.Version >= 16 {
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = hints.find(ref, answer.ErrorCode)
		}
		if i+1 == len(f.reports) || f.reports[i+1].target.ref.topic != ref.topic {
			response.Topics = append(response.Topics,
				kmsg.FetchResponseTopic{Topic: ref.topic.name, TopicID: ref.topic.id, Partitions: answers[topicStart : i+1]})
			topicStart = i + 1
		}
	}
	for _, broker := range hints.brokers {
		response.Brokers = append(response.Brokers, kmsg.FetchResponseBroker(broker))
	}
	return response
}

func (f *fetching) describe(report *fetchReport, answer *kmsg.FetchResponseTopicPartition) {
	answer.Default()
	answer.Partition, answer.ErrorCode = report.target.ref.index, partitionErrorCode(report.err, f.request.Version >= 6)
	answer.LogStartOffset, answer.HighWatermark, answer.LastStableOffset = report.start, report.end, report.stable
	if report.err == nil && f.request.IsolationLevel == readCommitted {
		answer.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(report.aborts))
		for i, abort := range report.aborts {
			answer.AbortedTransactions[i].ProducerID, answer.AbortedTransactions[i].FirstOffset = abort.ProducerID, abort.FirstOffset
		}
	}
	if report.nearer != nil {
		answer.PreferredReadReplica = report.nearer.ID
	}
	if report.divergence != nil {
		answer.DivergingEpoch = *report.divergence
	}
}
