package groups

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestShareProgressSurvivesARestart(t *testing.T) {
	eachWayDown(t, func(s *site, restart func()) {
		const group = "workers"
		var start kadm.Offsets
		start.AddOffset(topic, 0, 0, -1)
		_, err := s.admin.AlterShareGroupOffsets(s.ctx, group, start)
		s.check(err)
		producer := s.client(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		s.check(producer.ProduceSync(s.ctx, kgo.StringRecord("a"), kgo.StringRecord("b"), kgo.StringRecord("c"), kgo.StringRecord("d")).FirstErr())

		member := s.client(kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
		records := member.PollFetches(s.ctx).Records()
		if len(records) != 4 {
			s.t.Fatalf("got %d records of one batch of 4", len(records))
		}
		records[0].Ack(kgo.AckAccept)
		records[1].Ack(kgo.AckRelease)
		records[2].Ack(kgo.AckReject)
		s.check(member.FlushAcks(s.ctx))
		restart()

		described, err := s.admin.DescribeShareGroups(s.ctx, group)
		s.check(err)
		if members := described[group].Members; len(members) != 1 || len(members[0].Assignment[topic]) != 2 {
			s.t.Errorf("the members after the restart: %+v", members)
		}
		deliveries := map[string]int32{}
		for len(deliveries) < 2 && s.ctx.Err() == nil {
			for _, record := range member.PollFetches(s.ctx).Records() {
				deliveries[string(record.Value)] = record.DeliveryCount()
			}
		}
		// A delivery that was under way counts only if the broker had time to release it.
		if len(deliveries) != 2 || deliveries["b"] < 2 || deliveries["d"] < 1 {
			s.t.Errorf("deliveries after the restart: %v, want b again and d", deliveries)
		}
	})
}
