package access

import (
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

// A scene is the resources of one case, which no other case touches.
type scene struct {
	t      *testing.T
	broker *guarded
	admin  *conn
	// topic exists, with one partition that holds one record. Nothing else does at first.
	topic, newTopic, group, transactionalID string
	topicID                                 [16]byte

	// What a row's preparation may set.
	memberID      string
	producerID    int64
	producerEpoch int16
}

func newScene(t *testing.T, broker *guarded) *scene {
	t.Helper()
	name := rand.Text()[:12]
	s := &scene{
		t: t, broker: broker, admin: dial(t, broker.Addr), memberID: rand.Text()[:22],
		topic: name + "-topic", newTopic: name + "-new", group: name + "-group", transactionalID: name + "-txn",
	}
	s.topicID = succeed[*kmsg.CreateTopicsResponse](s.admin, createTopics(s.topic)).Topics[0].TopicID
	succeed[kmsg.Response](s.admin, s.produce())
	return s
}

// A need is an operation on one of a scene's resources.
type need struct {
	operation acl.Operation
	on        func(*scene) acl.Resource
}

func topic(s *scene) acl.Resource           { return acl.Topic(s.topic) }
func newTopic(s *scene) acl.Resource        { return acl.Topic(s.newTopic) }
func group(s *scene) acl.Resource           { return acl.Group(s.group) }
func transactionalID(s *scene) acl.Resource { return acl.TransactionalID(s.transactionalID) }
func cluster(*scene) acl.Resource           { return acl.Cluster() }

// acls returns an ACL for each need.
func (s *scene) acls(user *conn, permission acl.Permission, needs ...need) (bindings []acl.Binding) {
	for _, n := range needs {
		bindings = append(bindings, acl.Binding{
			Resource: n.on(s), Pattern: acl.Literal, Principal: user.principal(), Host: acl.Wildcard, Operation: n.operation, Permission: permission,
		})
	}
	return bindings
}

// userWith logs in a new user who is allowed these.
func (s *scene) userWith(needs ...need) *conn {
	s.t.Helper()
	user := s.broker.logIn(s.t)
	s.grant(s.acls(user, acl.Allow, needs...)...)
	return user
}

func createACLs(bindings ...acl.Binding) *kmsg.CreateACLsRequest {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, b := range bindings {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceType(b.Type), ResourceName: b.Name, ResourcePatternType: kmsg.ACLResourcePatternType(b.Pattern),
			Principal: b.Principal, Host: b.Host, Operation: kmsg.ACLOperation(b.Operation), PermissionType: kmsg.ACLPermissionType(b.Permission),
		})
	}
	return request
}

type filter = kmsg.DeleteACLsRequestFilter

func exactly(b acl.Binding) filter {
	c := createACLs(b).Creations[0]
	return filter{
		ResourceType: c.ResourceType, ResourceName: &c.ResourceName, ResourcePatternType: c.ResourcePatternType,
		Principal: &c.Principal, Host: &c.Host, Operation: c.Operation, PermissionType: c.PermissionType,
	}
}

func describeACLs(f filter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func (s *scene) holds(b acl.Binding) bool {
	return len(succeed[*kmsg.DescribeACLsResponse](s.admin, describeACLs(exactly(b))).Resources) > 0
}

func (s *scene) grant(bindings ...acl.Binding) {
	s.t.Helper()
	if len(bindings) > 0 {
		succeed[kmsg.Response](s.admin, createACLs(bindings...))
		s.await("the ACLs", func() bool { return s.holds(bindings[len(bindings)-1]) })
	}
}

func (s *scene) revoke(b acl.Binding) {
	s.t.Helper()
	succeed[kmsg.Response](s.admin, &kmsg.DeleteACLsRequest{Filters: []filter{exactly(b)}})
	s.await("the removal of an ACL", func() bool { return !s.holds(b) })
}

// await waits only on Kafka. Here, a change is in force when it is acknowledged.
func (s *scene) await(what string, done func() bool) {
	s.t.Helper()
	eventually(s.t, func() error {
		if done() {
			return nil
		}
		if !onKafka {
			s.t.Fatalf("%s did not take effect", what)
		}
		return errors.New("gave up waiting for " + what)
	})
}

func createTopics(name string) *kmsg.CreateTopicsRequest {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}
	return request
}

func metadata(names ...string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func (s *scene) partitionsOf(name string) int {
	return len(call[*kmsg.MetadataResponse](s.admin, metadata(name)).Topics[0].Partitions)
}

func (s *scene) produce() *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{{
		Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchtest.New(20, time.Now().UnixMilli())}},
	}}}
}

func (s *scene) fetch() *kmsg.FetchRequest {
	request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	request.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return request
}

const latest, earliest = -1, -2

func (s *scene) listOffsets(timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (s *scene) offsetAt(timestamp int64) int64 {
	return succeed[*kmsg.ListOffsetsResponse](s.admin, s.listOffsets(timestamp)).Topics[0].Partitions[0].Offset
}

func findCoordinator(keyType int8, key string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: keyType, CoordinatorKey: key, CoordinatorKeys: []string{key}}
}

func (s *scene) commit() *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = s.group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}},
	}}
	return request
}

func (s *scene) fetchOffsets() *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Group: s.group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
		Groups: []kmsg.OffsetFetchRequestGroup{{
			Group: s.group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: s.topic, TopicID: s.topicID, Partitions: []int32{0}}},
		}},
	}
}

func (s *scene) hasCommitted() bool {
	return succeed[*kmsg.OffsetFetchResponse](s.admin, s.fetchOffsets()).Groups[0].Topics[0].Partitions[0].Offset == 1
}

func withCoordinator(s *scene) { succeed[kmsg.Response](s.admin, findCoordinator(0, s.group)) }

func withOffset(s *scene) {
	withCoordinator(s)
	succeed[kmsg.Response](s.admin, s.commit())
}

func denialOf(resource acl.Resource) *kerr.Error {
	return map[acl.ResourceType]*kerr.Error{
		acl.TopicType: kerr.TopicAuthorizationFailed, acl.GroupType: kerr.GroupAuthorizationFailed,
		acl.ClusterType: kerr.ClusterAuthorizationFailed, acl.TransactionalIDType: kerr.TransactionalIDAuthorizationFailed,
	}[resource.Type]
}

func (s *scene) describe(n need) string { return fmt.Sprint(n.operation, " on ", n.on(s)) }
