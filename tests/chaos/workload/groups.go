package workload

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const sessionTimeout = 3 * time.Second

// A group consumes the plain topic.
type group struct {
	name                   string
	classic, readCommitted bool
}

var groups = []group{{name: "classic", classic: true}, {name: "kip848", readCommitted: true}}

// A member is one stay of a stock consumer in its group. It commits by requests of its own, to know each one's fate.
type member struct {
	*caller
	group    group
	consumer *kgo.Client
	// stale is a commit that was accepted, and is sent again once its generation has passed.
	stale *kmsg.OffsetCommitRequest
	// synced is the last generation that gave it an assignment. One that it has only joined is not stored, so a failover may undo it.
	synced atomic.Int32

	positionsMu sync.Mutex
	// positions has the partitions that it has read from since it was given them, and uncommitted those with a commit due.
	positions, uncommitted map[history.Partition]int64
}

// attend keeps a member in the group. A restless one leaves every few seconds, which makes the group rebalance.
func (g group) attend(a *actor, restless bool) {
	c := a.newCaller()
	defer c.client.Close()
	for a.crew.rest(backoff) {
		ctx, cancel := context.WithCancel(a.crew.ctx)
		m := &member{caller: c, group: g, positions: map[history.Partition]int64{}, uncommitted: map[history.Partition]int64{}}
		m.consumer = a.newClient(ctx, m.options()...)
		leaveAt := a.now() + 2*time.Second + time.Duration(a.random.Int64N(int64(2*time.Second)))
		for (!restless || a.now() < leaveAt || a.finishing()) && a.crew.rest(pollInterval) {
			m.step()
		}
		giveUp := time.AfterFunc(attemptTimeout, cancel)
		m.consumer.CloseAllowingRebalance()
		giveUp.Stop()
		cancel()
	}
}

func (m *member) options() []kgo.Opt {
	forget := func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
		m.positionsMu.Lock()
		defer m.positionsMu.Unlock()
		for _, index := range changed[plain.Name] {
			delete(m.positions, plainPartitions[index])
			delete(m.uncommitted, plainPartitions[index])
		}
	}
	assigned := func(ctx context.Context, client *kgo.Client, added map[string][]int32) {
		_, generation := client.GroupMetadata()
		m.synced.Store(generation)
		forget(ctx, client, added)
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(m.group.name), kgo.ConsumeTopics(plain.Name), kgo.FetchIsolationLevel(isolationLevel(m.group.readCommitted)),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsAssigned(assigned), kgo.OnPartitionsRevoked(forget), kgo.OnPartitionsLost(forget),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(sessionTimeout / 10),
	}
	if !m.group.classic {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

func (m *member) step() {
	defer m.consumer.AllowRebalance()
	// The timeout lets a commit that failed be made again while no records come.
	ctx, cancel := context.WithTimeout(m.crew.stopping, 3*pollInterval)
	defer cancel()
	polls := m.pollsIn(m.consumer.PollFetches(ctx), m.group.readCommitted)
	m.positionsMu.Lock()
	defer m.positionsMu.Unlock()
	for _, poll := range polls {
		if position, reading := m.positions[poll.Partition]; reading {
			poll.From = position
		}
		poll.Group, m.positions[poll.Partition], m.uncommitted[poll.Partition] = m.group.name, poll.Next, poll.Next
		m.notePoll(poll)
	}
	id, generation := m.consumer.GroupMetadata()
	if len(m.uncommitted) == 0 || id == "" || generation <= 0 {
		return
	}
	// KIP-848 lets an earlier epoch commit for a partition that the member has kept.
	if m.group.classic && m.stale != nil && m.stale.Generation < m.synced.Load() {
		m.commit(m.stale, true)
		m.stale = nil
	}
	request := m.commitRequest(id, generation, m.uncommitted)
	if m.commit(request, false) {
		m.stale = request
		clear(m.uncommitted)
	}
}

func (m *member) commitRequest(id string, generation int32, offsets map[history.Partition]int64) *kmsg.OffsetCommitRequest {
	topic := kmsg.OffsetCommitRequestTopic{Topic: plain.Name, TopicID: m.topicIDs[plain.Name]}
	for p, offset := range offsets {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p.Index, Offset: offset, LeaderEpoch: -1})
	}
	return &kmsg.OffsetCommitRequest{Group: m.group.name, MemberID: id, Generation: generation, Topics: []kmsg.OffsetCommitRequestTopic{topic}}
}

// commit makes one attempt, and reports whether all of it was accepted.
func (m *member) commit(request *kmsg.OffsetCommitRequest, zombie bool) bool {
	began, codes := m.now(), map[int32]int16{}
	_, err := once(m.caller, toGroup(m.group.name), request, func(response *kmsg.OffsetCommitResponse) (code int16) {
		for _, answer := range response.Topics[0].Partitions {
			if codes[answer.Partition] = answer.ErrorCode; answer.ErrorCode != 0 {
				code = answer.ErrorCode
			}
		}
		return code
	})
	for _, asked := range request.Topics[0].Partitions {
		r := resultOf(err)
		if code, answered := codes[asked.Partition]; answered {
			r = resultOf(kerr.ErrorForCode(code))
		}
		m.noteCommit(history.Commit{
			Group: m.group.name, Partition: plainPartitions[asked.Partition], Offset: asked.Offset, Zombie: zombie, Span: history.Span{Began: began},
		}, r)
	}
	return err == nil
}

func (a *actor) noteCommit(commit history.Commit, r result) {
	commit.Ended, commit.Outcome = a.now(), r.outcome()
	a.locked(func() { a.history.Commits = append(a.history.Commits, commit) })
}

// groupNames lists all that have offsets: the consumer groups, and the transactors' own.
func groupNames() (names []string) {
	for _, g := range groups {
		names = append(names, g.name)
	}
	for _, t := range transactors {
		names = append(names, t.name)
	}
	return names
}

func (a *actor) watchOffsets() {
	c := a.newCaller()
	defer c.client.Close()
	names := groupNames()
	for turn := 0; a.crew.rest(pollInterval / 2); turn++ {
		_ = c.lookUp(names[turn%len(names)]) // The next turn asks again.
	}
}

// lookUp notes a group's stable offsets.
func (c *caller) lookUp(group string) error {
	topic := kmsg.OffsetFetchRequestGroupTopic{Topic: plain.Name, TopicID: c.topicIDs[plain.Name]}
	for _, p := range plainPartitions {
		topic.Partitions = append(topic.Partitions, p.Index)
	}
	request := &kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{
		{Group: group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{topic}},
	}}
	span := history.Span{Began: c.now()}
	response, err := once(c, toGroup(group), request, func(response *kmsg.OffsetFetchResponse) int16 { return response.Groups[0].ErrorCode })
	if span.Ended = c.now(); err != nil {
		return err
	}
	c.locked(func() {
		for _, answer := range response.Groups[0].Topics[0].Partitions {
			if answer.ErrorCode != 0 {
				err = kerr.ErrorForCode(answer.ErrorCode)
				continue
			}
			p := plainPartitions[answer.Partition]
			c.history.Lookups = append(c.history.Lookups, history.Lookup{Span: span, Group: group, Partition: p, Offset: answer.Offset})
			c.reach(group, p, answer.Offset)
		}
	})
	return err
}
