package wire

import (
	"testing"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const offsetsTopic = "__consumer_offsets"

func offsetsPartition(t *testing.T, g group) partition {
	t.Helper()
	return keyPartition(t, offsetsTopic, g.name)
}

// keyPartition is where Kafka keeps a key in an internal topic: Java's hash of it picks.
func keyPartition(t *testing.T, topic, key string) partition {
	t.Helper()
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	count := len(describeTopic(t, topic).Partitions)
	return awaitTopic(t, topic, count)[int(max(hash, -hash, 0))%count]
}

func TestFindCoordinatorNamesTheLeaderOfTheGroupsPartition(t *testing.T) {
	eachVersion(t, kmsg.FindCoordinator, func(t *testing.T, version int16) {
		g := newGroup(t)
		found, want := only(t, findCoordinators(t, version, groupKey, g.name)), offsetsPartition(t, g)
		mustSucceed(t, "find the coordinator", found.ErrorCode)
		equal(t, "key", found.Key, g.name)
		equal(t, "node", found.NodeID, want.leaderID)
		equal(t, "address", hostPort(found.Host, found.Port), want.leader)
	})
}

func TestFindCoordinatorAnswersEveryKey(t *testing.T) {
	t.Parallel()
	keys := []string{newGroup(t).name, "", "groupe é/😀"}
	var answered []string
	for _, found := range findCoordinators(t, 4, groupKey, keys...) {
		wantCode(t, show(found.Key), found.ErrorCode, nil)
		answered = append(answered, found.Key)
	}
	equal(t, "keys", answered, keys)
}

func TestFindCoordinatorRefusesAnUnknownKeyType(t *testing.T) {
	t.Parallel()
	for _, version := range versionsOf(kmsg.FindCoordinator)[1:] {
		found := only(t, findCoordinators(t, version, 9, "key"))
		wantCode(t, "v"+show(version), found.ErrorCode, kerr.InvalidRequest)
		equal(t, "node", found.NodeID, -1)
	}
}

func TestTheOffsetsTopicIsInternal(t *testing.T) {
	t.Parallel()
	g := newGroup(t)
	equal(t, "internal", describeTopic(t, offsetsTopic).IsInternal, true)
	equal(t, "cleanup policy", topicResource(offsetsTopic).value(t, "cleanup.policy"), "compact")
	p := offsetsPartition(t, g)
	wantRefused(t, p.produce(t, batchOf(record{Timestamp: recent, Key: []byte("forged")})), kerr.InvalidTopicException)
	wantCode(t, "delete records", p.deleteRecords(t, 2, 0).ErrorCode, kerr.InvalidTopicException)
}

func TestCommitsAreRecordsInTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	g, p := groupNamed(t, uniqueName(t)+"é😀"), newPartition(t)
	g.commit(t, p, 42)
	var offsets []int64
	for _, r := range recordsIn(t, offsetsPartition(t, g).stored(t)...) {
		var key kmsg.OffsetCommitKey
		if err := key.ReadFrom(r.Key); err != nil || key.Version > 1 || key.Group != g.name {
			continue
		}
		var value kmsg.OffsetCommitValue
		must(t, value.ReadFrom(r.Value))
		equal(t, "topic", key.Topic, p.topic)
		offsets = append(offsets, value.Offset)
	}
	equal(t, "offsets", offsets, []int64{42})
}
