package group

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

func newConsumerStory(t testing.TB, assignmentInterval time.Duration, adjust ...func(*ConsumerConfig)) *story {
	return newStory(t, func(c *Config) {
		c.Consumer = ConsumerConfig{
			MaxSize: math.MaxInt32, Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
			Timing: func(string) ConsumerTiming {
				return ConsumerTiming{SessionTimeout: sessionTimeout, HeartbeatInterval: time.Second, AssignmentInterval: assignmentInterval}
			},
		}
		for _, change := range adjust {
			change(&c.Consumer)
		}
	})
}

// expectReplies is expect without the records, which the random run checks by replaying them.
func (s *story) expectReplies(want ...string) {
	s.t.Helper()
	s.transcript = slices.DeleteFunc(s.transcript, func(line func() string) bool { return strings.HasPrefix(line(), "log: ") })
	s.expect(want...)
}

func (s *story) showKind() {
	groupType, state, _ := s.c.groups[testGroup].summary()
	s.say("group: %s %s", groupType, state)
}

func (s *story) growTopic(name string, partitions int32) {
	topic := s.topics[name]
	s.deleteTopic(name)
	s.topics[name] = Topic{Name: name, ID: topic.ID, Partitions: partitions}
	s.announceTopics()
}

func (s *story) name(partitions partitionSet) []string {
	var names []string
	for _, p := range partitions {
		topic, _ := s.topics.ByID(p.topicID)
		names = append(names, fmt.Sprintf("%s/%d", topic.Name, p.index))
	}
	return names
}

// subscriber is a member of the consumer protocol as a client library would run it. It starts on
// new partitions at once, and gives partitions up when it is made to revoke.
type subscriber struct {
	s    *story
	name string

	id          string
	instanceID  *string
	topics      []string
	pattern     string
	assignor    *string
	mayDescribe func(string) bool

	epoch           int32
	assigned, owned partitionSet
}

func (s *story) subscriber(name string) *subscriber {
	return &subscriber{s: s, name: name, id: name, topics: []string{"orders"}}
}

func (c *subscriber) request() *kmsg.ConsumerGroupHeartbeatRequest {
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: testGroup, MemberID: c.id, MemberEpoch: c.epoch, InstanceID: c.instanceID, ServerAssignor: c.assignor,
		RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()), SubscribedTopicRegex: new(c.pattern),
		SubscribedTopicNames: append([]string{}, c.topics...), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for topicID, indexes := range c.owned.byTopic() {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topicID, Partitions: indexes})
	}
	return req
}

// deliver sends a heartbeat whose reply the client never sees.
func (c *subscriber) deliver(req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	defer c.s.collect()
	if err := CheckConsumerHeartbeat(req, c.s.config.Consumer.Assignors); err != nil {
		return nil, err
	}
	return c.s.c.ConsumerHeartbeat(c.s.now, Client{ID: c.name, Host: "/127.0.0.1", MayDescribe: c.mayDescribe}, req)
}

func (c *subscriber) send(req *kmsg.ConsumerGroupHeartbeatRequest) {
	resp, err := c.deliver(req)
	if err != nil {
		c.epoch, c.assigned, c.owned = 0, nil, nil
		c.s.say("%s: %s", c.name, verdict(protocol.ErrorCode(err)))
		return
	}
	if c.epoch = resp.MemberEpoch; resp.Assignment != nil {
		c.assigned = statedAssignment(resp)
		c.owned = newPartitionSet(slices.Concat(c.owned, c.assigned))
	}
	if c.epoch < 0 {
		c.epoch, c.assigned, c.owned = 0, nil, nil
		c.s.say("%s: left", c.name)
		return
	}
	c.s.say("%s: epoch %d %v", c.name, c.epoch, c.s.name(c.assigned))
}

func statedAssignment(resp *kmsg.ConsumerGroupHeartbeatResponse) (assigned partitionSet) {
	for _, topic := range resp.Assignment.Topics {
		assigned = appendPartitions(assigned, topic.TopicID, topic.Partitions)
	}
	return assigned
}

func (c *subscriber) heartbeat() { c.send(c.request()) }

func (c *subscriber) revoke() { c.owned = c.assigned }

func (c *subscriber) leaveWith(epoch int32) {
	c.epoch = epoch
	c.heartbeat()
}

// settle lets well-behaved members reach their targets, off the record.
func (s *story) settle(members ...*subscriber) {
	s.t.Helper()
	for range 3 {
		for _, c := range members {
			c.heartbeat()
			c.revoke()
		}
	}
	if state := s.c.consumerGroup(testGroup).state(); state != "Stable" {
		s.t.Fatalf("the group is %s", state)
	}
	s.skip()
}

func (c *subscriber) commitAt(epoch int32, topic string, partition int32) {
	committer := client{s: c.s, name: c.name, group: testGroup, id: c.id, generation: epoch}
	req := committer.commitRequest(topic, partition, 1)
	req.Version = memberEpochCommitVersion
	committer.sendCommit(req)
}
