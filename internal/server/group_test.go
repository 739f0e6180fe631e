package server

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// startCoordinator returns a server whose groups all share one partition with small segments.
func startCoordinator(t testing.TB, partitions int32) *testServer {
	ts := startServer(t, settings.Values{"offsets.topic.num.partitions": "1", "offsets.topic.segment.bytes": "1"})
	ts.createTopic(t, "trips", partitions, nil)
	if err := ts.ensureOffsetsTopic(t.Context()); err != nil {
		t.Fatal(err)
	}
	return ts
}

// reloadGroups throws the loaded partition away, as a failed append would.
func (ts *testServer) reloadGroups(t testing.TB) {
	_ = ts.inNamedGroup(t.Context(), "any", nil) // the nil op panics, which unloads the partition
}

func commitRequest(groupID string, partitions int32, metadata string) *kmsg.OffsetCommitRequest {
	topic := kmsg.OffsetCommitRequestTopic{Topic: "trips"}
	for partition := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: 7, Metadata: &metadata})
	}
	return &kmsg.OffsetCommitRequest{Version: 8, Group: groupID, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic}}
}

func commitOffsets(t testing.TB, conn *testConn, req *kmsg.OffsetCommitRequest) {
	t.Helper()
	if code := call[*kmsg.OffsetCommitResponse](t, conn, req).Topics[0].Partitions[0].ErrorCode; code != 0 {
		t.Fatal(kerr.ErrorForCode(code))
	}
}

func fetchAllOffsets(t testing.TB, conn *testConn, groupID string) *kmsg.OffsetFetchResponse {
	return call[*kmsg.OffsetFetchResponse](t, conn, &kmsg.OffsetFetchRequest{Version: 7, Group: groupID})
}

func TestGroupAPIsRefuseAGroupThatIsNotHere(t *testing.T) {
	conn := startServer(t, nil).dial(t)
	oldFetch := &kmsg.OffsetFetchRequest{Version: 1, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "trips", Partitions: []int32{0}}}}
	newFetch := &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g"}}}
	for api, code := range map[string]int16{
		"join":      call[*kmsg.JoinGroupResponse](t, conn, &kmsg.JoinGroupRequest{Group: "g"}).ErrorCode,
		"sync":      call[*kmsg.SyncGroupResponse](t, conn, &kmsg.SyncGroupRequest{Group: "g"}).ErrorCode,
		"heartbeat": call[*kmsg.HeartbeatResponse](t, conn, &kmsg.HeartbeatRequest{Group: "g"}).ErrorCode,
		"leave":     call[*kmsg.LeaveGroupResponse](t, conn, &kmsg.LeaveGroupRequest{Group: "g"}).ErrorCode,
		"commit":    call[*kmsg.OffsetCommitResponse](t, conn, commitRequest("g", 1, "")).Topics[0].Partitions[0].ErrorCode,
		"fetch v1":  call[*kmsg.OffsetFetchResponse](t, conn, oldFetch).Topics[0].Partitions[0].ErrorCode,
		"fetch v7":  fetchAllOffsets(t, conn, "g").ErrorCode,
		"fetch v8":  call[*kmsg.OffsetFetchResponse](t, conn, newFetch).Groups[0].ErrorCode,
		"forget":    call[*kmsg.OffsetDeleteResponse](t, conn, &kmsg.OffsetDeleteRequest{Group: "g"}).ErrorCode,
		"describe":  call[*kmsg.DescribeGroupsResponse](t, conn, &kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode,
		"delete":    call[*kmsg.DeleteGroupsResponse](t, conn, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).Groups[0].ErrorCode,
	} {
		if code != kerr.NotCoordinator.Code {
			t.Errorf("%s: got %v", api, kerr.ErrorForCode(code))
		}
	}
}

func TestFindCoordinatorAnswersForTheCallersListener(t *testing.T) {
	ts := startServer(t, settings.Values{"offsets.topic.replication.factor": "3"})
	found := call[*kmsg.FindCoordinatorResponse](t, ts.dialListener(t, "OUTSIDE"), &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	if found.ErrorCode != 0 || found.NodeID != 1 || found.Host != "outside.test" || found.Port != 2 {
		t.Fatalf("got %+v", found)
	}
}

func TestCommitsLargerThanASegmentAreLoadedAgain(t *testing.T) {
	const partitions = 400
	ts := startCoordinator(t, partitions)
	conn := ts.dial(t)
	for _, groupID := range []string{"first", "second"} {
		commitOffsets(t, conn, commitRequest(groupID, partitions, strings.Repeat("x", 4096)))
	}
	before := fetchAllOffsets(t, conn, "second")
	ts.reloadGroups(t)
	eventually(t, "the partition loads", func() bool { return fetchAllOffsets(t, conn, "first").ErrorCode == 0 })
	if after := fetchAllOffsets(t, conn, "second"); len(after.Topics[0].Partitions) != partitions || !reflect.DeepEqual(before, after) {
		t.Fatal("the offsets changed")
	}
}

func TestPartitionInANewerFormatIsNotServed(t *testing.T) {
	ts := startCoordinator(t, 1)
	conn := ts.dial(t)
	commitOffsets(t, conn, commitRequest("g", 1, ""))
	log, _ := internalTopic{ts.member, offsetsTopic}.Led(0)
	newer := protocol.Record{Key: (&kmsg.GroupMetadataKey{Version: 2}).AppendTo(nil), Value: []byte{0, 99}}
	if err := log.Append(t.Context(), []coordinator.Batch{{Batch: protocol.NewBatch([]protocol.Record{newer})}}); err != nil {
		t.Fatal(err)
	}
	ts.reloadGroups(t)
	eventually(t, "the partition is refused", func() bool {
		return fetchAllOffsets(t, conn, "g").ErrorCode == kerr.CoordinatorNotAvailable.Code
	})
}

func TestGroupsStartAfreshInANewOffsetsTopic(t *testing.T) {
	ts := startCoordinator(t, 1)
	conn := ts.dial(t)
	commitOffsets(t, conn, commitRequest("old", 1, ""))
	if err := ts.member.Update(t.Context(), func(draft *metadata.Draft) error { return draft.DeleteTopic(offsetsTopic) }); err != nil {
		t.Fatal(err)
	}
	call[*kmsg.FindCoordinatorResponse](t, conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "new"})
	commitOffsets(t, conn, commitRequest("new", 1, ""))
	if groups := call[*kmsg.ListGroupsResponse](t, conn, &kmsg.ListGroupsRequest{}).Groups; len(groups) != 1 || groups[0].Group != "new" {
		t.Fatalf("got %+v", groups)
	}
}

func TestGroupNamedTwiceIsAnsweredOnce(t *testing.T) {
	conn := startCoordinator(t, 2).dial(t)
	commitOffsets(t, conn, commitRequest("g", 2, ""))
	req := &kmsg.OffsetFetchRequest{Version: 8}
	for partition := range int32(2) {
		topics := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "trips", Partitions: []int32{partition}}}
		req.Groups = append(req.Groups, kmsg.OffsetFetchRequestGroup{Group: "g", Topics: topics})
	}
	if groups := call[*kmsg.OffsetFetchResponse](t, conn, req).Groups; len(groups) != 1 || len(groups[0].Topics) != 2 {
		t.Fatalf("got %+v", groups)
	}
}

func BenchmarkOffsetCommit(b *testing.B) {
	for _, clients := range []int{1, 64} {
		b.Run(fmt.Sprint(clients, "clients"), func(b *testing.B) {
			ts := startCoordinator(b, 1)
			var started atomic.Int64
			var running sync.WaitGroup
			b.ResetTimer()
			for i := range clients {
				conn, req := ts.dial(b), commitRequest(fmt.Sprint(i), 1, "")
				running.Go(func() {
					for started.Add(1) <= int64(b.N) {
						commitOffsets(b, conn, req)
					}
				})
			}
			running.Wait()
		})
	}
}
