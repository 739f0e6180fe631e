package group

import (
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const (
	day              = 24 * time.Hour
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
	testGroup        = "readers"
)

func testConfig() Config {
	return Config{
		MinSessionTimeout:      6 * time.Second,
		MaxSessionTimeout:      30 * day,
		MaxSize:                math.MaxInt32,
		OffsetMetadataMaxSize:  4096,
		OffsetsRetention:       7 * day,
		RetentionCheckInterval: 10 * time.Minute,
	}
}

type topicSet map[string]Topic

func (s topicSet) ByName(name string) (Topic, bool) {
	topic, found := s[name]
	return topic, found
}

func (s topicSet) ByID(id [16]byte) (Topic, bool) {
	for _, topic := range s {
		if topic.ID == id {
			return topic, true
		}
	}
	return Topic{}, false
}

func (s topicSet) All() iter.Seq[Topic] {
	return slices.Values(slices.SortedFunc(maps.Values(s), func(a, b Topic) int { return strings.Compare(a.Name, b.Name) }))
}

// story drives a coordinator as its caller must, and keeps a transcript of replies and records.
type story struct {
	t      testing.TB
	c      *Coordinator
	config Config
	random *rand.ChaCha8
	now    time.Time
	topics topicSet
	lastID byte
	log    []protocol.Record

	names map[string]string // member id to client name
	// Lines are worded late, as a reply may name a member that has not had its own yet.
	transcript []func() string
}

func newStory(t testing.TB, adjust ...func(*Config)) *story {
	s := &story{
		t:      t,
		config: testConfig(),
		random: rand.NewChaCha8([32]byte{}),
		now:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		topics: topicSet{},
		names:  map[string]string{},
	}
	for _, change := range adjust {
		change(&s.config)
	}
	s.createTopic("orders")
	s.createTopic("refunds")
	s.restart()
	return s
}

func (s *story) recover(log []protocol.Record) *Coordinator {
	s.t.Helper()
	c := New(s.config, s.random, slog.New(slog.DiscardHandler))
	for _, record := range log {
		if err := c.Replay(record); err != nil {
			s.t.Fatal(err)
		}
	}
	return c
}

func (s *story) restart() {
	s.c = s.recover(s.log)
	s.c.Start(s.now, s.topics)
	s.collect()
}

// createTopic and deleteTopic go unnoticed until announceTopics or restart.
func (s *story) createTopic(name string) {
	s.lastID++
	s.topics = maps.Clone(s.topics)
	s.topics[name] = Topic{Name: name, ID: [16]byte{1, s.lastID}, Partitions: 3}
}

func (s *story) deleteTopic(name string) {
	s.topics = maps.Clone(s.topics)
	delete(s.topics, name)
}

func (s *story) announceTopics() {
	s.c.SetTopics(s.now, s.topics)
	s.collect()
}

func (s *story) wait(d time.Duration) {
	end := s.now.Add(d)
	for !s.c.Deadline().After(end) {
		s.now = s.c.Deadline()
		s.c.Tick(s.now)
		s.collect()
	}
	s.now = end
}

func (s *story) collect() {
	records, err := s.c.TakeRecords()
	if err != nil {
		s.t.Fatal(err)
	}
	s.log = append(s.log, records...)
	for _, record := range records {
		s.transcript = append(s.transcript, func() string { return "log: " + s.describeRecord(record) })
	}
}

func (s *story) say(format string, args ...any) {
	s.transcript = append(s.transcript, func() string { return fmt.Sprintf(format, args...) })
	s.collect()
}

// expect checks all that has happened since it was last called.
func (s *story) expect(want ...string) {
	s.t.Helper()
	var got []string
	for _, line := range s.transcript {
		got = append(got, line())
	}
	s.skip()
	if !slices.Equal(got, want) {
		s.t.Fatalf("got:\n  %s\nwant:\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func (s *story) skip() { s.transcript = nil }

func (s *story) describeRecord(record protocol.Record) string {
	if record.Key[1] == offsetKeyType {
		var key kmsg.OffsetCommitKey
		value, _ := decode[kmsg.OffsetCommitValue](record, &key, offsetVersion)
		if value == nil {
			return fmt.Sprintf("%s/%d deleted", key.Topic, key.Partition)
		}
		return fmt.Sprintf("%s/%d at %d", key.Topic, key.Partition, value.Offset)
	}
	value, _ := decode[kmsg.GroupMetadataValue](record, new(kmsg.GroupMetadataKey), classicVersion)
	if value == nil {
		return "group deleted"
	}
	var members []string
	for _, m := range value.Members {
		members = append(members, s.names[m.MemberID]+"="+string(m.Assignment))
	}
	return fmt.Sprintf("generation %d %v", value.Generation, members)
}

func verdict(errorCode int16) string {
	if errorCode == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(errorCode).Message
}

// client is a group member as a client library would run it.
type client struct {
	s    *story
	name string

	group        string
	version      int16 // of JoinGroup
	instanceID   *string
	protocolType string
	protocols    []string
	topics       []string
	owned        string // stands for the part of a subscription that cooperative members change
	session      time.Duration

	id         string
	generation int32
	unanswered int
}

func (s *story) client(name string) *client {
	return &client{
		s: s, name: name, group: testGroup, version: 9, protocolType: "consumer",
		protocols: []string{"range"}, topics: []string{"orders"}, session: sessionTimeout, generation: -1,
	}
}

func (s *story) staticClient(name, instanceID string) *client {
	c := s.client(name)
	c.instanceID = &instanceID
	return c
}

// form brings the clients into a stable first generation, which the first of them leads.
func (s *story) form(clients ...*client) {
	s.t.Helper()
	var assignments []string
	for _, c := range clients {
		c.enter()
	}
	s.wait(2 * s.config.InitialRebalanceDelay)
	for i, c := range clients {
		assignments = append(assignments, fmt.Sprintf("%s=p%d", c.name, i))
	}
	for _, c := range clients {
		c.sync(assignments...)
	}
	if described := s.c.Describe(0, testGroup); described.State != "Stable" || len(described.Members) != len(clients) {
		s.t.Fatalf("the group did not form: %+v", described)
	}
	s.skip()
}

// enter joins, first fetching a member id if one is required.
func (c *client) enter() {
	if c.id == "" && c.instanceID == nil && c.version >= memberIDRequiredVersion {
		before := len(c.s.transcript)
		if c.join(); c.id == "" {
			return
		}
		c.s.transcript = c.s.transcript[:before]
	}
	c.join()
}

func (c *client) joinRequest() *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: c.version, Group: c.group, MemberID: c.id, InstanceID: c.instanceID, ProtocolType: c.protocolType,
		SessionTimeoutMillis: int32(c.session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}
	subscription := kmsg.ConsumerMemberMetadata{Topics: c.topics, UserData: []byte(c.owned)}
	for _, name := range c.protocols {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	return req
}

func (c *client) join() { c.send(c.joinRequest()) }

func (c *client) send(req *kmsg.JoinGroupRequest) {
	c.unanswered++
	c.s.c.Join(c.s.now, Client{ID: c.name, Host: "/127.0.0.1"}, req, func(resp *kmsg.JoinGroupResponse) {
		c.unanswered--
		switch resp.ErrorCode {
		case 0, kerr.MemberIDRequired.Code:
			c.id, c.generation = resp.MemberID, resp.Generation
			c.s.names[c.id] = c.name
		case kerr.UnknownMemberID.Code:
			c.id = ""
		}
		c.s.transcript = append(c.s.transcript, func() string { return c.name + " join: " + c.s.describeJoin(resp) })
	})
	c.s.collect()
}

func (s *story) describeJoin(resp *kmsg.JoinGroupResponse) string {
	if resp.ErrorCode != 0 {
		return verdict(resp.ErrorCode)
	}
	line := fmt.Sprintf("generation %d, %s, led by %s", resp.Generation, *resp.Protocol, s.names[resp.LeaderID])
	var members []string
	for _, m := range resp.Members {
		members = append(members, s.names[m.MemberID])
	}
	if members != nil {
		line += fmt.Sprintf(", members %v", members)
	}
	if resp.SkipAssignment {
		line += ", skip assignment"
	}
	return line
}

// sync takes assignments of the form "name=partitions".
func (c *client) sync(assignments ...string) {
	req := &kmsg.SyncGroupRequest{Group: c.group, Generation: c.generation, MemberID: c.id, InstanceID: c.instanceID}
	for _, assignment := range assignments {
		name, partitions, _ := strings.Cut(assignment, "=")
		for _, id := range sortedKeys(c.s.names) {
			if c.s.names[id] == name {
				req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: []byte(partitions)})
			}
		}
	}
	c.sendSync(req)
}

func (c *client) sendSync(req *kmsg.SyncGroupRequest) {
	c.unanswered++
	c.s.c.Sync(c.s.now, req, func(resp *kmsg.SyncGroupResponse) {
		c.unanswered--
		if resp.ErrorCode != 0 {
			c.s.say("%s sync: %s", c.name, verdict(resp.ErrorCode))
		} else {
			c.s.say("%s sync: [%s]", c.name, resp.MemberAssignment)
		}
	})
	c.s.collect()
}

func (c *client) heartbeat() {
	resp := c.s.c.Heartbeat(c.s.now, &kmsg.HeartbeatRequest{Group: c.group, Generation: c.generation, MemberID: c.id, InstanceID: c.instanceID})
	c.s.say("%s heartbeat: %s", c.name, verdict(resp.ErrorCode))
}

// keepAlive lets time pass while the clients send heartbeats, which stay out of the transcript.
func (s *story) keepAlive(d time.Duration, clients ...*client) {
	for ; d > 0; d -= time.Second {
		for _, c := range clients {
			c.heartbeat()
			s.transcript = s.transcript[:len(s.transcript)-1]
		}
		s.wait(time.Second)
	}
}

func (c *client) leave() {
	resp := c.s.c.Leave(c.s.now, &kmsg.LeaveGroupRequest{Group: c.group, MemberID: c.id})
	c.s.say("%s leave: %s", c.name, verdict(resp.ErrorCode))
}

func (c *client) commitRequest(topic string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: 8, Group: c.group, Generation: c.generation, MemberID: c.id, InstanceID: c.instanceID, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic:      topic,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

func (c *client) commit(topic string, partition int32, offset int64) {
	c.sendCommit(c.commitRequest(topic, partition, offset))
}

func (c *client) sendCommit(req *kmsg.OffsetCommitRequest) {
	var verdicts []string
	for _, topic := range c.s.c.CommitOffsets(c.s.now, req).Topics {
		for _, p := range topic.Partitions {
			verdicts = append(verdicts, verdict(p.ErrorCode))
		}
	}
	c.s.say("%s commit: %s", c.name, strings.Join(slices.Compact(verdicts), ", "))
}

func (s *story) deleteOffset(groupID, topic string, partition int32) {
	resp := s.c.DeleteOffsets(s.now, &kmsg.OffsetDeleteRequest{Group: groupID, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}},
	}})
	if resp.ErrorCode != 0 {
		s.say("delete offset: group %s", verdict(resp.ErrorCode))
		return
	}
	s.say("delete offset: %s", verdict(resp.Topics[0].Partitions[0].ErrorCode))
}

func (s *story) deleteGroup(groupID string) {
	s.say("delete group: %s", verdict(s.c.Delete(s.now, groupID).ErrorCode))
}

func (s *story) showOffsets() {
	var offsets []string
	for _, topic := range s.c.FetchOffsets(8, kmsg.OffsetFetchRequestGroup{Group: testGroup, MemberEpoch: -1}).Topics {
		for _, p := range topic.Partitions {
			offsets = append(offsets, fmt.Sprintf("%s/%d=%d", topic.Topic, p.Partition, p.Offset))
		}
	}
	s.say("offsets: %v", offsets)
}

func (s *story) showGroup() {
	described := s.c.Describe(0, testGroup)
	var members []string
	for _, m := range described.Members {
		members = append(members, m.ClientID)
	}
	s.say("group: %s %v", described.State, members)
}
