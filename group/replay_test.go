package group

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// chaos plays random requests from a handful of clients in two groups.
type chaos struct {
	*story
	rng     *rand.Rand
	clients []*client
}

func newChaos(t testing.TB, rng *rand.Rand) *chaos {
	x := &chaos{rng: rng, story: newStory(t, func(c *Config) {
		c.InitialRebalanceDelay = time.Duration(rng.IntN(2)) * time.Second
		c.MaxSize = 2 + rng.IntN(4)
		c.OffsetsRetention, c.RetentionCheckInterval = 2*time.Minute, 20*time.Second
	})}
	for i := range 7 {
		c := x.client(fmt.Sprint("client", i))
		c.group, c.version = []string{testGroup, "other"}[i/5], pick(rng, int16(0), 3, 5, 9)
		if c.version >= 5 && rng.IntN(2) == 0 {
			c.instanceID = new(pick(rng, "a", "b"))
		}
		x.clients = append(x.clients, c)
	}
	return x
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (x *chaos) step() {
	c, topic, partition := pick(x.rng, x.clients...), pick(x.rng, "orders", "refunds"), x.rng.Int32N(3)
	switch x.rng.IntN(20) {
	case 0, 1, 2:
		c.join()
	case 3:
		c.protocols = pick(x.rng, []string{"range"}, []string{"sticky", "range"}, []string{"range", "sticky"}, []string{"sticky"})
		c.protocolType, c.topics = pick(x.rng, "consumer", "consumer", "consumer", "connect"), []string{topic}
		c.join()
	case 4:
		c.id, c.generation = "", -1
	case 5, 6:
		c.sync(c.name+"=mine", pick(x.rng, x.clients...).name+"=yours")
	case 7:
		x.settle(c.group)
	case 8:
		c.heartbeat()
	case 9:
		c.leave()
	case 10, 11, 12:
		req := c.commitRequest(topic, partition, x.rng.Int64N(1000))
		req.RetentionTimeMillis = pick(x.rng, int64(-1), -1, 30_000)
		c.sendCommit(req)
	case 13:
		x.deleteOffset(c.group, topic, partition)
	case 14:
		x.deleteGroup(c.group)
	case 15, 16, 17:
		x.wait(pick(x.rng, 0, time.Second, 4*time.Second, 31*time.Second))
	case 18:
		if x.deleteTopic(topic); x.rng.IntN(4) > 0 {
			x.createTopic(topic)
		}
		x.announceTopics()
	case 19:
		if x.rng.IntN(4) == 0 {
			x.restart()
			for _, c := range x.clients {
				c.unanswered = 0
			}
		}
	}
	x.skip()
}

// settle has a group's clients behave well for a moment, as chance alone seldom makes it stable.
func (x *chaos) settle(groupID string) {
	clients := slices.DeleteFunc(slices.Clone(x.clients), func(c *client) bool { return c.group != groupID })
	for _, c := range clients {
		c.enter()
	}
	x.wait(2 * time.Second)
	for _, c := range clients {
		c.sync(c.name + "=settled")
	}
}

// checkBookkeeping recounts what groups count as they go, and what the clients are waiting for.
func (x *chaos) checkBookkeeping() {
	parked, timers := 0, 1
	for id := range x.c.groups {
		g := x.c.classicGroup(id)
		joined, unsynced, supporters := 0, 0, map[string]int{}
		for _, m := range g.members {
			waiting := count(m.parkedJoin != nil) + count(m.parkedSync != nil)
			if g.byID[m.id] != m || m.session.position == 0 && waiting == 0 {
				x.t.Fatalf("member %s is not indexed, or can never time out", m.id)
			}
			joined, unsynced = joined+count(m.parkedJoin != nil), unsynced+count(m.owesSync)
			parked, timers = parked+waiting, timers+count(m.session.position != 0)
			for _, offered := range m.protocols {
				supporters[offered.Name]++
			}
		}
		if joined != g.joinedCount || unsynced != g.unsyncedCount || len(g.byID) != len(g.members) || !maps.Equal(supporters, g.supporters) {
			x.t.Fatalf("counts have drifted: %+v", g)
		}
		if waits := g.state == statePreparing || g.state == stateCompleting || unsynced > 0; waits != (g.phaseTimer.position != 0) {
			x.t.Fatalf("a group in state %s has the wrong timer: %+v", g.state, g)
		}
		timers += len(g.pending) + count(g.phaseTimer.position != 0)
	}
	for _, c := range x.clients {
		parked -= c.unanswered
	}
	if parked != 0 || timers != len(x.c.timers.heap) {
		x.t.Fatalf("%d replies lost; %d timers run, %d have an owner", -parked, len(x.c.timers.heap), timers)
	}
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// checkRecovery compares the live state with that recovered from a log, and returns how many
// stable groups it compared. A rebalance in progress is not stored.
func (x *chaos) checkRecovery(log []protocol.Record) (stable int) {
	recovered := x.recover(log)
	if !reflect.DeepEqual(recovered.offsets.byGroup, x.c.offsets.byGroup) {
		x.t.Fatalf("recovered offsets %v, live %v", recovered.offsets.byGroup, x.c.offsets.byGroup)
	}
	for id := range recovered.groups {
		if x.c.groups[id] == nil {
			x.t.Fatalf("group %s came back", id)
		}
	}
	for id := range x.c.groups {
		live, back := x.c.classicGroup(id), recovered.classicGroup(id)
		// Compaction may leave no trace of a group that was never stored and has lost its offsets.
		if back == nil && len(x.c.offsets.byGroup[id]) == 0 && live.storedAtMs < 0 {
			continue
		}
		if back == nil {
			x.t.Fatalf("group %s was lost", id)
		}
		if live.state != stateStable && live.state != stateEmpty {
			continue
		}
		if got, want := durableState(back), durableState(live); got != want {
			x.t.Fatalf("recovered:\n%s\nlive:\n%s", got, want)
		}
		stable += count(live.state == stateStable)
	}
	return stable
}

func durableState(g *classicGroup) string {
	text := fmt.Sprintln(g.state, g.generation, g.protocolType, g.protocol, g.storedAtMs, g.subscribed)
	for _, id := range sortedKeys(g.byID) {
		m := g.byID[id]
		text += fmt.Sprintln(m.id, m == g.leader, orEmpty(m.instanceID), m.clientID, m.clientHost,
			m.sessionTimeout, m.rebalanceTimeout, string(m.metadata(g.protocol)), string(m.assignment))
	}
	return text
}

// compact keeps the last record of each key, unless that is a tombstone.
func compact(log []protocol.Record) (kept []protocol.Record) {
	last := map[string]int{}
	for i, record := range log {
		last[string(record.Key)] = i
	}
	for i, record := range log {
		if last[string(record.Key)] == i && record.Value != nil {
			kept = append(kept, record)
		}
	}
	return kept
}

func TestReplayingTheLogGivesTheLiveState(t *testing.T) {
	stable := 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			x := newChaos(t, rand.New(rand.NewPCG(seed, 0)))
			for range 400 {
				x.step()
				x.checkBookkeeping()
				stable += x.checkRecovery(x.log)
				x.checkRecovery(compact(x.log))
			}
			x.wait(time.Hour)
			x.checkBookkeeping()
			if len(x.c.groups)+len(x.c.offsets.byTopic)+len(compact(x.log)) != 0 {
				t.Fatalf("left behind after everyone fell silent: %v, %v", x.c.groups, x.c.offsets.byTopic)
			}
		})
	}
	if stable < 500 {
		t.Fatalf("only %d stable groups were compared", stable)
	}
}

func TestSameSeedGivesTheSameLog(t *testing.T) {
	run := func() []protocol.Record {
		x := newChaos(t, rand.New(rand.NewPCG(1, 0)))
		for range 2000 {
			x.step()
		}
		return x.log
	}
	if !reflect.DeepEqual(run(), run()) {
		t.Fatal("two runs differ")
	}
}

func TestRecordsAreInKafkasFormat(t *testing.T) {
	s := newStory(t)
	s.now = time.UnixMilli(0x0102)
	ann := s.client("ann")
	ann.group = "g"
	ann.join()
	ann.id = ""
	ann.commit("orders", 2, 5)
	var got []string
	for _, record := range s.log {
		got = append(got, fmt.Sprintf("%x %x", record.Key, record.Value))
	}
	want := []string{
		"0002" + "000167 " + "0003" + "0000" + "00000000" + "ffff" + "ffff" + "0000000000000102" + "00000000",
		"0001" + "000167" + "00066f7264657273" + "00000002 " +
			"0004" + "0000000000000005" + "ffffffff" + "01" + "0000000000000102" + "010010" + "01010000000000000000000000000000",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func TestOlderRecordVersionsAreRead(t *testing.T) {
	for version := range int16(5) {
		s := newStory(t)
		group := kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "consumer", Generation: 3, Protocol: new("range"), Leader: new("m"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "m", ClientID: "ann", SessionTimeoutMillis: 1000}},
		}
		offset := kmsg.OffsetCommitValue{Version: version, Offset: 9}
		s.log = []protocol.Record{
			{Key: classicKey(testGroup), Value: group.AppendTo(nil)},
			{Key: offsetKey(testGroup, "orders", 1), Value: offset.AppendTo(nil)},
		}
		s.restart()
		s.showGroup()
		s.showOffsets()
		s.expect("group: Stable [ann]", "offsets: [orders/1=9]")
	}
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	twins := kmsg.GroupMetadataValue{Members: make([]kmsg.GroupMetadataValueMember, 2)}
	for name, test := range map[string]struct {
		key, value []byte
		newer      bool
	}{
		"newer offset":    {offsetKey(testGroup, "orders", 0), (&kmsg.OffsetCommitValue{Version: 5}).AppendTo(nil), true},
		"newer group":     {classicKey(testGroup), (&kmsg.GroupMetadataValue{Version: 5}).AppendTo(nil), true},
		"unknown type":    {[]byte{0, 99, 0, 0}, nil, true},
		"no key":          {nil, []byte{0, 0}, false},
		"cut key":         {classicKey(testGroup)[:5], nil, false},
		"empty value":     {classicKey(testGroup), []byte{}, false},
		"cut value":       {classicKey(testGroup), []byte{0, 3, 0}, false},
		"repeated member": {classicKey(testGroup), twins.AppendTo(nil), false},
	} {
		t.Run(name, func(t *testing.T) {
			s, _, _ := pair(t)
			err := s.c.Replay(protocol.Record{Key: test.key, Value: test.value})
			if err == nil || errors.Is(err, errNewerFormat) != test.newer {
				t.Fatalf("got %v", err)
			}
			s.showGroup()
			s.showOffsets()
			s.expect("group: Stable [ann bob]", "offsets: []")
		})
	}
}

// FuzzReplay checks that whatever Replay accepts leaves a coordinator that works.
func FuzzReplay(f *testing.F) {
	seeds := newStory(f)
	ann := seeds.staticClient("ann", "a")
	seeds.form(ann, seeds.client("bob"))
	ann.commit("orders", 0, 1)
	for _, record := range seeds.log {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		x := newChaos(t, rand.New(rand.NewPCG(uint64(len(value)), 0)))
		record := protocol.Record{Key: key, Value: value}
		if x.c.Replay(record) != nil {
			return
		}
		x.log = append(slices.Clone(seeds.log), record)
		x.restart()
		for range 20 {
			x.step()
			x.checkBookkeeping()
		}
	})
}

func FuzzSubscription(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"orders", "refunds"}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, subscription []byte) {
		topics := map[string]bool{}
		ok := addSubscribedTopics(topics, subscription)
		var reference kmsg.ConsumerMemberMetadata
		if reference.ReadFrom(subscription) != nil || len(reference.Topics) == 0 {
			return
		}
		slices.Sort(reference.Topics)
		if got := sortedKeys(topics); !ok || !slices.Equal(got, slices.Compact(reference.Topics)) {
			t.Fatalf("read %q (%v), kmsg reads %q", got, ok, reference.Topics)
		}
	})
}

func BenchmarkHeartbeat(b *testing.B) {
	for _, groups := range []int{10, 100_000} {
		b.Run(fmt.Sprint(groups, "groups"), func(b *testing.B) {
			s := newStory(b)
			requests := make([]kmsg.HeartbeatRequest, groups)
			for i := range requests {
				c := s.staticClient("ann", "a")
				c.group = fmt.Sprint(i)
				c.join()
				s.wait(0)
				requests[i] = kmsg.HeartbeatRequest{Group: c.group, MemberID: c.id, Generation: c.generation}
			}
			for i := 0; b.Loop(); i++ {
				if resp := s.c.Heartbeat(s.now, &requests[i%groups]); resp.ErrorCode != 0 {
					b.Fatal(verdict(resp.ErrorCode))
				}
			}
		})
	}
}
