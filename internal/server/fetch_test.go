package server

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

type testFetch struct{ *kmsg.FetchRequest }

// newFetch reads partitions from their start, without a session and without waiting.
func newFetch(topic *metadata.Topic, indexes ...int32) testFetch {
	f := testFetch{kmsg.NewPtrFetchRequest()}
	f.Version, f.MinBytes, f.Topics = 18, 1, []kmsg.FetchRequestTopic{{Topic: topic.Name, TopicID: topic.ID}}
	for _, index := range indexes {
		f.from(index, 0)
	}
	return f
}

func (f testFetch) from(index int32, offset int64) testFetch {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = index, offset, math.MaxInt32
	f.Topics[0].Partitions = append(f.Topics[0].Partitions, asked)
	return f
}

func (f testFetch) inSession(id, epoch int32) testFetch {
	f.SessionID, f.SessionEpoch = id, epoch
	return f
}

func (f testFetch) waiting(millis int32) testFetch {
	f.MaxWaitMillis = millis
	return f
}

func (f testFetch) call(t testing.TB, c *testConn) *kmsg.FetchResponse {
	t.Helper()
	return call[*kmsg.FetchResponse](t, c, f)
}

func firstIndexes(count int) []int32 {
	indexes := make([]int32, count)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}

func fetchedValues(t testing.TB, answer kmsg.FetchResponseTopicPartition) (values []string) {
	t.Helper()
	for rest := protocol.Batch(answer.RecordBatches); len(rest) > 0; rest = rest[rest.Size():] {
		err := rest.EachRecord(func(record protocol.Record) bool {
			values = append(values, string(record.Value))
			return true
		})
		if err != nil || !rest.ChecksumOK() {
			t.Fatalf("partition %d has a bad batch: %v", answer.Partition, err)
		}
	}
	return values
}

// requireFetched compares a reply with a summary such as "0:[a b] 2:[] 3:OFFSET_OUT_OF_RANGE".
func requireFetched(t *testing.T, reply *kmsg.FetchResponse, want string) {
	t.Helper()
	var got []string
	if err := kerr.TypedErrorForCode(reply.ErrorCode); err != nil {
		got = append(got, err.Message)
	}
	for _, topic := range reply.Topics {
		for _, answer := range topic.Partitions {
			var outcome any = fetchedValues(t, answer)
			if err := kerr.TypedErrorForCode(answer.ErrorCode); err != nil {
				outcome = err.Message
			}
			got = append(got, fmt.Sprintf("%d:%v", answer.Partition, outcome))
		}
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("fetched %q, want %q", strings.Join(got, " "), want)
	}
}

func (ts *testServer) cachedSessions() int {
	ts.fetchSessions.mu.Lock()
	defer ts.fetchSessions.mu.Unlock()
	return len(ts.fetchSessions.byID)
}

func TestCopiedAndSentRangesMixInOneReply(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	sizes := slices.Concat([]int{10, 900_000, 0, 500_000, 700_000}, slices.Repeat([]int{maxCopiedRangeBytes - 100}, 20), []int{maxCopiedRangeBytes})
	topic, c := ts.createTopic(t, "trips", int32(len(sizes)), nil), ts.dial(t)
	random, want := rand.NewChaCha8([32]byte{}), make([][]string, len(sizes))
	for i, size := range sizes {
		if size > 0 {
			want[i] = []string{string(must(io.ReadAll(io.LimitReader(random, int64(size)))))}
			produce(t, c, newProduce(topic, int32(i), want[i][0]))
		}
	}
	for _, version := range []int16{4, 18} {
		fetch := newFetch(topic, firstIndexes(len(sizes))...)
		fetch.Version = version
		answers := fetch.call(t, c).Topics[0].Partitions
		for i := range sizes {
			if answers[i].RecordBatches == nil || !slices.Equal(fetchedValues(t, answers[i]), want[i]) {
				t.Errorf("v%d: partition %d differs", version, i)
			}
		}
	}
}

func TestAFetchWaitsForItsMinimum(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, consumer, producer := ts.createTopic(t, "trips", 3, nil), ts.dial(t), ts.dial(t)
	fetch := newFetch(topic, 0, 1, 2).waiting(math.MaxInt32)
	fetch.MinBytes = int32(3 * len(batchOf("a")))
	consumer.send(t, fetch)
	produce(t, producer, newProduce(topic, 2, "a"))
	produce(t, producer, newProduce(topic, 0, "b"))
	produce(t, producer, newProduce(topic, 2, "c"))
	requireFetched(t, receive[*kmsg.FetchResponse](t, consumer, fetch), "0:[b] 1:[] 2:[a c]")

	fetch = newFetch(topic, 2).waiting(math.MaxInt32)
	fetch.MinBytes, fetch.Topics[0].Partitions[0].PartitionMaxBytes = math.MaxInt32, 1
	requireFetched(t, fetch.call(t, consumer), "2:[a]")
}

func TestASessionReportsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c, producer := ts.createTopic(t, "trips", 3, nil), ts.dial(t), ts.dial(t)
	opened := newFetch(topic, 0, 1, 2).inSession(0, 0).call(t, c)
	requireFetched(t, opened, "0:[] 1:[] 2:[]")
	id := opened.SessionID
	requireFetched(t, newFetch(topic).inSession(id, 1).waiting(1).call(t, c), "")

	parked := newFetch(topic).inSession(id, 2).waiting(math.MaxInt32)
	c.send(t, parked)
	produce(t, producer, newProduce(topic, 1, "a"))
	requireFetched(t, receive[*kmsg.FetchResponse](t, c, parked), "1:[a]")
	requireFetched(t, newFetch(topic).inSession(id, 3).call(t, c), "1:[a]")
	requireFetched(t, newFetch(topic).from(1, 1).inSession(id, 4).call(t, c), "")
	if queued := len(ts.fetchSessions.byID[id].take()); queued > 0 {
		t.Errorf("%d quiet partitions would be read again", queued)
	}

	must(must(ts.member.Local(topic, 1)).Trim(t.Context(), 1))
	produce(t, producer, newProduce(topic, 2, "forgotten"))
	forgetting := newFetch(topic).inSession(id, 5)
	forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: topic.ID, Partitions: []int32{2}}}
	requireFetched(t, forgetting.call(t, c), "1:[]")

	requireFetched(t, newFetch(topic).inSession(id, 5).call(t, c), "INVALID_FETCH_SESSION_EPOCH")
	requireFetched(t, newFetch(topic).inSession(id, -1).call(t, c), "")
	requireFetched(t, newFetch(topic).inSession(id, 6).call(t, c), "FETCH_SESSION_ID_NOT_FOUND")
}

func TestAPartitionThatComesBackToItsSessionKeepsItsPlace(t *testing.T) {
	set, topic := newFetchSet(), &metadata.Topic{ID: [16]byte{1}}
	set.update(newFetch(topic, 0).FetchRequest)
	set.take()[0].sentTo = 7
	forgetting := newFetch(topic).inSession(1, 1)
	forgetting.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: topic.ID, Partitions: []int32{0}}}
	set.update(forgetting.FetchRequest)
	set.update(newFetch(topic).from(0, 7).inSession(1, 2).FetchRequest)
	if sentTo := set.take()[0].sentTo; sentTo != 7 || len(set.paused) > 0 {
		t.Fatalf("it was sent up to %d, and %d partitions are paused", sentTo, len(set.paused))
	}
}

func TestASessionTakesTurnsAmongItsPartitions(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 3, nil), ts.dial(t)
	for _, value := range []string{"a", "b"} {
		for index := range int32(3) {
			produce(t, c, newProduce(topic, index, value))
		}
	}
	fetch := newFetch(topic, 0, 1, 2).inSession(0, 0)
	for turn, want := range []string{"0:[a] 1:[] 2:[]", "1:[a]", "2:[a]", "0:[b]", "1:[b]", "2:[b]", ""} {
		fetch.MaxBytes = 1
		reply := fetch.call(t, c)
		requireFetched(t, reply, want)
		fetch = newFetch(topic).from(int32(turn%3), int64(turn/3+1)).inSession(reply.SessionID, int32(turn+1))
	}
}

func TestDeletingATopicWakesItsFetches(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	parked := newFetch(topic).inSession(newFetch(topic, 0).inSession(0, 0).call(t, c).SessionID, 1).waiting(math.MaxInt32)
	c.send(t, parked)
	if err := ts.member.Update(t.Context(), func(draft *metadata.Draft) error { return draft.DeleteTopic("trips") }); err != nil {
		t.Fatal(err)
	}
	requireFetched(t, receive[*kmsg.FetchResponse](t, c, parked), "0:UNKNOWN_TOPIC_ID")
}

func TestTheSessionCacheIsBounded(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"max.incremental.fetch.session.cache.slots": "1"})
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	first, second := newFetch(topic, 0).inSession(0, 0).call(t, c), newFetch(topic, 0).inSession(0, 0).call(t, c)
	requireFetched(t, second, "0:[]")
	if first.SessionID == 0 || second.SessionID != 0 {
		t.Fatalf("got the sessions %d and %d", first.SessionID, second.SessionID)
	}

	ts.fetchSessions.mu.Lock()
	ts.fetchSessions.partitions += maxCachedFetchPartitions - 1
	ts.fetchSessions.mu.Unlock()
	requireFetched(t, newFetch(topic, 1).inSession(first.SessionID, 1).call(t, c), "1:UNKNOWN_TOPIC_OR_PARTITION")
	if ts.cachedSessions() != 0 {
		t.Error("a session grew past the limit and was kept")
	}
}

func TestAFetchFromAnOldEpochIsToldTheLeader(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 3, nil), ts.dialListener(t, "OUTSIDE")
	produce(t, c, newProduce(topic, 2, "a"))
	epoch := must(ts.member.Local(topic, 0)).LeaderEpoch
	fetch := newFetch(topic, 0, 1).from(2, 5)
	asked := fetch.Topics[0].Partitions
	asked[0].CurrentLeaderEpoch, asked[1].CurrentLeaderEpoch, asked[2].LastFetchedEpoch = -2, epoch+1, epoch
	reply := fetch.call(t, c)
	requireFetched(t, reply, "0:FENCED_LEADER_EPOCH 1:UNKNOWN_LEADER_EPOCH 2:[]")
	answers := reply.Topics[0].Partitions
	if hint := answers[0].CurrentLeader; hint.LeaderID != 1 || hint.LeaderEpoch != epoch || reply.Brokers[0].Host != "outside.test" {
		t.Errorf("got the hint %+v and %+v", hint, reply.Brokers)
	}
	if got := answers[2].DivergingEpoch; got.Epoch != epoch || got.EndOffset != 1 {
		t.Errorf("got the divergence %+v", got)
	}
}

// BenchmarkFetch reads ranges of one size from 16 partitions, and so shows where maxCopiedRangeBytes belongs.
func BenchmarkFetch(b *testing.B) {
	const partitions = 16
	for _, kilobytes := range []int{1, 8, 16, 30, 60, 120, 250, 1000} {
		b.Run(fmt.Sprint(kilobytes, "KB"), func(b *testing.B) {
			ts := startServer(b, nil)
			topic, c := ts.createTopic(b, "trips", partitions, nil), ts.dial(b)
			for index := range int32(partitions) {
				produce(b, c, newProduce(topic, index, string(bytes.Repeat([]byte("v"), kilobytes*1000))))
			}
			fetch := newFetch(topic, firstIndexes(partitions)...)
			reply := protocol.AppendResponse(nil, 0, fetch.call(b, c))
			request := new(kmsg.RequestFormatter).AppendRequest(nil, fetch, 0)
			b.SetBytes(int64(len(reply)))
			b.ReportAllocs()
			for b.Loop() {
				must(c.Write(request))
				must(io.ReadFull(c, reply))
			}
		})
	}
}
