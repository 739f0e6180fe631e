package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type pageCursor = kmsg.DescribeTopicPartitionsRequestCursor

func describePage(t *testing.T, limit int32, cursor *pageCursor, topics ...string) *kmsg.DescribeTopicPartitionsResponse {
	t.Helper()
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic})
	}
	return call[*kmsg.DescribeTopicPartitionsResponse](t, seed(t), request)
}

// outline writes a page as "a[0 1] b:ERROR >c/2", with the names' prefix left out.
func outline(page *kmsg.DescribeTopicPartitionsResponse, prefix string) string {
	var parts []string
	for _, topic := range page.Topics {
		var indexes []int32
		for _, p := range topic.Partitions {
			indexes = append(indexes, p.Partition)
		}
		if topic.ErrorCode != 0 {
			parts = append(parts, *topic.Topic+":"+codeName(topic.ErrorCode))
		} else {
			parts = append(parts, fmt.Sprint(*topic.Topic, indexes))
		}
	}
	if next := page.NextCursor; next != nil {
		parts = append(parts, fmt.Sprintf(">%s/%d", next.Topic, next.Partition))
	}
	return strings.ReplaceAll(strings.Join(parts, " "), prefix, "")
}

func TestDescribeTopicPartitionsAgreesWithMetadata(t *testing.T) {
	t.Parallel()
	partitions := newTopic(t, 3)
	name := partitions[0].topic
	page := describePage(t, 2000, nil, name, name)
	topic := only(t, page.Topics)
	equal(t, "the page", outline(page, name), "[0 1 2]")
	equal(t, "id", topic.TopicID, partitions[0].topicID)
	equal(t, "internal", topic.IsInternal, false)
	equal(t, "operations", topic.AuthorizedOperations, topicOperations)
	replicas := replicasOf(t, name)
	for i, p := range topic.Partitions {
		equal(t, "leader and epoch", []int32{p.LeaderID, p.LeaderEpoch}, []int32{partitions[i].leaderID, partitions[i].epoch})
		equal(t, "replicas", p.Replicas, replicas[p.Partition])
		equal(t, "the leader is in sync", slices.Contains(p.ISR, p.LeaderID), true)
		equal(t, "eligible leaders, which are not null", [][]int32{p.EligibleLeaderReplicas, p.LastKnownELR}, [][]int32{{}, {}})
		equal(t, "offline", len(p.OfflineReplicas), 0)
	}
	newGroup(t)
	equal(t, "the offsets topic is internal", only(t, describePage(t, 1, nil, offsetsTopic).Topics).IsInternal, true)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	t.Parallel()
	prefix := uniqueName(t)
	a, b, missing, invalid := prefix+"a", prefix+"b", prefix+"ab", prefix+"c?"
	for name, count := range map[string]int32{a: 3, b: 2} {
		spec := topicSpec(t, count)
		spec.Topic = name
		newTopicFrom(t, spec)
	}
	at := func(topic string, index int32) *pageCursor { return &pageCursor{Topic: topic, Partition: index} }
	for want, page := range map[string]*kmsg.DescribeTopicPartitionsResponse{
		"a[0 1 2] b[0 1]":                     describePage(t, 5, nil, b, a),
		"a[0 1] >a/2":                         describePage(t, 2, nil, b, a),
		"a[2] b[0] >b/1":                      describePage(t, 2, at(a, 2), b, a),
		"b[1]":                                describePage(t, 2, at(b, 1), b, a),
		"a[0 1 2] >b/0":                       describePage(t, 3, nil, b, a),
		"a[0] >a/1":                           describePage(t, -1, nil, a),
		"a[] b[0 1]":                          describePage(t, 5, at(a, 99), b, a),
		"a[1 2] b[0] >b/1":                    describePage(t, 3, at(a, 1)),
		"b[0] >b/1":                           describePage(t, 1, at(missing, 1)),
		"a[0 1 2] >ab/0":                      describePage(t, 3, nil, a, missing),
		"a:INVALID_REQUEST":                   describePage(t, 5, at(a, -1), a),
		"b:INVALID_REQUEST a:INVALID_REQUEST": describePage(t, 5, at(missing, 0), b, a),
		"":                                    describePage(t, 5, at(a, -1)),

		"ab:UNKNOWN_TOPIC_OR_PARTITION b[0 1] c?:INVALID_TOPIC_EXCEPTION": describePage(t, 5, nil, invalid, b, missing),
	} {
		equal(t, "the page", outline(page, prefix), want)
	}
	wantAbsent(t, missing)
}

func TestAlterReplicaLogDirsWithOneFolder(t *testing.T) {
	eachVersion(t, kmsg.AlterReplicaLogDirs, func(t *testing.T, version int16) {
		p := newPartition(t)
		folder := only(t, call[*kmsg.DescribeLogDirsResponse](t, p.leader, &kmsg.DescribeLogDirsRequest{Version: 4}).Dirs).Dir
		move := func(p partition, dir string) int16 {
			topics := []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: p.topic, Partitions: []int32{p.index}}}
			request := &kmsg.AlterReplicaLogDirsRequest{Version: version, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{Dir: dir, Topics: topics}}}
			topic := only(t, call[*kmsg.AlterReplicaLogDirsResponse](t, p.leader, request).Topics)
			result := only(t, topic.Partitions)
			equal(t, "the partition", fmt.Sprint(topic.Topic, result.Partition), fmt.Sprint(p.topic, p.index))
			return result.ErrorCode
		}
		wantCode(t, "to where it is", move(p, folder), nil)
		wantCode(t, "to another folder", move(p, folder+"-2"), kerr.LogDirNotFound)
		wantCode(t, "an unknown partition", move(p.withIndex(1), folder), kerr.UnknownTopicOrPartition)
		wantCode(t, "an unknown topic", move(p.inUnknownTopic(), folder), kerr.UnknownTopicOrPartition)
	})
}
