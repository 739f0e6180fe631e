package wire

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	shareStateTopic = "__share_group_state"
	closeSession    = -1
	recordLimit     = 1
)

// The acknowledge types.
const (
	gap int8 = iota
	accept
	release
	reject
	renew
)

// newShareGroup names a group that starts at the earliest offset, unless configs say otherwise.
func newShareGroup(t *testing.T, configs ...string) group {
	t.Helper()
	g := newGroup(t)
	want := map[string]string{"share.auto.offset.reset": "earliest", "share.assignment.interval.ms": "0"}
	for _, config := range configs {
		name, value := splitConfig(config)
		want[name] = *value
	}
	var changes []change
	for name, value := range want {
		changes = append(changes, set(name+"="+value))
	}
	mustSucceed(t, "configure the group", groupResource(g.name).alter(t, changes...))
	groupResource(g.name).awaitOverrides(t, "the group's configs", want)
	return g
}

// sharer plays one member of a share group, a request at a time.
type sharer struct {
	group
	id       string
	epoch    int32
	assigned map[[16]byte][]int32

	// It reads p, in a session on its own connection.
	p            partition
	conn         *conn
	version      int16
	sessionEpoch int32
}

func (g group) newSharer() *sharer {
	return &sharer{group: g, id: rand.Text(), version: newest(kmsg.ShareFetch)}
}

func (s *sharer) heartbeatRequest(topics ...string) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: s.name, MemberID: s.id, MemberEpoch: s.epoch, SubscribedTopicNames: topics}
}

func (s *sharer) heartbeatWith(t *testing.T, request *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	t.Helper()
	response := call[*kmsg.ShareGroupHeartbeatResponse](t, s.coordinator, request)
	if response.ErrorCode == 0 {
		s.epoch = response.MemberEpoch
	}
	if response.Assignment != nil {
		s.assigned = map[[16]byte][]int32{}
		for _, topic := range response.Assignment.TopicPartitions {
			s.assigned[topic.TopicID] = slices.Sorted(slices.Values(topic.Partitions))
		}
	}
	return response
}

func (s *sharer) heartbeat(t *testing.T, topics ...string) {
	t.Helper()
	mustSucceed(t, "heartbeat", s.heartbeatWith(t, s.heartbeatRequest(topics...)).ErrorCode)
}

func (s *sharer) awaitAssigned(t *testing.T, p partition, want ...int32) {
	t.Helper()
	eventually(t, "the assignment", want, func() []int32 {
		s.heartbeat(t)
		return s.assigned[p.topicID]
	})
}

func (s *sharer) leave(t *testing.T) {
	t.Helper()
	s.epoch = -1
	s.heartbeat(t)
}

// joinToRead returns a member that has been assigned p, its topic's only partition.
func (g group) joinToRead(t *testing.T, p partition) *sharer {
	t.Helper()
	s := g.newSharer()
	s.heartbeat(t, p.topic)
	s.awaitAssigned(t, p, 0)
	s.p, s.conn = p, dial(t, p.leader)
	return s
}

type (
	acknowledgement = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch
	shareFetched    = kmsg.ShareFetchResponseTopicPartition
)

func ack(first, last int64, types ...int8) acknowledgement {
	return acknowledgement{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types}
}

func (p partition) shared(acknowledgements ...acknowledgement) kmsg.ShareFetchRequestTopic {
	return kmsg.ShareFetchRequestTopic{TopicID: p.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{
		{Partition: p.index, AcknowledgementBatches: acknowledgements},
	}}
}

// fetchRequest is the session's next request. It waits for a glance.
func (s *sharer) fetchRequest(edits ...func(*kmsg.ShareFetchRequest)) *kmsg.ShareFetchRequest {
	request := &kmsg.ShareFetchRequest{
		Version: s.version, GroupID: &s.name, MemberID: &s.id, ShareSessionEpoch: s.sessionEpoch,
		MaxWaitMillis: int32(glance.Milliseconds()), MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 500, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{s.p.shared()},
	}
	for _, edit := range edits {
		edit(request)
	}
	return request
}

func upTo(records int32) func(*kmsg.ShareFetchRequest) {
	return func(r *kmsg.ShareFetchRequest) { r.MaxRecords = records }
}

func exactly(records int32) func(*kmsg.ShareFetchRequest) {
	return func(r *kmsg.ShareFetchRequest) { r.MaxRecords, r.ShareAcquireMode = records, recordLimit }
}

func forever(r *kmsg.ShareFetchRequest) { r.MaxWaitMillis = foreverMs }

func (s *sharer) startFetch(t *testing.T, edits ...func(*kmsg.ShareFetchRequest)) pending[*kmsg.ShareFetchResponse] {
	t.Helper()
	request := s.fetchRequest(edits...)
	s.sessionEpoch++
	return send[*kmsg.ShareFetchResponse](t, s.conn, request)
}

// tryFetch leaves the session's epoch as it is.
func (s *sharer) tryFetch(t *testing.T, edit func(*kmsg.ShareFetchRequest)) *kmsg.ShareFetchResponse {
	t.Helper()
	return send[*kmsg.ShareFetchResponse](t, s.conn, s.fetchRequest(edit)).await(t)
}

// about returns what a reply says of a partition, which is nothing if it leaves it out.
func (p partition) about(t *testing.T, response *kmsg.ShareFetchResponse) shareFetched {
	t.Helper()
	mustSucceed(t, "share fetch", response.ErrorCode)
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if topic.TopicID == p.topicID && answer.Partition == p.index {
				return answer
			}
		}
	}
	return shareFetched{}
}

func (s *sharer) fetch(t *testing.T, edits ...func(*kmsg.ShareFetchRequest)) shareFetched {
	t.Helper()
	return s.p.about(t, s.startFetch(t, edits...).await(t))
}

// acquire fetches until it gets records.
func (s *sharer) acquire(t *testing.T, edits ...func(*kmsg.ShareFetchRequest)) (got shareFetched) {
	t.Helper()
	eventually(t, "records are acquired", true, func() bool {
		got = s.fetch(t, edits...)
		mustSucceed(t, "the partition", got.ErrorCode)
		return len(got.AcquiredRecords) > 0
	})
	return got
}

// runsOf writes offsets 0 to 4 on their first delivery as 0-4x1.
func runsOf(got shareFetched) string {
	var runs []string
	for _, run := range got.AcquiredRecords {
		runs = append(runs, fmt.Sprintf("%d-%dx%d", run.FirstOffset, run.LastOffset, run.DeliveryCount))
	}
	return strings.Join(runs, " ")
}

func (s *sharer) wantRuns(t *testing.T, want string, edits ...func(*kmsg.ShareFetchRequest)) {
	t.Helper()
	if got := runsOf(s.acquire(t, edits...)); got != want {
		t.Fatalf("acquired %s, want %s", got, want)
	}
}

func (s *sharer) wantNothing(t *testing.T) {
	t.Helper()
	got := s.fetch(t)
	wantCode(t, "the partition", got.ErrorCode, nil)
	equal(t, "acquired", runsOf(got), "")
}

func (s *sharer) acknowledgeRequest(acknowledgements ...acknowledgement) *kmsg.ShareAcknowledgeRequest {
	request := &kmsg.ShareAcknowledgeRequest{Version: s.version, GroupID: &s.name, MemberID: &s.id, ShareSessionEpoch: s.sessionEpoch}
	asked := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: s.p.index}
	for _, a := range acknowledgements {
		asked.AcknowledgementBatches = append(asked.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(a))
		request.IsRenewAck = request.IsRenewAck || slices.Contains(a.AcknowledgeTypes, renew)
	}
	if len(acknowledgements) > 0 {
		request.Topics = []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.p.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{asked}}}
	}
	return request
}

func (s *sharer) acknowledgeWith(t *testing.T, request *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	t.Helper()
	response := send[*kmsg.ShareAcknowledgeResponse](t, s.conn, request).await(t)
	if response.ErrorCode == 0 {
		s.sessionEpoch++
	}
	return response
}

func (s *sharer) tryAcknowledge(t *testing.T, acknowledgements ...acknowledgement) int16 {
	t.Helper()
	response := s.acknowledgeWith(t, s.acknowledgeRequest(acknowledgements...))
	mustSucceed(t, "share acknowledge", response.ErrorCode)
	return only(t, only(t, response.Topics).Partitions).ErrorCode
}

func (s *sharer) acknowledge(t *testing.T, acknowledgements ...acknowledgement) {
	t.Helper()
	mustSucceed(t, "acknowledge", s.tryAcknowledge(t, acknowledgements...))
}

// quit closes the session and its connection, and leaves the group.
func (s *sharer) quit(t *testing.T) {
	t.Helper()
	s.sessionEpoch = closeSession
	mustSucceed(t, "close the session", s.acknowledgeWith(t, s.acknowledgeRequest()).ErrorCode)
	s.conn.close()
	s.leave(t)
}

// newQueue returns a partition with batches of the given sizes.
func newQueue(t *testing.T, sizes ...int) partition {
	t.Helper()
	p := newPartition(t)
	p.fill(t, sizes...)
	return p
}

func (p partition) fill(t *testing.T, sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		p.append(t, values(slices.Repeat([]string{"job"}, size)...))
	}
}
