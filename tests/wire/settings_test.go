package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const initialDelayMs = 1500

// The settings that cannot be altered while a broker runs need one of their own.
func TestBrokerSettings(t *testing.T) {
	t.Parallel()
	useOwnBroker(t, map[string]string{
		"auto.create.topics.enable":                 "false",
		"delete.topic.enable":                       "false",
		"num.partitions":                            "3",
		"log.retention.hours":                       "2",
		"broker.rack":                               "north",
		"socket.request.max.bytes":                  "100000",
		"fetch.max.bytes":                           "2048",
		"max.incremental.fetch.session.cache.slots": "0",
		"group.max.size":                            "2",
		"group.initial.rebalance.delay.ms":          show(initialDelayMs),
		"group.consumer.max.size":                   "1",
		"group.consumer.assignors":                  "range",
		"group.consumer.migration.policy":           "disabled",
		"offset.metadata.max.bytes":                 "10",
		"producer.id.expiration.ms":                 "500",
		"producer.id.expiration.check.interval.ms":  "100",

		"transaction.max.timeout.ms":                                 show(foreverMs),
		"transactional.id.expiration.ms":                             "300",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "100",
	})
	eachCase(t, map[string]func(*testing.T){
		"auto-creation off":        testAutoCreationOff,
		"deletion off":             testDeletionOff,
		"topic defaults":           testTopicDefaults,
		"rack":                     testRack,
		"request size":             testRequestSize,
		"fetch size":               testFetchSize,
		"no room for sessions":     testNoRoomForSessions,
		"initial delay, then full": testInitialDelayAndGroupSize,
		"migration off":            testMigrationOff,
		"consumer groups":          testConsumerGroupSizeAndAssignors,
		"offset metadata":          testOffsetMetadataSize,
		"producer expiry":          testProducerExpiry,
		"transactions":             testTransactionSettings,
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func testAutoCreationOff(t *testing.T) {
	name := uniqueName(t)
	for _, version := range versionsOf(kmsg.Metadata) {
		request := metadataRequest(version, name)
		request.AllowAutoTopicCreation = true
		response := metadata(t, request)
		wantCode(t, "a missing topic", only(t, response.Topics).ErrorCode, kerr.UnknownTopicOrPartition)
		equal(t, "the cluster has an id", response.ClusterID != nil, version >= 2)
	}
	wantAbsent(t, name)
	newGroup(t).commit(t, newPartition(t), 1) // the offsets topic is created all the same
}

func testDeletionOff(t *testing.T) {
	p := newPartition(t)
	for _, version := range versionsOf(kmsg.DeleteTopics) {
		wantCode(t, "v"+show(version), only(t, deleteTopics(t, version, p.topic)).ErrorCode,
			since(version, 3, kerr.TopicDeletionDisabled, kerr.InvalidRequest))
	}
	p.append(t, values("still here"))
}

func testTopicDefaults(t *testing.T) {
	partitions := newTopic(t, -1)
	equal(t, "partitions", len(partitions), 3)
	equal(t, "retention.ms", topicResource(partitions[0].topic).value(t, "retention.ms"), "7200000")
}

func testRack(t *testing.T) {
	equal(t, "in Metadata", only(t, metadata(t, metadataRequest(1)).Brokers).Rack, new("north"))
	cluster := call[*kmsg.DescribeClusterResponse](t, seed(t), kmsg.NewPtrDescribeClusterRequest())
	equal(t, "in DescribeCluster", only(t, cluster.Brokers).Rack, new("north"))
}

func testRequestSize(t *testing.T) {
	c := dial(t, seed(t))
	sendEdited[*kmsg.MetadataResponse](t, c, metadataRequest(1), func(frame []byte) []byte {
		return append(frame, make([]byte, 4+100_000-len(frame))...)
	}).await(t)
	c.write(t, int32Bytes(100_001))
	c.wantClosed(t)
}

func testFetchSize(t *testing.T) {
	p, small, large := newPartition(t), values(strings.Repeat("x", 900)), values(strings.Repeat("x", 5000))
	p.append(t, small, small, small, large)
	equal(t, "small batches in one fetch", len(parseBatches(t, p.fetch(t, 0).RecordBatches)), 2)
	equal(t, "a first batch over the limit", only(t, parseBatches(t, p.fetch(t, 3).RecordBatches)).Records, large.Records)
}

func testNoRoomForSessions(t *testing.T) {
	p := newPartition(t)
	p.append(t, values("a"))
	response := (&session{addr: p.leader, version: 12}).sendAt(t, openEpoch, p.at(0))
	equal(t, "session", response.SessionID, 0)
	equal(t, "values", valuesByPartition(t, response), map[int32]string{0: "a"})
}

func testInitialDelayAndGroupSize(t *testing.T) {
	g, start := newLastingGroup(t), time.Now()
	joins := []joining{g.newStaticMember("one").startJoin(t), g.newStaticMember("two").startJoin(t)}
	for _, join := range joins {
		equal(t, "generation", join.finish(t).Generation, 1)
	}
	wantWaited(t, start, initialDelayMs)
	wantCode(t, "a third member", g.newMember("three").tryJoin(t).ErrorCode, kerr.GroupMaxSizeReached)
	wantCode(t, "the members meanwhile", joins[0].member.heartbeat(t), nil)
}

func testOffsetMetadataSize(t *testing.T) {
	g := newGroup(t)
	request := g.commitRequest(9, newPartition(t).commitOf(1))
	for metadata, want := range map[string]*kerr.Error{"0123456789": nil, "0123456789a": kerr.OffsetMetadataTooLarge, "éééééééééé": nil} {
		request.Topics[0].Partitions[0].Metadata = &metadata
		wantCode(t, metadata, g.commitWith(t, request), want)
	}
}

func testProducerExpiry(t *testing.T) {
	p, id := newPartition(t), newProducerID(t)
	p.append(t, stamped(time.Now().UnixMilli()).from(id, 5, 0))
	eventually(t, "an older epoch, once the producer is forgotten", codeName(0), func() string {
		return codeName(p.produce(t, values("x").from(id, 0, 7)).ErrorCode)
	})
}
