package txn

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTheNextTransactionWaitsForTheMarkersAndSharesAWriteWithTheCompletion(t *testing.T) {
	s := newStory(t)
	p := s.init(NoProducer)
	s.add(p, 1)
	s.add(p, 1)
	s.add(p, 0, 1, 0)
	s.end(p, true, Classic)
	s.want("init -1/-1: 7/0", "  record: Empty 7/0 []",
		"add [1]: 7/0", "  record: Ongoing 7/0 [{t 1}]",
		"add [1]: 7/0",
		"add [0 1 0]: 7/0", "  record: Ongoing 7/0 [{t 0} {t 1}]",
		"commit 7/0: 7/0", "  record: PrepareCommit 7/0 [{t 0} {t 1}]", "  markers: commit=true 7/0 [{t 0} {t 1}]")
	s.end(p, true, Classic)
	s.end(p, false, Classic)
	s.add(p, 2)
	s.init(NoProducer)
	s.want("commit 7/0: 7/0", "abort 7/0: INVALID_TXN_STATE", "add [2]: CONCURRENT_TRANSACTIONS", "init -1/-1: CONCURRENT_TRANSACTIONS")
	s.writeMarkers()
	s.add(p, 2)
	s.want("add [2]: 7/0", "  record: CompleteCommit 7/0 []", "  record: Ongoing 7/0 [{t 2}]")
}

// begun returns a story with a transaction open, and an empty transcript.
func begun(t *testing.T, epoch int16) (*story, Producer) {
	s := newStory(t)
	p := s.startAtEpoch(testID, epoch)
	s.add(p, 0)
	s.lines = nil
	return s, p
}

func TestACompletionIsRecordedSoonWithoutARequest(t *testing.T) {
	s, p := begun(t, 0)
	s.end(p, false, Version2)
	s.wait(time.Minute)
	s.want("abort 7/0: 7/1", "  record: PrepareAbort 7/1 [{t 0}]", "  markers: commit=false 7/1 [{t 0}]")
	s.writeMarkers()
	s.wait(completionDelay)
	s.want("  record: CompleteAbort 7/1 []")
}

func TestVersion2TellsARetryFromTheNextRequest(t *testing.T) {
	s, first := begun(t, 0)
	second := s.end(first, true, Version2)
	s.lines = nil
	s.end(first, true, Version2)
	s.end(first, false, Version2)
	s.end(second, false, Version2)
	s.want("commit 7/0: 7/1", "abort 7/0: INVALID_TXN_STATE", "abort 7/1: CONCURRENT_TRANSACTIONS")
	s.writeMarkers()
	s.end(second, true, Version2)
	third := s.end(second, false, Version2)
	s.end(first, true, Version2)
	s.want("commit 7/1: INVALID_TXN_STATE", "  record: CompleteCommit 7/1 []",
		"abort 7/1: 7/2", "  record: PrepareAbort 7/2 []", "  record: CompleteAbort 7/2 []",
		"commit 7/0: PRODUCER_FENCED")
	s.add(third, 0)
	s.end(second, false, Version2)
	s.init(second)
	s.want("add [0]: 7/2", "  record: Ongoing 7/2 [{t 0}]", "abort 7/1: PRODUCER_FENCED", "init 7/1: PRODUCER_FENCED")
}

func TestANewProducerAbortsTheOpenTransactionFirst(t *testing.T) {
	s, old := begun(t, 0)
	s.init(NoProducer)
	s.want("init -1/-1: CONCURRENT_TRANSACTIONS", "  record: PrepareAbort 7/1 [{t 0}]", "  markers: commit=false 7/1 [{t 0}]")
	s.writeMarkers()
	s.init(NoProducer)
	s.init(old)
	s.end(old, false, Version2)
	s.want("init -1/-1: 7/2", "  record: CompleteAbort 7/1 []", "  record: Empty 7/2 []", "init 7/0: PRODUCER_FENCED", "abort 7/0: PRODUCER_FENCED")
}

func TestAProducerResumesAfterATimeout(t *testing.T) {
	s, p := begun(t, 0)
	s.wait(timeoutMs * time.Millisecond)
	s.want()
	s.wait(testConfig.TimeoutCheckInterval)
	s.want("  record: PrepareAbort 7/1 [{t 0}]", "  markers: commit=false 7/1 [{t 0}]")
	s.writeMarkers()
	s.end(p, true, Classic)
	s.init(p)
	s.want("commit 7/0: PRODUCER_FENCED", "  record: CompleteAbort 7/1 []", "init 7/0: 7/1", "  record: Empty 7/1 []")
}

func TestATransactionBegunByAClockThatWasAheadStillTimesOut(t *testing.T) {
	s, _ := begun(t, 0)
	s.now = s.now.Add(-time.Hour)
	s.takeOver()
	s.wait(testConfig.TimeoutCheckInterval + timeoutMs*time.Millisecond)
	s.want("  record: Ongoing 7/0 [{t 0}]")
	s.wait(testConfig.TimeoutCheckInterval)
	s.want("  record: PrepareAbort 7/1 [{t 0}]", "  markers: commit=false 7/1 [{t 0}]")
}

func TestATakeoverFinishesWhatWasBegun(t *testing.T) {
	s, p := begun(t, 0)
	next := s.end(p, true, Version2)
	s.writeMarkers()
	s.lines = nil
	s.takeOver()
	s.end(p, true, Version2)
	s.want("  markers: commit=true 7/1 [{t 0}]", "commit 7/0: 7/1")
	s.writeMarkers()
	s.add(next, 1)
	s.wait(timeoutMs * time.Millisecond)
	s.lines = nil
	s.takeOver()
	s.wait(testConfig.TimeoutCheckInterval)
	s.want("  record: PrepareAbort 7/2 [{t 1}]", "  markers: commit=false 7/2 [{t 1}]")
}

func TestARetriedInitSurvivesATakeover(t *testing.T) {
	s := newStory(t)
	p := s.startAtEpoch(testID, 4)
	s.init(p)
	s.takeOver()
	s.init(p)
	s.want("init 7/4: 7/5", "  record: Empty 7/5 []", "init 7/4: 7/5", "  record: Empty 7/5 []")
}

func TestInitTakesANewProducerIDWhenTheEpochsRunOut(t *testing.T) {
	s := newStory(t)
	p := s.init(s.startAtEpoch(testID, lastUsableEpoch-1))
	s.init(p)
	s.init(p)
	s.add(p, 0)
	s.want("init 7/32765: 7/32766", "  record: Empty 7/32766 []", "init 7/32766: 8/0", "  record: Empty 8/0 []",
		"init 7/32766: 8/0", "  record: Empty 8/0 []", "add [0]: INVALID_PRODUCER_ID_MAPPING")
}

func TestTheLastEpochsMarkersFenceItsProducerID(t *testing.T) {
	s, p := begun(t, lastUsableEpoch)
	next := s.end(p, true, Version2)
	s.end(p, true, Version2)
	s.add(next, 1)
	s.want("commit 7/32766: 8/0", "  record: PrepareCommit 7/32767 [{t 0}]", "  markers: commit=true 7/32767 [{t 0}]",
		"commit 7/32766: 8/0", "add [1]: CONCURRENT_TRANSACTIONS")
	s.writeMarkers()
	s.end(p, true, Version2)
	s.add(next, 1)
	s.want("commit 7/32766: 8/0", "  record: CompleteCommit 8/0 []", "add [1]: 8/0", "  record: Ongoing 8/0 [{t 1}]")
}

func TestATimeoutAtTheLastEpochTakesANewProducerID(t *testing.T) {
	s, p := begun(t, lastUsableEpoch)
	s.wait(2 * time.Minute)
	s.writeMarkers()
	s.init(p)
	s.want("  record: PrepareAbort 7/32767 [{t 0}]", "  markers: commit=false 7/32767 [{t 0}]",
		"init 7/32766: 8/0", "  record: CompleteAbort 8/0 []", "  record: Empty 8/0 []")
}

func TestAnIDExpiresOnlyAfterItsLastTransactionHasEnded(t *testing.T) {
	s, p := begun(t, 0)
	s.end(p, true, Classic)
	s.lines = nil
	s.wait(2 * testConfig.IDExpiration)
	s.writeMarkers()
	s.wait(testConfig.IDExpiration)
	s.want("  record: CompleteCommit 7/0 []")
	s.wait(testConfig.ExpiryCheckInterval)
	s.add(p, 0)
	s.init(p)
	s.want("  record: none", "add [0]: INVALID_PRODUCER_ID_MAPPING", "init 7/0: 8/0", "  record: Empty 8/0 []")
}

func TestWhatNoRecordCouldHoldIsRefused(t *testing.T) {
	s, p := begun(t, 0)
	partitions := make([]Partition, maxPartitions)
	for i := range partitions {
		partitions[i] = Partition{"wide", int32(i)}
	}
	_, tooLong := s.c.Init(s.now, strings.Repeat("x", 1<<15), timeoutMs, NoProducer)
	for _, err := range []error{tooLong, s.c.Add(s.now, testID, p, partitions, Classic)} {
		if !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("got %v", err)
		}
	}
	s.collect()
	s.want()
	if _, err := NewFilter(&kmsg.ListTransactionsRequest{TransactionalIDPattern: new(strings.Repeat("x", maxPatternBytes+1))}); !errors.Is(err, kerr.InvalidRegularExpression) {
		t.Errorf("a long pattern: got %v", err)
	}
}
