package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestKilledLeaderIsReplacedAndClientsAreToldByWhom(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	before := topicIn(c.awaitHealthy(), topic).Partitions[0]
	c.kill(before.Leader)
	c.awaitFailover()
	w.awaitProgress()

	after := topicIn(c.awaitFailover(), topic).Partitions[0]
	leader, follower := c.node(after.Leader), c.node(without(c.present(), after.Leader)[0])
	if after.LeaderEpoch <= before.LeaderEpoch {
		t.Errorf("the epoch went from %d to %d", before.LeaderEpoch, after.LeaderEpoch)
	}
	produced, err := follower.produce(topic, 0)
	if hint := produced.CurrentLeader; !errors.Is(err, kerr.NotLeaderForPartition) || hint.LeaderID != after.Leader || hint.LeaderEpoch != after.LeaderEpoch {
		t.Errorf("a write to the follower: %v with the hint %+v, and the partition is %+v", err, hint, after)
	}
	fetched, err := leader.fetch(topic, 0, 0, before.LeaderEpoch)
	if !errors.Is(err, kerr.FencedLeaderEpoch) || fetched.CurrentLeader.LeaderID != after.Leader || fetched.CurrentLeader.LeaderEpoch != after.LeaderEpoch {
		t.Errorf("a fetch in the old epoch: %v, %+v", err, fetched)
	}
	log, err := leader.readReplica(topic, 0)
	must(t, err)
	firstOfNewLeader := slices.IndexFunc(log, func(e entry) bool { return e.epoch > before.LeaderEpoch })
	if end := epochEnd(t, leader, before.LeaderEpoch); end.ErrorCode != 0 || end.LeaderEpoch > before.LeaderEpoch || end.EndOffset != int64(firstOfNewLeader) {
		t.Errorf("epoch %d ends at %d in the log, and OffsetForLeaderEpoch says %+v", before.LeaderEpoch, firstOfNewLeader, end)
	}

	c.start(before.Leader)
	w.finish()
}

func epochEnd(t *testing.T, leader *node, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{CurrentLeaderEpoch: -1, LeaderEpoch: epoch},
	}}}
	response, err := ask[*kmsg.OffsetForLeaderEpochResponse](leader, request)
	must(t, err)
	return response.Topics[0].Partitions[0]
}

func TestRollingRestartReachesNoApplication(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	for _, id := range c.ids() {
		c.awaitPartitions("all replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
		c.stop(id)
		w.awaitProgress()
		c.start(id)
	}
	w.finish()
	if err := errors.Join(w.hiccups...); err != nil {
		t.Errorf("the application saw errors:\n%v", err)
	}
	led := map[int32]int{}
	for _, p := range topicIn(c.awaitHealthy(), topic).Partitions {
		led[p.Leader]++
	}
	if led[1] != 2 || led[2] != 2 || led[3] != 2 {
		t.Errorf("the brokers lead %v partitions, want two each", led)
	}
}

func TestNewTopicIsUsableAtOnceOnEveryBroker(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	for round := range int32(9) {
		// Each new replication factor needs new shards, which must elect leaders first.
		name, factor := fmt.Sprint("new-", round), int16(round/3+1)
		must(t, c.node(round%3+1).createTopic(name, 3, factor))
		for _, id := range c.ids() {
			metadata, err := c.node(id).metadata(t.Context())
			must(t, err)
			described := topicIn(metadata, name).Partitions
			if len(described) != 3 || slices.ContainsFunc(described, func(p placement) bool { return p.Leader < 0 }) {
				t.Fatalf("broker %d describes %s as %+v", id, name, described)
			}
			if _, err := c.node(described[id-1].Leader).produce(name, id-1); err != nil {
				t.Errorf("a write to %s %+v: %v", name, described[id-1], err)
			}
		}
	}
	w.finish()
}
