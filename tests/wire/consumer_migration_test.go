package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// subscribe makes a classic member a cooperative consumer of a topic.
func (m *member) subscribe(topic string, owned ...int32) *member {
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{topic}}
	if len(owned) > 0 {
		subscription.OwnedPartitions = []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: topic, Partitions: owned}}
	}
	m.request.ProtocolType, m.request.Protocols = "consumer", protocols(string(subscription.AppendTo(nil)), "cooperative-sticky")
	return m
}

// leadAlone makes a stable classic group of one consumer.
func (m *member) leadAlone(t *testing.T, topic string, userData []byte, indexes ...int32) {
	t.Helper()
	m.subscribe(topic).join(t)
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: indexes}}, UserData: userData}
	request := m.syncRequest(5, m)
	request.GroupAssignment[0].MemberAssignment = assignment.AppendTo(nil)
	mustSucceed(t, "sync", call[*kmsg.SyncGroupResponse](t, m.coordinator, request).ErrorCode)
}

// syncIndexes returns the member's partitions of its one topic.
func (m *member) syncIndexes(t *testing.T) []int32 {
	t.Helper()
	response := m.sync(t)
	mustSucceed(t, "sync", response.ErrorCode)
	var assignment kmsg.ConsumerMemberAssignment
	must(t, assignment.ReadFrom(response.MemberAssignment))
	if len(assignment.Topics) == 0 {
		return nil
	}
	return slices.Sorted(slices.Values(only(t, assignment.Topics).Partitions))
}

func TestAGroupChangesProtocolWhileItRuns(t *testing.T) {
	t.Parallel()
	g, partitions := newLastingGroup(t), newTopic(t, 4)
	topic := partitions[0].topic
	old, young := g.newMember(""), g.newSubscriber(topic)
	old.leadAlone(t, topic, nil, 0, 1, 2, 3)

	equal(t, "the newcomer's partitions", young.follow(t), 0)
	equal(t, "its epoch", young.request.MemberEpoch, old.generation+1)
	equal(t, "the group", g.kind(t), "consumer Reconciling")
	types := map[string]int8{}
	for _, m := range g.describeConsumers(t).Members {
		types[m.MemberID] = m.MemberType
	}
	equal(t, "member types", types, map[string]int8{old.id(): 0, young.request.MemberID: 1})
	wantCode(t, "the old member's heartbeat", old.heartbeat(t), kerr.RebalanceInProgress)
	wantCode(t, "its commit", old.commitAt(t, 8, partitions[0], 1), nil)

	joined := old.subscribe(topic, 0, 1, 2, 3).join(t)
	equal(t, "its join while it owns all", show([]any{joined.Generation, joined.LeaderID, *joined.Protocol, len(joined.Members)}), "[1  cooperative-sticky 0]")
	kept := old.syncIndexes(t)
	equal(t, "what it keeps", len(kept), 2)
	equal(t, "the newcomer's partitions meanwhile", young.follow(t), 0)
	equal(t, "its generation once it has revoked", old.subscribe(topic, kept...).join(t).Generation, 2)
	equal(t, "its partitions", old.syncIndexes(t), kept)
	wantCode(t, "its heartbeat then", old.heartbeat(t), nil)
	wantCode(t, "a heartbeat of another generation", old.inGeneration(1).heartbeat(t), kerr.IllegalGeneration)
	wantCode(t, "a commit of a later generation", old.inGeneration(3).commit(t, partitions[kept[0]], 1), kerr.IllegalGeneration)
	converge(t, []int{2}, young)

	stranger := g.newMember("").subscribe(topic)
	stranger.request.Protocols[0].Name = "roundrobin"
	wantCode(t, "a join with no protocol in common", stranger.tryJoin(t).ErrorCode, kerr.InconsistentGroupProtocol)
	wantCode(t, "a join by other than a consumer", g.newMember("").tryJoin(t).ErrorCode, kerr.InconsistentGroupProtocol)

	mustSucceed(t, "leave", young.tryAt(t, -1).ErrorCode)
	equal(t, "the group without the newcomer", g.kind(t), "classic PreparingRebalance")
	wantCode(t, "the old member's heartbeat", old.heartbeat(t), kerr.RebalanceInProgress)
	joined = old.join(t)
	equal(t, "its last join", show([]any{joined.Generation, joined.LeaderID, len(joined.Members)}), show([]any{3, old.id(), 1}))
	equal(t, "its offset", g.committed(t, partitions[0]).Offset, 1)
}

func TestAStaticMemberChangesProtocolAndKeepsItsPartitions(t *testing.T) {
	t.Parallel()
	g, p := newLastingGroup(t), newTopic(t, 2)[0]
	g.newStaticMember("ann").leadAlone(t, p.topic, nil, 0, 1)
	young := g.newStaticSubscriber("ann", p.topic)
	equal(t, "partitions at the first heartbeat", young.follow(t), 2)
	equal(t, "members", len(g.describeConsumers(t).Members), 1)

	mustSucceed(t, "going away", young.tryAt(t, -2).ErrorCode)
	old := g.newStaticMember("ann").subscribe(p.topic)
	old.join(t)
	equal(t, "the group", g.kind(t), "classic Stable")
	equal(t, "partitions", old.syncIndexes(t), []int32{0, 1})
}

func TestGroupsThatCannotChangeProtocol(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	eachCase(t, map[string]func(*testing.T, *member){
		"not consumers":    func(t *testing.T, m *member) { stabilize(t, m) },
		"assignor's data":  func(t *testing.T, m *member) { m.leadAlone(t, p.topic, []byte("mine"), 0) },
		"unreadable bytes": func(t *testing.T, m *member) { stabilize(t, m.subscribe(p.topic)) },
	}, func(t *testing.T, form func(*testing.T, *member)) {
		m := newLastingGroup(t).newMember("")
		form(t, m)
		refusal := m.newSubscriber(p.topic).tryAt(t, 0)
		wantCode(t, "joining", refusal.ErrorCode, kerr.GroupIDNotFound)
		wantMessage(t, refusal.ErrorMessage)
		wantCode(t, "the classic member's heartbeat", m.heartbeat(t), nil)
	})
}

func TestAnEmptyGroupTakesTheProtocolOfItsNextMember(t *testing.T) {
	t.Parallel()
	g, p := newGroup(t), newPartition(t)
	g.commit(t, p, 5)
	s := g.newSubscriber(p.topic)
	converge(t, []int{1}, s)
	mustSucceed(t, "leave", s.tryAt(t, -1).ErrorCode)
	stabilize(t, g.newMember("ann"))
	equal(t, "the group", g.kind(t), "classic Stable")
	equal(t, "its offset", g.committed(t, p).Offset, 5)
}

func TestClientsMigrateAndReturn(t *testing.T) {
	t.Parallel()
	o := newOwnership(t, 6)
	o.startConsumer("eager", kgo.Balancers(kgo.RangeBalancer()))
	o.await(map[string]int{"eager": 6})
	young := o.startConsumer("young", kgo.ServerSideBalancer())
	o.await(map[string]int{"eager": 3, "young": 3})
	o.startConsumer("late", kgo.Balancers(kgo.RangeBalancer()))
	o.await(map[string]int{"eager": 2, "young": 2, "late": 2})
	young.Close()
	o.await(map[string]int{"eager": 3, "late": 3})
	equal(t, "the group", groupNamed(t, o.group).kind(t), "classic Stable")
}

// The tests below run on the broker of TestBrokerSettings.

func testMigrationOff(t *testing.T) {
	p := newPartition(t)
	classic, s := newLastingGroup(t).newMember(""), newGroup(t).newSubscriber(p.topic)
	classic.leadAlone(t, p.topic, nil, 0)
	s.beat(t)
	wantCode(t, "joining a classic group", classic.newSubscriber(p.topic).tryAt(t, 0).ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, "joining a consumer group", s.newMember("").subscribe(p.topic).tryJoin(t).ErrorCode, kerr.InconsistentGroupProtocol)
}

func testConsumerGroupSizeAndAssignors(t *testing.T) {
	s := newGroup(t).newSubscriber("orders")
	s.beat(t)
	equal(t, "the default assignor", s.describeConsumers(t).AssignorName, "range")
	wantCode(t, "an assignor that is not offered", s.try(t, func(r *consumerHeartbeat) { r.ServerAssignor = new("uniform") }).ErrorCode, kerr.UnsupportedAssignor)
	wantCode(t, "a second member", s.newSubscriber("orders").tryAt(t, 0).ErrorCode, kerr.GroupMaxSizeReached)
	wantCode(t, "the first joining again", s.tryAt(t, 0).ErrorCode, nil)
}
