package group

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const noProducer = -1

// ledgerEntry is a record of __consumer_offsets, or a marker if it has no key.
type ledgerEntry struct {
	protocol.Record
	producerID int64
	commit     bool
}

// ledger is a story whose log also holds transactions.
type ledger struct {
	*story
	entries []ledgerEntry
}

// take moves what the story has logged into the ledger.
func (l *ledger) take(producerID int64) {
	l.collect()
	for _, record := range l.log {
		l.entries = append(l.entries, ledgerEntry{Record: record, producerID: producerID})
	}
	l.log = nil
	l.skip()
}

func (l *ledger) commit(producerID int64, topic string, partition int32, offset int64) {
	l.take(noProducer)
	req := AsOffsetCommit(&kmsg.TxnOffsetCommitRequest{Group: testGroup, Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset}}},
	}})
	if producerID == noProducer {
		l.c.CommitOffsets(l.now, req)
	} else {
		l.c.CommitInTransaction(l.now, 0, producerID, req)
	}
	l.take(producerID)
}

func (l *ledger) end(producerID int64, commit bool) {
	l.take(noProducer)
	l.c.EndTransaction(producerID, commit)
	l.entries = append(l.entries, ledgerEntry{producerID: producerID, commit: commit})
}

func (l *ledger) replayed() *Coordinator {
	c := l.recover(nil)
	for _, entry := range l.entries {
		var err error
		switch {
		case entry.Key == nil:
			c.EndTransaction(entry.producerID, entry.commit)
		case entry.producerID == noProducer:
			err = c.Replay(entry.Record)
		default:
			err = c.ReplayInTransaction(entry.producerID, entry.Record)
		}
		if err != nil {
			l.t.Fatal(err)
		}
	}
	return c
}

// visible returns the records outside transactions and those of committed ones.
func (l *ledger) visible() (records []protocol.Record) {
	counts, commits := make([]bool, len(l.entries)), map[int64]bool{noProducer: true}
	for i := len(l.entries) - 1; i >= 0; i-- {
		if entry := l.entries[i]; entry.Key == nil {
			commits[entry.producerID] = entry.commit
		} else {
			counts[i] = commits[entry.producerID]
		}
	}
	for i, entry := range l.entries {
		if counts[i] {
			records = append(records, entry.Record)
		}
	}
	return records
}

func (l *ledger) wantStable(want string) {
	l.t.Helper()
	asked := kmsg.OffsetFetchRequestGroup{Group: testGroup, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", Partitions: []int32{0}}}}
	p := l.c.FetchStableOffsets(8, asked).Topics[0].Partitions[0]
	got := fmt.Sprint(p.Offset)
	if p.ErrorCode == kerr.UnstableOffsetCommit.Code {
		got = "unstable"
	}
	if got != want {
		l.t.Fatalf("got %s, want %s", got, want)
	}
}

func TestAnOpenTransactionKeepsItsOffsetFromExpiring(t *testing.T) {
	l := &ledger{story: newStory(t)}
	l.commit(noProducer, "orders", 0, 1)
	l.commit(7, "orders", 0, 2)
	l.wait(8 * day)
	l.wantStable("unstable")
	l.end(7, true)
	l.wantStable("2")
	l.wait(time.Hour)
	l.wantStable("-1")
}

func TestPendingOffsetsGoWithTheirTopicOrGroup(t *testing.T) {
	for what, remove := range map[string]func(*ledger){
		"group": func(l *ledger) { l.deleteGroup(testGroup) },
		"topic": func(l *ledger) {
			l.createTopic("orders")
			l.announceTopics()
		},
	} {
		t.Run(what, func(t *testing.T) {
			l := &ledger{story: newStory(t)}
			l.commit(7, "orders", 0, 2)
			remove(l)
			l.wantStable("-1")
			l.end(7, true)
			l.wantStable("-1")
		})
	}
}

func TestATransactionHoldsOnlyOffsets(t *testing.T) {
	c := newStory(t).c
	for _, record := range []protocol.Record{{}, {Key: classicKey(testGroup), Value: []byte{0, 0}}, {Key: offsetKey(testGroup, "orders", 0)}} {
		if err := c.ReplayInTransaction(7, record); !errors.Is(err, errNewerFormat) {
			t.Errorf("%+v: got %v", record, err)
		}
	}
}

func TestOffsetsAreThoseThatCompactionOfTheCommittedRecordsLeaves(t *testing.T) {
	for seed := range uint64(20) {
		l, rng := &ledger{story: newStory(t)}, rand.New(rand.NewPCG(seed, 0))
		for step := range int64(150) {
			topic, partition := pick(rng, "orders", "refunds"), rng.Int32N(2)
			switch rng.IntN(20) {
			case 0:
				l.deleteOffset(testGroup, topic, partition)
			case 1:
				l.deleteGroup(testGroup)
			case 2:
				l.createTopic(topic)
				l.announceTopics()
			case 3, 4, 5, 6, 7:
				l.end(rng.Int64N(3), rng.IntN(3) > 0)
			default:
				l.commit(rng.Int64N(4)-1, topic, partition, step)
			}
			l.take(noProducer)
			replayed, compacted := l.replayed(), l.recover(compact(l.visible()))
			if !reflect.DeepEqual(replayed.pending, l.c.pending) || !reflect.DeepEqual(replayed.offsets.byGroup, l.c.offsets.byGroup) ||
				!reflect.DeepEqual(compacted.offsets.byGroup, l.c.offsets.byGroup) {
				t.Fatalf("seed %d, step %d: live %v, replayed %v, compacted %v", seed, step, l.c.offsets.byGroup, replayed.offsets.byGroup, compacted.offsets.byGroup)
			}
		}
		for producerID := range int64(3) {
			l.end(producerID, true)
		}
		if len(l.c.pending.byGroup)+len(l.c.pending.byProducer) > 0 {
			t.Fatalf("seed %d: %v is left", seed, l.c.pending)
		}
	}
}
