package groups

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestOffsetsAndDeletionsSurvive(t *testing.T) {
	eachWayDown(t, func(s *site, restart func()) {
		s.createTopic("refunds")
		s.commit("kept", topic, 0, 1)
		s.commit("kept", topic, 0, 7)
		s.commit("kept", topic, 1, 8)
		s.commit("kept", "refunds", 0, 9)
		s.commit("deleted", topic, 0, 3)
		_, err := s.admin.DeleteGroup(s.ctx, "deleted")
		s.check(err)
		_, err = s.admin.DeleteOffsets(s.ctx, "kept", kadm.TopicsSet{topic: {1: {}}})
		s.check(err)
		s.commit("other", topic, 1, 4)
		_, err = s.admin.DeleteTopic(s.ctx, "refunds")
		s.check(err)
		s.createTopic("refunds")

		restart()
		s.expect(s.groups(), "[kept:Empty other:Empty]")
		s.expect(s.offsets("kept"), "[orders/0=7]")
		s.expect(s.offsets("other"), "[orders/1=4]")
		s.expect(s.offsets("deleted"), "[]")
	})
}

func TestKillUnderLoadLosesNoAcknowledgedCommit(t *testing.T) {
	s := newSite(t)
	acknowledged := make([]atomic.Int64, 16)
	for round := range int64(3) {
		ctx, stop := context.WithCancel(s.ctx)
		var committers sync.WaitGroup
		for i := range acknowledged {
			admin := kadm.NewClient(s.client())
			committers.Go(func() {
				for {
					next := acknowledged[i].Load() + 1
					offsets := kadm.Offsets{topic: {0: {At: next}, 1: {At: next}}}
					if admin.CommitAllOffsets(ctx, fmt.Sprint("group", i), offsets) != nil {
						return
					}
					acknowledged[i].Store(next)
				}
			})
		}
		for i := range acknowledged {
			goal := acknowledged[i].Load() + 2
			s.await(func() string { return fmt.Sprint(acknowledged[i].Load() >= max(goal, 20*(round+1))) }, "true")
		}
		s.check(s.Kill())
		stop()
		committers.Wait()

		s.restart()
		for i := range acknowledged {
			// The commit in flight may have made it too, but only as a whole.
			last, got := acknowledged[i].Load(), s.offsets(fmt.Sprint("group", i))
			const both = "[orders/0=%[1]d orders/1=%[1]d]"
			if got != fmt.Sprintf(both, last) && got != fmt.Sprintf(both, last+1) {
				t.Fatalf("group %d has %s after %d was acknowledged", i, got, last)
			}
		}
	}
}

// The broker's own retention is a minute at least, so this uses the one that old clients choose.
func TestOffsetsExpireAcrossARestart(t *testing.T) {
	s := newSite(t)
	commitFor := func(group string, retention time.Duration) {
		resp := ask[*kmsg.OffsetCommitResponse](s, &kmsg.OffsetCommitRequest{
			Group: group, Generation: -1, RetentionTimeMillis: retention.Milliseconds(),
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 5}}}},
		}, kgo.MaxVersions(kversion.V2_0_0()))
		s.expect(resp.Topics[0].Partitions[0].ErrorCode, int16(0))
	}
	s.commit("default", topic, 0, 5)
	commitFor("long", time.Hour)
	commitFor("brief", time.Second)
	s.check(s.Kill())
	s.restart()

	s.await(s.groups, "[default:Empty long:Empty]")
	s.check(s.Kill())
	s.restart()
	s.expect(s.offsets("brief"), "[]")
	s.expect(s.offsets("long"), "[orders/0=5]")
	s.expect(s.offsets("default"), "[orders/0=5]")
}
