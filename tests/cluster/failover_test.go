//go:build faults

package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fault takes a broker away and brings it back.
type fault struct {
	name       string
	begin, end func(c *cluster, id int32)
}

var (
	killing = fault{"kill", func(c *cluster, id int32) { c.kill(id) }, func(c *cluster, id int32) { c.start(id) }}
	pausing = fault{"pause", func(c *cluster, id int32) { c.setPaused(id, true) }, func(c *cluster, id int32) { c.setPaused(id, false) }}
	cutting = fault{"cut", func(c *cluster, id int32) { c.setCutOff(id, true) }, func(c *cluster, id int32) { c.setCutOff(id, false) }}
	// killingAtOnce does not wait for the broker to be ready again, which takes a majority.
	killingAtOnce = fault{"kill", killing.begin, func(c *cluster, id int32) { c.launch(id) }}
)

func (c *cluster) setPaused(id int32, paused bool) {
	c.t.Logf("%s pause %d: %v", clock(), id, paused)
	c.setAbsent(id, paused)
	if paused {
		must(c.t, c.node(id).Pause())
	} else {
		must(c.t, c.node(id).Resume())
	}
}

func TestLosingOneBroker(t *testing.T) {
	for _, f := range []fault{killing, pausing, cutting} {
		t.Run(f.name, func(t *testing.T) {
			c := startCluster(t, 3, options{})
			w := c.startWorkload()
			// With the topic led by one broker, the follower is a follower of all of it.
			for p := range int32(partitions) {
				c.reassign(p, 1, 2, 3)
			}
			c.awaitMoves()
			for _, role := range []string{"leader", "follower", "metadata-leader"} {
				first := topicIn(c.awaitHealthy(), topic).Partitions[0]
				metadataLeader := c.awaitVoters(3)
				victim := map[string]int32{
					"leader": first.Leader, "follower": without(first.Replicas, first.Leader, metadataLeader)[0], "metadata-leader": metadataLeader,
				}[role]
				t.Logf("the %s is %d", role, victim)
				f.begin(c, victim)
				c.awaitFailover()
				c.awaitPartitions("the broker to leave the ISR", func(_ string, p placement) bool { return !slices.Contains(p.ISR, victim) })
				w.awaitProgress()
				must(t, c.node(c.present()[0]).createTopic("meanwhile", 1, 1))
				_, err := kadm.NewClient(c.client(kgo.SeedBrokers(c.node(c.present()[0]).Addr))).DeleteTopic(c.context(patience), "meanwhile")
				must(t, err)
				f.end(c, victim)
			}
			w.finish()
		})
	}
}

func TestKillingAllAtOnce(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	for range 3 {
		c.kill(1, 2, 3)
		c.start(1, 2, 3)
		w.awaitProgress()
	}
	w.finish()
}

func TestNothingIsAcknowledgedWithoutAMajority(t *testing.T) {
	for _, f := range []fault{killingAtOnce, cutting} {
		t.Run(f.name, func(t *testing.T) {
			c := startCluster(t, 3, options{})
			w := c.startWorkload()
			must(t, c.node(1).createTopic("probe", 1, 3))
			survivor := topicIn(c.awaitHealthy(), "probe").Partitions[0].Leader
			majority := without(c.ids(), survivor)
			f.begin(c, majority[0])
			f.begin(c, majority[1])
			sent := w.sentSoFar()

			// The first write meets a broker that still believes it leads, the last one that knows better.
			await(t, "the survivor to give up leading", func() error {
				_, err := c.node(survivor).produce("probe", 0)
				if !kerr.IsRetriable(err) {
					t.Fatalf("a write without a majority got %v, want a retriable error", err)
				}
				metadata, err := c.node(survivor).metadata(t.Context())
				return errors.Join(err, unless(err == nil && topicIn(metadata, "probe").Partitions[0].Leader < 0, "it leads"))
			})
			if _, err := c.node(survivor).produce("probe", 0); !kerr.IsRetriable(err) {
				t.Errorf("a write without a leader got %v, want a retriable error", err)
			}
			w.locked(func() {
				for p := range w.histories {
					if acknowledged := len(w.histories[p].acknowledged); acknowledged > sent[p] || w.sent[p] == sent[p] {
						t.Errorf("partition %d: %d records were sent with a majority and %d in all; %d are acknowledged", p, sent[p], w.sent[p], acknowledged)
					}
				}
			})

			f.end(c, majority[0])
			c.awaitReady(majority[0])
			w.awaitProgress()
			f.end(c, majority[1])
			c.awaitReady(majority[1])
			w.finish()
		})
	}
}

func TestGroupOutlivesItsCoordinator(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	admin := kadm.NewClient(c.client())
	describe := func() (described kadm.DescribedGroup, members []string) {
		await(t, "a stable group", func() error {
			groups, err := admin.DescribeGroups(c.context(askTimeout), group)
			described = groups[group]
			return errors.Join(err, unless(described.State == "Stable" && len(described.Members) == groupMembers, "%+v", described))
		})
		for _, member := range described.Members {
			members = append(members, member.MemberID)
		}
		return described, slices.Sorted(slices.Values(members))
	}
	for range 2 {
		c.awaitPartitions("all replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
		before, members := describe()
		c.kill(before.Coordinator.NodeID)
		w.awaitProgress()
		if after, survivors := describe(); after.Coordinator.NodeID == before.Coordinator.NodeID || !slices.Equal(survivors, members) {
			t.Errorf("the group was %v on broker %d, and is %v on broker %d", members, before.Coordinator.NodeID, survivors, after.Coordinator.NodeID)
		}
		c.start(before.Coordinator.NodeID)
	}
	w.finish()
}

func TestReplicasSpreadOverRacksAndServeTheirOwn(t *testing.T) {
	racks := map[int32]string{1: "a", 2: "a", 3: "b", 4: "b", 5: "c"}
	c := startCluster(t, 5, options{racks: racks})
	w := c.startWorkload()
	c.awaitHealthy()
	c.awaitMetadata("a replica in each rack", func(metadata *kmsg.MetadataResponse) error {
		for _, p := range topicIn(metadata, topic).Partitions {
			if a, b, c := racks[p.Replicas[0]], racks[p.Replicas[1]], racks[p.Replicas[2]]; a == b || b == c || a == c {
				t.Fatalf("partition %d is on the brokers %v", p.Partition, p.Replicas)
			}
		}
		return nil
	})
	for _, rack := range []string{"a", "b", "c"} {
		sources := &batchSources{}
		reader, ctx := c.client(kgo.ConsumeTopics(topic), kgo.Rack(rack), kgo.WithHooks(sources)), c.context(patience)
		for read := map[int32]bool{}; len(read) < partitions; {
			fetches := reader.PollFetches(ctx)
			must(t, fetches.Err())
			fetches.EachRecord(func(record *kgo.Record) { read[record.Partition] = true })
		}
		reader.Close()
		for broker, partition := range sources.Range {
			if racks[broker.(int32)] != rack {
				t.Errorf("a consumer in rack %s read %v from broker %d", rack, partition, broker)
			}
		}
	}
	w.finish()
}

// batchSources notes the brokers that a client gets records from.
type batchSources struct{ sync.Map }

func (s *batchSources) OnFetchBatchRead(broker kgo.BrokerMetadata, topic string, partition int32, _ kgo.FetchBatchMetrics) {
	s.Store(broker.NodeID, fmt.Sprint(topic, " ", partition))
}
