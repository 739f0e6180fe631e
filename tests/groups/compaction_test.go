package groups

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// segmentBytes is what all partitions take on the disk.
func (s *site) segmentBytes() (total int64) {
	// A file may be removed between being listed and being looked at.
	_ = filepath.WalkDir(filepath.Join(s.DataDir, "shards"), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(name, ".log") {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func (s *site) crashOnceSmall() {
	s.t.Helper()
	s.await(func() string { return fmt.Sprint("small: ", s.segmentBytes() < 1500<<10) }, "small: true")
	s.check(s.Kill())
	s.restart()
}

func TestOffsetsTopicStaysSmallAndLoadsAfterCompaction(t *testing.T) {
	const partitions, commits = 100, 30
	s := newSite(t)
	_, err := s.admin.CreateTopic(s.ctx, partitions, 1, nil, "wide")
	s.check(err)
	s.commit("busy", topic, 0, 7)
	s.commit("busy", topic, 1, 8)
	_, err = s.admin.DeleteOffsets(s.ctx, "busy", kadm.TopicsSet{topic: {1: {}}})
	s.check(err)
	for commit := range int64(commits) { // 6 MB in all, of a 100 MB segment.
		var offsets kadm.Offsets
		for partition := range int32(partitions) {
			offsets.Add(kadm.Offset{Topic: "wide", Partition: partition, At: commit, LeaderEpoch: -1, Metadata: strings.Repeat("m", 2000)})
		}
		s.check(s.admin.CommitAllOffsets(s.ctx, "busy", offsets))
	}
	want := s.offsets("busy")
	s.expect(strings.HasPrefix(want, fmt.Sprintf("[orders/0=7 wide/0=%d ", commits-1)), true)
	s.crashOnceSmall()
	s.expect(s.offsets("busy"), want)
}

// In the next two tests a long name makes each record large, so that 100 of them take 3 MB.
var longName = strings.Repeat("n", 30_000)

func TestTransactionTopicStaysSmallAndLoadsAfterCompaction(t *testing.T) {
	s := newSite(t)
	initialize := func(client *kgo.Client) *kmsg.InitProducerIDResponse {
		request := kmsg.NewPtrInitProducerIDRequest()
		request.TransactionalID, request.TransactionTimeoutMillis = &longName, 60_000
		response, err := request.RequestWith(s.ctx, client)
		s.check(err)
		s.check(kerr.ErrorForCode(response.ErrorCode))
		return response
	}
	client := s.client()
	var last *kmsg.InitProducerIDResponse
	for range 100 {
		last = initialize(client)
	}
	s.crashOnceSmall()
	next := initialize(s.client())
	s.expect(next.ProducerID, last.ProducerID)
	s.expect(next.ProducerEpoch, last.ProducerEpoch+1)
}

func TestShareTopicStaysSmallAndLoadsAfterCompaction(t *testing.T) {
	s := newSite(t)
	for offset := range int64(100) {
		var start kadm.Offsets
		start.AddOffset(topic, 0, offset, -1)
		_, err := s.admin.AlterShareGroupOffsets(s.ctx, longName, start)
		s.check(err)
	}
	s.crashOnceSmall()
	request := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: longName}}}
	s.await(func() string {
		for _, described := range ask[*kmsg.DescribeShareGroupOffsetsResponse](s, request).Groups[0].Topics {
			return fmt.Sprint(described.Partitions[0].StartOffset)
		}
		return "no offset"
	}, "99")
}
