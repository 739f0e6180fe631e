package wire

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestShareFetchDeliversEachRecordToOneMember(t *testing.T) {
	eachVersion(t, kmsg.ShareFetch, func(t *testing.T, version int16) {
		g, p := newShareGroup(t), newPartition(t)
		p.append(t, values("a", "b"), values("c"), values("d", "e"))
		first, second := g.joinToRead(t, p), g.joinToRead(t, p)
		first.version, second.version = version, version

		got := first.acquire(t, upTo(1))
		equal(t, "a whole batch", runsOf(got), "0-1x1")
		equal(t, "its records", valuesIn(t, got.Records), valuesIn(t, p.stored(t)[0].bytes()))
		second.wantRuns(t, "2-4x1")
		first.wantNothing(t)
		equal(t, "the lock's duration", first.startFetch(t).await(t).AcquisitionLockTimeoutMillis, 30_000)

		newShareGroup(t).joinToRead(t, p).wantRuns(t, "0-4x1")
	})
}

func TestShareAcknowledgementsDecideWhatComesAgain(t *testing.T) {
	eachVersion(t, kmsg.ShareAcknowledge, func(t *testing.T, version int16) {
		s := newShareGroup(t).joinToRead(t, newQueue(t, 10))
		s.version = version
		s.wantRuns(t, "0-9x1")
		response := s.acknowledgeWith(t, s.acknowledgeRequest(ack(0, 4, release, accept, reject, gap, release), ack(6, 7, release), ack(8, 9, accept)))
		wantCode(t, "acknowledge", only(t, only(t, response.Topics).Partitions).ErrorCode, nil)
		equal(t, "the lock's duration", response.AcquisitionLockTimeoutMillis, since[int32](version, 2, 30_000, 0))
		s.wantRuns(t, "0-0x2 4-4x2 6-7x2")
		s.acknowledge(t, ack(0, 0, accept), ack(4, 7, accept))
		s.wantNothing(t)
	})
}

func TestShareFetchCarriesAcknowledgements(t *testing.T) {
	eachVersion(t, kmsg.ShareFetch, func(t *testing.T, version int16) {
		s := newShareGroup(t).joinToRead(t, newQueue(t, 2, 2))
		s.version = version
		with := func(a acknowledgement) func(*kmsg.ShareFetchRequest) {
			return func(r *kmsg.ShareFetchRequest) { r.Topics[0] = s.p.shared(a) }
		}
		wantCode(t, "in the first request", s.tryFetch(t, with(ack(0, 1, accept))).ErrorCode, kerr.InvalidRequest)
		s.wantRuns(t, "0-1x1", upTo(2))
		got := s.fetch(t, with(ack(0, 1, accept)), forever)
		wantCode(t, "accept", got.AcknowledgeErrorCode, nil)
		equal(t, "acquired", runsOf(got), "2-3x1")

		s.acknowledge(t, ack(3, 3, accept))
		got = s.fetch(t, with(ack(3, 3, release)))
		wantCode(t, "release what was accepted", got.AcknowledgeErrorCode, kerr.InvalidRecordState)
		wantMessage(t, got.AcknowledgeErrorMessage)
		wantCode(t, "the fetch itself", got.ErrorCode, nil)
	})
}

func TestBadShareAcknowledgementsChangeNothing(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 5, 5)
	s, other := g.joinToRead(t, p), g.joinToRead(t, p)
	s.wantRuns(t, "0-4x1", upTo(5))
	other.wantRuns(t, "5-9x1")
	for name, c := range map[string]struct {
		acknowledgements []acknowledgement
		want             *kerr.Error
	}{
		"backwards":        {[]acknowledgement{ack(3, 1, accept)}, kerr.InvalidRequest},
		"out of order":     {[]acknowledgement{ack(3, 4, accept), ack(0, 1, accept)}, kerr.InvalidRequest},
		"no type":          {[]acknowledgement{ack(0, 1)}, kerr.InvalidRequest},
		"too few types":    {[]acknowledgement{ack(0, 2, accept, accept)}, kerr.InvalidRequest},
		"an unknown type":  {[]acknowledgement{ack(0, 1, 5)}, kerr.InvalidRequest},
		"never acquired":   {[]acknowledgement{ack(0, 1, accept), ack(20, 21, accept)}, kerr.InvalidRequest},
		"another's record": {[]acknowledgement{ack(0, 4, accept), ack(5, 5, accept)}, kerr.InvalidRecordState},
	} {
		wantCode(t, name, s.tryAcknowledge(t, c.acknowledgements...), c.want)
	}
	for want, unknown := range map[*kerr.Error]partition{kerr.UnknownTopicID: p.inUnknownTopic(), kerr.UnknownTopicOrPartition: p.withIndex(7)} {
		s.p = unknown
		wantCode(t, "an unknown partition", s.tryAcknowledge(t, ack(0, 4, accept)), want)
	}
	s.p = p
	s.acknowledge(t, ack(0, 4, release))
	s.wantRuns(t, "0-4x2")
}

func TestShareAcquireModes(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t).joinToRead(t, newQueue(t, 10, 4, 4, 4, 4))
	got := s.acquire(t, exactly(3))
	equal(t, "with a record limit", runsOf(got), "0-2x1")
	equal(t, "batches sent", len(parseBatches(t, got.Records)), 1)
	s.wantRuns(t, "3-8x1", exactly(6))
	s.wantRuns(t, "9-9x1", exactly(1))
	s.wantRuns(t, "10-17x1 18-21x1", upTo(9), func(r *kmsg.ShareFetchRequest) { r.BatchSize = 5 })
	s.wantRuns(t, "22-25x1", func(r *kmsg.ShareFetchRequest) { r.MaxBytes = 1 })
}

func TestShareFetchLimitsCoverAllPartitions(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 2)
	s := newShareGroup(t).newSharer()
	s.heartbeat(t, ps[0].topic)
	eventually(t, "partitions assigned", len(describeTopic(t, ps[0].topic).Partitions), func() int {
		s.heartbeat(t)
		return len(s.assigned[ps[0].topicID])
	})
	s.p, s.conn = ps[0], dial(t, ps[0].leader)
	ps[0].fill(t, 3)
	ps[1].fill(t, 3)
	both := func(r *kmsg.ShareFetchRequest) {
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, ps[1].shared().Partitions...)
	}
	total := int64(0)
	eventually(t, "records acquired", 6, func() int64 {
		response, count := s.startFetch(t, both, exactly(4)).await(t), int64(0)
		for _, p := range ps {
			for _, run := range p.about(t, response).AcquiredRecords {
				count += run.LastOffset - run.FirstOffset + 1
			}
		}
		if count > 4 {
			t.Fatalf("one fetch acquired %d records, and asked for 4", count)
		}
		total += count
		return total
	})
}

func TestShareDeliveryCountLimit(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t, "share.delivery.count.limit=2").joinToRead(t, newQueue(t, 3))
	for _, want := range []string{"0-2x1", "0-2x2"} {
		s.wantRuns(t, want)
		s.acknowledge(t, ack(0, 2, release))
	}
	s.p.fill(t, 1)
	s.wantRuns(t, "3-3x1")
}

func TestRecordsThatKeepFailingAreDeliveredApart(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t).joinToRead(t, newQueue(t, 8))
	for _, want := range []string{"0-7x1", "0-7x2", "0-7x3"} {
		s.wantRuns(t, want)
		s.acknowledge(t, ack(0, 7, release))
	}
	s.wantRuns(t, "0-3x4")
	s.acknowledge(t, ack(0, 3, release))
	s.wantRuns(t, "0-0x5")
	s.wantRuns(t, "1-1x5")
}

func TestShareLocksAreCapped(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t, "share.partition.max.record.locks=100").joinToRead(t, newQueue(t, 50, 50, 50, 50))
	s.wantRuns(t, "0-99x1")
	s.wantNothing(t)
	s.acknowledge(t, ack(1, 99, accept))
	s.wantNothing(t) // The cap counts from the first record that is not done.
	s.acknowledge(t, ack(0, 0, accept))
	s.wantRuns(t, "100-199x1")
}

func TestShareLocksEnd(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t, "share.record.lock.duration.ms=1000"), newQueue(t, 3)
	slow, other := g.joinToRead(t, p), g.joinToRead(t, p)
	start := time.Now()
	slow.wantRuns(t, "0-2x1")
	other.wantRuns(t, "0-2x2")
	wantWaited(t, start, 1000)
	wantCode(t, "too late", slow.tryAcknowledge(t, ack(0, 2, accept)), kerr.InvalidRecordState)
}

func TestShareLocksCanBeRenewed(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t, "share.record.lock.duration.ms=3000"), newQueue(t, 2)
	s, other := g.joinToRead(t, p), g.joinToRead(t, p)
	s.wantRuns(t, "0-1x1")
	// The lock that is not renewed ends first, and alone.
	eventually(t, "what the other member gets", "1-1x2", func() string {
		s.acknowledge(t, ack(0, 0, renew))
		return runsOf(other.fetch(t))
	})
	renewing := func(r *kmsg.ShareFetchRequest) { r.IsRenewAck, r.Topics[0] = true, p.shared(ack(0, 0, renew)) }
	wantCode(t, "renew and fetch at once", s.tryFetch(t, renewing).ErrorCode, kerr.InvalidRequest)
	got := s.fetch(t, renewing, func(r *kmsg.ShareFetchRequest) { r.MaxWaitMillis, r.MinBytes, r.MaxBytes, r.MaxRecords = 0, 0, 0, 0 })
	wantCode(t, "renew in a fetch", got.AcknowledgeErrorCode, nil)

	request := s.acknowledgeRequest(ack(0, 0, renew))
	request.IsRenewAck = false
	wantCode(t, "without the flag", only(t, only(t, s.acknowledgeWith(t, request).Topics).Partitions).ErrorCode, kerr.InvalidRequest)
	s.version = 1
	wantCode(t, "at version 1", s.tryAcknowledge(t, ack(0, 0, renew)), kerr.InvalidRequest)
}

func TestAGroupCanForbidRenewal(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t, "share.renew.acknowledge.enable=false").joinToRead(t, newQueue(t, 1))
	s.wantRuns(t, "0-0x1")
	wantCode(t, "renew", s.tryAcknowledge(t, ack(0, 0, renew)), kerr.InvalidRecordState)
}

func TestShareFetchWaits(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 1)
	s, other := g.joinToRead(t, p), g.joinToRead(t, p)
	other.wantRuns(t, "0-0x1")

	waiting := s.startFetch(t, forever)
	s.conn.wantHeld(t)
	p.fill(t, 1)
	equal(t, "after a write", runsOf(p.about(t, waiting.await(t))), "1-1x1")

	waiting = s.startFetch(t, forever, func(r *kmsg.ShareFetchRequest) { r.MinBytes = 500 })
	p.fill(t, 1)
	s.conn.wantHeld(t)
	p.fill(t, 100)
	equal(t, "once MinBytes are there", runsOf(p.about(t, waiting.await(t))), "2-102x1")

	if releasesWake.applies(t) {
		waiting = s.startFetch(t, forever)
		s.conn.wantHeld(t)
		other.acknowledge(t, ack(0, 0, release))
		equal(t, "after a release", runsOf(p.about(t, waiting.await(t))), "0-0x2")
	}
}
