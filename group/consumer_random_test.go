package group

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sillage-io/sillage/protocol"
)

// crowd plays one group whose members, of both protocols, come, go, crash and miss replies.
type crowd struct {
	*story
	rng         *rand.Rand
	subscribers []*subscriber
	veterans    []*veteran
}

func newCrowd(t testing.TB, seed uint64) *crowd {
	rng := rand.New(rand.NewPCG(seed, 0))
	x := &crowd{rng: rng, story: newConsumerStory(t, pick(rng, 0, time.Second), func(c *ConsumerConfig) { c.Downgrade = seed%4 > 0 })}
	for i := range 1 + rng.IntN(3) {
		c := x.subscriber(fmt.Sprint("subscriber", i))
		c.instanceID = pick(rng, nil, new(c.name))
		x.subscribers = append(x.subscribers, c)
	}
	cooperative := rng.IntN(2) == 0
	for i := range rng.IntN(4) {
		v := &veteran{s: x.story, name: fmt.Sprint("veteran", i), cooperative: cooperative, topics: []string{"orders"}}
		v.instanceID, v.next = pick(rng, nil, nil, new(v.name)), v.join
		x.veterans = append(x.veterans, v)
	}
	return x
}

func (x *crowd) someTopics() []string {
	return pick(x.rng, []string{"orders"}, []string{"refunds"}, []string{"orders", "refunds"}, nil)
}

func (x *crowd) step() {
	defer x.skip()
	switch roll := x.rng.IntN(40); {
	case roll < 13:
		x.stepSubscriber(pick(x.rng, x.subscribers...))
	case roll < 35 && len(x.veterans) > 0:
		x.stepVeteran(pick(x.rng, x.veterans...))
	case roll < 38:
		x.wait(pick(x.rng, time.Second, time.Second, 4*time.Second))
	case roll == 38:
		topic := pick(x.rng, "orders", "refunds", "returns")
		if x.topics[topic].Partitions > 0 && x.rng.IntN(2) == 0 {
			x.growTopic(topic, x.topics[topic].Partitions+1)
		} else if topic == "returns" { // classic members go by name, so only this one is replaced
			pick(x.rng, x.createTopic, x.deleteTopic)(topic)
			x.announceTopics()
		}
	default:
		x.log = pick(x.rng, x.log, compact(x.log))
		x.restart()
		for _, v := range x.veterans {
			if v.next == nil {
				v.disconnect()
			}
		}
	}
}

func (x *crowd) stepSubscriber(c *subscriber) {
	switch x.rng.IntN(14) {
	case 0:
		c.topics, c.pattern, c.assignor = x.someTopics(), pick(x.rng, "", "", "re.*", ".*"), pick(x.rng, nil, new("range"), new("uniform"))
	case 1:
		_, _ = c.deliver(c.request())
	case 2:
		c.id, c.epoch, c.assigned, c.owned = fmt.Sprint(c.name, "-", x.rng.Uint32()), 0, nil, nil
	case 3, 4:
		c.leaveWith(pick(x.rng, int32(leavingEpoch), leavingEpoch, awayEpoch))
	case 5, 6, 7:
		c.revoke()
	case 8:
		c.commitAt(c.epoch, "orders", 0)
	default:
		c.heartbeat()
	}
}

func (x *crowd) stepVeteran(v *veteran) {
	switch x.rng.IntN(30) {
	case 0:
		v.topics = x.someTopics()
		v.disconnect()
	case 1:
		v.crash()
	case 2:
		v.leave()
	default:
		v.turn()
	}
}

// consumption says who reads each partition, and fails if two do. A client that the group has
// dropped stops, as it would when its own session timed out.
func (x *crowd) consumption() map[topicPartition]string {
	readers := map[topicPartition]string{}
	note := func(id string, owned *partitionSet) {
		g, classic := x.c.consumerGroup(testGroup), x.c.classicGroup(testGroup)
		if (g == nil || g.members[id] == nil) && (classic == nil || classic.byID[id] == nil) {
			*owned = nil
		}
		for _, p := range *owned {
			if readers[p] != "" {
				x.t.Fatalf("%s and %s both read %v", readers[p], id, x.name(partitionSet{p}))
			}
			readers[p] = id
		}
	}
	for _, c := range x.subscribers {
		if note(c.id, &c.owned); c.owned == nil {
			c.assigned = nil
		}
	}
	for _, v := range x.veterans {
		note(v.id, &v.owned)
	}
	return readers
}

// storedState is all of a consumer group but its timers and what it remembers of its own work.
func storedState(g *consumerGroup) any {
	if g == nil {
		return nil
	}
	state := *g
	state.c, state.hashedView, state.matchedView, state.matchedAt = nil, 0, 0, time.Time{}
	state.members, state.byInstance = map[string]*consumer{}, map[string]*consumer{}
	for id, m := range g.members {
		state.members[id] = &consumer{id: m.id, consumerProfile: m.consumerProfile, consumerProgress: m.consumerProgress}
	}
	for instanceID, m := range g.byInstance {
		state.byInstance[instanceID] = state.members[m.id]
	}
	return state
}

func (x *crowd) checkRecovery(log []protocol.Record) {
	recovered := x.recover(log)
	if got, want := storedState(recovered.consumerGroup(testGroup)), storedState(x.c.consumerGroup(testGroup)); !reflect.DeepEqual(got, want) {
		x.t.Fatalf("recovered:\n%+v\nlive:\n%+v", got, want)
	}
	if len(x.c.offsets.byGroup) > 0 && recovered.groups[testGroup] == nil {
		x.t.Fatal("the group's offsets came back without it")
	}
}

// lastOfEachKey is a log that has been compacted, but still has its tombstones.
func lastOfEachKey(log []protocol.Record) (kept []protocol.Record) {
	seen := map[string]bool{}
	for _, record := range slices.Backward(log) {
		if !seen[string(record.Key)] {
			kept, seen[string(record.Key)] = append(kept, record), true
		}
	}
	slices.Reverse(kept)
	return kept
}

func (x *crowd) checkTimers() {
	g := x.c.consumerGroup(testGroup)
	if g == nil {
		return
	}
	timers := 1
	for _, m := range g.members {
		if !m.session.isRunning() || !m.isClassic() && m.deadline.isRunning() != (len(m.revoking) > 0) {
			x.t.Fatalf("member %s has the wrong timers", m.id)
		}
		timers += 1 + count(m.deadline.isRunning())
	}
	if timers != len(x.c.timers.heap) {
		x.t.Fatalf("%d timers run, %d have an owner", len(x.c.timers.heap), timers)
	}
}

// checkConvergence has everyone behave for a while. Then each wanted partition must have a reader.
func (x *crowd) checkConvergence() {
	for range 2 * rebalanceTimeout / time.Second {
		for _, c := range x.subscribers {
			c.revoke()
			c.heartbeat()
		}
		for _, v := range x.veterans {
			v.turn()
		}
		x.wait(time.Second)
		x.consumption()
	}
	g := x.c.consumerGroup(testGroup)
	if g == nil || g.state() != "Stable" || len(g.members) != len(x.subscribers)+len(x.veterans) {
		x.t.Fatalf("the group has not settled: %+v", g)
	}
	wanted, readers := 0, x.consumption()
	for name := range g.subscribers {
		for index := range x.topics[name].Partitions {
			reader := g.members[readers[topicPartition{x.topics[name].ID, index}]]
			if wanted++; reader == nil || !g.wants(reader, name) {
				x.t.Fatalf("%s/%d is not read by a subscriber", name, index)
			}
		}
	}
	if wanted != len(readers) {
		x.t.Fatalf("%d partitions are read, and %d wanted", len(readers), wanted)
	}
}

func TestConsumerGroupsStaySafeAndConverge(t *testing.T) {
	migrations := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			x := newCrowd(t, seed)
			for step := range 400 {
				before := x.c.groups[testGroup]
				wasClassic, hadMembers := x.c.classicGroup(testGroup) != nil, before != nil && !before.isEmpty()
				x.step()
				x.consumption()
				x.checkTimers()
				migrations += count(hadMembers && wasClassic != (x.c.classicGroup(testGroup) != nil))
				if step%4 == 0 {
					x.checkRecovery(x.log)
					x.checkRecovery(compact(x.log))
					x.checkRecovery(lastOfEachKey(x.log))
				}
			}
			x.checkConvergence()
			x.wait(8 * day)
			if left := len(x.c.groups) + len(compact(x.log)); left != 0 {
				t.Fatalf("%d groups and records are left after everyone fell silent", left)
			}
		})
	}
	if migrations < 60 {
		t.Fatalf("only %d migrations were played", migrations)
	}
}

// consumerRecords returns a log that has every kind of record.
func consumerRecords(t testing.TB) []protocol.Record {
	s := newConsumerStory(t, 0)
	ann := s.subscriber("ann")
	ann.pattern, ann.instanceID = "re.*", new("a")
	ann.heartbeat()
	s.client("old").enter()
	ann.heartbeat()
	return s.log
}

func TestDamagedConsumerRecordsAreRefused(t *testing.T) {
	for _, record := range consumerRecords(t) {
		c := newConsumerStory(t, 0).c
		for cut := range len(record.Value) {
			if c.Replay(protocol.Record{Key: record.Key, Value: record.Value[:cut]}) == nil {
				t.Fatalf("a value of type %d was read from %d of its %d bytes", record.Key[1], cut, len(record.Value))
			}
		}
		err := c.Replay(protocol.Record{Key: record.Key, Value: slices.Concat([]byte{0, 1}, record.Value[2:])})
		if !errors.Is(err, errNewerFormat) || len(c.groups) > 0 {
			t.Fatalf("a newer value of type %d: %v, leaving %v", record.Key[1], err, c.groups)
		}
	}
}

// FuzzConsumerReplay checks that whatever Replay accepts leaves a coordinator that works.
func FuzzConsumerReplay(f *testing.F) {
	log := consumerRecords(f)
	for _, record := range log {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		x := newCrowd(t, uint64(len(value)))
		record := protocol.Record{Key: key, Value: value}
		if x.c.Replay(record) != nil {
			return
		}
		x.log = append(slices.Clone(log), record)
		x.restart()
		for range 40 {
			x.step()
		}
		x.wait(time.Minute)
	})
}

func BenchmarkConsumerHeartbeat(b *testing.B) {
	s := newConsumerStory(b, time.Second)
	s.growTopic("orders", 10_000)
	members := make([]*subscriber, 1000)
	for i := range members {
		members[i] = s.subscriber(fmt.Sprint(i))
		members[i].heartbeat()
	}
	s.wait(time.Second)
	s.settle(members...)
	req := members[0].request()
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.SubscribedTopicRegex, req.Topics = -1, nil, nil, nil
	for b.Loop() {
		if _, err := members[0].deliver(req); err != nil {
			b.Fatal(err)
		}
	}
}
