package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumerJoinsStaysAndLeaves(t *testing.T) {
	eachVersion(t, kmsg.ConsumerGroupHeartbeat, func(t *testing.T, version int16) {
		p := newTopic(t, 3)[0]
		s := newLastingGroup(t).newSubscriber(p.topic)
		s.request.Version, s.request.MemberID = version, since(version, 1, "mine", "")
		joined := s.beat(t)
		equal(t, "epoch and interval", []int32{joined.MemberEpoch, joined.HeartbeatIntervalMillis}, []int32{2, 100})
		equal(t, "length of the member id", len(*joined.MemberID), since(version, 1, len("mine"), 22))
		converge(t, []int{3}, s)
		equal(t, "partitions", s.indexes(p), []int32{0, 1, 2})

		quiet := s.try(t, func(r *consumerHeartbeat) { r.RebalanceTimeoutMillis, r.SubscribedTopicNames, r.Topics = -1, nil, nil })
		equal(t, "the answer when nothing changed", *quiet, kmsg.ConsumerGroupHeartbeatResponse{
			Version: version, MemberID: joined.MemberID, MemberEpoch: s.request.MemberEpoch, HeartbeatIntervalMillis: 100,
		})
		equal(t, "the answer to leaving", *s.tryAt(t, -1), kmsg.ConsumerGroupHeartbeatResponse{Version: version, MemberID: joined.MemberID, MemberEpoch: -1})
		equal(t, "the group", s.kind(t), "consumer Empty")
		left := s.describeConsumers(t)
		equal(t, "epochs", []int32{left.Epoch, left.AssignmentEpoch}, []int32{s.request.MemberEpoch + 1, s.request.MemberEpoch + 1})
		wantCode(t, "leaving again", s.tryAt(t, -1).ErrorCode, kerr.UnknownMemberID)
	})
}

func TestConsumerHeartbeatRefusals(t *testing.T) {
	t.Parallel()
	type refusal struct {
		edit func(*consumerHeartbeat)
		want *kerr.Error
	}
	g := newGroup(t)
	eachCase(t, map[string]refusal{
		"no member id":         {func(r *consumerHeartbeat) { r.MemberID = "" }, kerr.InvalidRequest},
		"no member id at v0":   {func(r *consumerHeartbeat) { r.Version, r.MemberID, r.MemberEpoch = 0, "", 1 }, kerr.InvalidRequest},
		"blank group id":       {func(r *consumerHeartbeat) { r.Group = " " }, kerr.InvalidRequest},
		"empty instance id":    {func(r *consumerHeartbeat) { r.InstanceID = new("") }, kerr.InvalidRequest},
		"empty rack":           {func(r *consumerHeartbeat) { r.RackID = new("") }, kerr.InvalidRequest},
		"no rebalance timeout": {func(r *consumerHeartbeat) { r.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		"no partition list":    {func(r *consumerHeartbeat) { r.Topics = nil }, kerr.InvalidRequest},
		"owning already":       {func(r *consumerHeartbeat) { r.Topics = make([]kmsg.ConsumerGroupHeartbeatRequestTopic, 1) }, kerr.InvalidRequest},
		"no subscription":      {func(r *consumerHeartbeat) { r.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		"away but not static":  {func(r *consumerHeartbeat) { r.MemberEpoch = -2 }, kerr.InvalidRequest},
		"epoch -3":             {func(r *consumerHeartbeat) { r.MemberEpoch = -3 }, kerr.InvalidRequest},
		"unknown assignor":     {func(r *consumerHeartbeat) { r.ServerAssignor = new("sticky") }, kerr.UnsupportedAssignor},
		"open bracket":         {func(r *consumerHeartbeat) { r.SubscribedTopicRegex = new("[") }, kerr.InvalidRegularExpression},
		"lookahead":            {func(r *consumerHeartbeat) { r.SubscribedTopicRegex = new("(?!a).*") }, kerr.InvalidRegularExpression},
		"no such group":        {func(r *consumerHeartbeat) { r.MemberEpoch = 1 }, kerr.GroupIDNotFound},
		"leaving no group":     {func(r *consumerHeartbeat) { r.MemberEpoch = -1 }, kerr.GroupIDNotFound},
	}, func(t *testing.T, c refusal) {
		response := g.newSubscriber("orders").try(t, c.edit)
		wantCode(t, "heartbeat", response.ErrorCode, c.want)
		wantMessage(t, response.ErrorMessage)
		equal(t, "member id", response.MemberID, nil)
		wantCode(t, "describing the group", g.describeConsumers(t).ErrorCode, kerr.GroupIDNotFound)
	})
}

func TestAPartitionMovesOnlyOnceItIsGivenUp(t *testing.T) {
	t.Parallel()
	g, p := newGroup(t), newTopic(t, 4)[0]
	ann, bob := g.newSubscriber(p.topic), g.newSubscriber(p.topic)
	converge(t, []int{4}, ann)
	before := ann.request.MemberEpoch

	equal(t, "the newcomer's partitions", bob.follow(t), 0)
	equal(t, "its epoch", bob.request.MemberEpoch, before+1)
	for range 2 {
		equal(t, "the owner's epoch while it revokes", ann.beat(t).MemberEpoch, before)
		equal(t, "what it keeps", len(ann.indexes(p)), 2)
		equal(t, "the newcomer's partitions meanwhile", bob.follow(t), 0)
	}
	equal(t, "the group", g.kind(t), "consumer Reconciling")

	ann.request.Topics = ann.assigned
	equal(t, "the owner's epoch once it has", ann.beat(t).MemberEpoch, before+1)
	equal(t, "the newcomer's partitions then", bob.follow(t), 2)
	equal(t, "all partitions", slices.Sorted(slices.Values(append(ann.indexes(p), bob.indexes(p)...))), []int32{0, 1, 2, 3})
	equal(t, "the group", g.kind(t), "consumer Stable")

	all := []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: p.topicID, Partitions: []int32{0, 1, 2, 3}}}
	wantCode(t, "the epoch before, owning too much",
		ann.try(t, func(r *consumerHeartbeat) { r.MemberEpoch, r.Topics = before, all }).ErrorCode, kerr.FencedMemberEpoch)
	equal(t, "the epoch before, after a lost reply", ann.tryAt(t, before).MemberEpoch, before+1)
	wantCode(t, "an older epoch", ann.tryAt(t, before-1).ErrorCode, kerr.FencedMemberEpoch)
	wantCode(t, "a later epoch", ann.tryAt(t, before+2).ErrorCode, kerr.FencedMemberEpoch)
	wantCode(t, "a stranger", ann.try(t, func(r *consumerHeartbeat) { r.MemberID = "stranger" }).ErrorCode, kerr.UnknownMemberID)

	kept := ann.indexes(p)
	ann.request.MemberEpoch, ann.request.Topics = 0, all[:0]
	equal(t, "the epoch on joining again", ann.beat(t).MemberEpoch, before+1)
	equal(t, "the partitions on joining again", ann.indexes(p), kept)
}

func TestAConsumerThatDoesNotRevokeIsRemoved(t *testing.T) {
	t.Parallel()
	g, p := newGroup(t), newTopic(t, 2)[0]
	ann, bob := g.newSubscriber(p.topic), g.newSubscriber(p.topic)
	ann.request.RebalanceTimeoutMillis = 300
	converge(t, []int{2}, ann)
	bob.follow(t)
	eventually(t, "the stubborn member's heartbeat", kerr.UnknownMemberID.Message, func() string {
		return codeName(ann.tryAt(t, ann.request.MemberEpoch).ErrorCode)
	})
	converge(t, []int{2}, bob)
}

func TestAGroupsOwnTimingApplies(t *testing.T) {
	t.Parallel()
	ann, bob, _ := newSubscribers(t)
	configure := func(changes ...change) { mustSucceed(t, "alter", groupResource(ann.name).alter(t, changes...)) }
	awaitInterval := func(ms int32) {
		eventually(t, "the heartbeat interval", ms, func() int32 { return ann.beat(t).HeartbeatIntervalMillis })
	}
	configure(set("consumer.heartbeat.interval.ms=70"), set("consumer.session.timeout.ms=500"))
	late := ann.newSubscriber("none")
	eventually(t, "a newcomer's interval", int32(70), func() int32 {
		late.request.MemberEpoch = 0
		return late.beat(t).HeartbeatIntervalMillis
	})
	eventually(t, "members once the silent one's session has ended", 2, func() int { return len(ann.describeConsumers(t).Members) })

	configure(set("consumer.heartbeat.interval.ms=80"), set("consumer.session.timeout.ms=60000"), set("consumer.assignment.interval.ms=15000"))
	eventually(t, "the config", "80", func() string { return groupResource(ann.name).value(t, "consumer.heartbeat.interval.ms") })
	awaitInterval(80)
	mustSucceed(t, "leave", bob.tryAt(t, -1).ErrorCode)
	ann.follow(t)
	ann.newSubscriber("none").beat(t)
	equal(t, "the group within the assignment interval", ann.kind(t), "consumer Assigning")
}

func TestAssignmentsFollowTopicsAndSubscriptions(t *testing.T) {
	t.Parallel()
	ann, bob, partitions := newSubscribers(t)
	other := newTopic(t, 6)[0]
	mustSucceed(t, "grow", grow(t, 3, false, growth(partitions[0].topic, 6)).ErrorCode)
	converge(t, []int{3, 3}, ann, bob)

	bob.request.SubscribedTopicNames = []string{partitions[0].topic, other.topic}
	converge(t, []int{6, 6}, ann, bob)
	equal(t, "the partitions that only one wants", len(bob.indexes(other)), 6)

	mustSucceed(t, "delete", only(t, deleteTopics(t, 5, other.topic)).ErrorCode)
	converge(t, []int{3, 3}, ann, bob)
	bob.request.SubscribedTopicNames = []string{}
	converge(t, []int{6, 0}, ann, bob)
}

func TestRangeAssignorKeepsPartitionsOfOneNumberTogether(t *testing.T) {
	t.Parallel()
	g, left, right := newGroup(t), newTopic(t, 3)[0], newTopic(t, 3)[0]
	ann, bob := g.newSubscriber(left.topic, right.topic), g.newSubscriber(left.topic, right.topic)
	ann.request.MemberID, bob.request.MemberID = "ann", "bob"
	converge(t, []int{3, 3}, ann, bob)
	equal(t, "the default assignor", g.describeConsumers(t).AssignorName, "uniform")

	bob.request.ServerAssignor = new("range")
	converge(t, []int{4, 2}, ann, bob)
	equal(t, "the assignor that one asked for", g.describeConsumers(t).AssignorName, "range")
	equal(t, "ranges", [][]int32{ann.indexes(left), ann.indexes(right), bob.indexes(left), bob.indexes(right)}, [][]int32{{0, 1}, {0, 1}, {2}, {2}})
}

func TestARegularExpressionMatchesWholeNames(t *testing.T) {
	t.Parallel()
	whole, part := newTopic(t, 2)[0], newTopic(t, 1)[0]
	s := newLastingGroup(t).newSubscriber()
	s.request.SubscribedTopicRegex = new(whole.topic[:len(whole.topic)-1] + `\w|` + part.topic[1:])
	converge(t, []int{2}, s)
	equal(t, "the expression", only(t, s.describeConsumers(t).Members).SubscribedTopicRegex, s.request.SubscribedTopicRegex)
	wantCode(t, "deleting an offset of a matched topic", s.deleteOffset(t, whole), kerr.GroupSubscribedToTopic)

	s.request.SubscribedTopicNames = []string{part.topic}
	converge(t, []int{3}, s)
	s.request.SubscribedTopicRegex = new("")
	converge(t, []int{1}, s)
}

func TestAStaticConsumerKeepsItsPlace(t *testing.T) {
	t.Parallel()
	g, p := newGroup(t), newTopic(t, 4)[0]
	ann, bob, successor := g.newSubscriber(p.topic), g.newStaticSubscriber("bob", p.topic), g.newStaticSubscriber("bob", p.topic)
	converge(t, []int{2, 2}, ann, bob)
	epoch := bob.request.MemberEpoch

	wantCode(t, "a second process", successor.tryAt(t, 0).ErrorCode, kerr.UnreleasedInstanceID)
	rejoin := bob.try(t, func(r *consumerHeartbeat) { r.MemberEpoch, r.Topics = 0, r.Topics[:0] })
	wantCode(t, "the same process joining again", rejoin.ErrorCode, staticRejoin.choose(t, nil, kerr.UnreleasedInstanceID))
	wantCode(t, "an unknown instance", bob.try(t, func(r *consumerHeartbeat) { r.InstanceID = new("cat") }).ErrorCode, kerr.UnknownMemberID)

	equal(t, "the epoch on going away", bob.tryAt(t, -2).MemberEpoch, -2)
	wantCode(t, "a heartbeat while away", bob.tryAt(t, epoch).ErrorCode, kerr.FencedMemberEpoch)
	equal(t, "the other's partitions meanwhile", ann.follow(t), 2)
	equal(t, "the successor's epoch", successor.beat(t).MemberEpoch, epoch)
	equal(t, "its partitions", successor.indexes(p), bob.indexes(p))
	equal(t, "the group", g.kind(t), "consumer Stable")
	wantCode(t, "the old process", bob.tryAt(t, epoch).ErrorCode, kerr.FencedInstanceID)

	removal := g.newStaticMember("bob")
	mustSucceed(t, "removal by an admin tool", removal.leave(t, 5))
	wantCode(t, "removing it again", removal.leave(t, 5), kerr.UnknownMemberID)
	converge(t, []int{4}, ann)
}

func TestClientsRebalanceOnTheServer(t *testing.T) {
	t.Parallel()
	o := newOwnership(t, 6)
	first := o.startConsumer("first", kgo.ServerSideBalancer())
	o.await(map[string]int{"first": 6})
	equal(t, "the group's error", groupNamed(t, o.group).describeConsumers(t).ErrorCode, 0)
	o.startConsumer("second", kgo.ServerSideBalancer())
	_, revoked := o.await(map[string]int{"first": 3, "second": 3})
	equal(t, "partitions given up", revoked, map[string]int{"first": 3})
	first.Close()
	o.await(map[string]int{"second": 6})
}
