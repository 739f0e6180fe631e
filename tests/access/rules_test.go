package access

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

func parallelScene(t *testing.T) *scene {
	t.Parallel()
	return newScene(t, sharedBroker(t))
}

func bits(operations ...acl.Operation) (field int32) {
	for _, operation := range operations {
		field |= 1 << operation
	}
	return field
}

func (s *scene) mayRead(user *conn) bool {
	response := call[kmsg.Response](user, s.fetch())
	if len(codesIn(response)) > 0 {
		wantCodes(s.t, "a refused fetch", response, kerr.TopicAuthorizationFailed)
	}
	return len(codesIn(response)) == 0
}

func TestWhichACLsApply(t *testing.T) {
	t.Parallel()
	type change = func(*acl.Binding)
	same := func(*acl.Binding) {}
	host := func(host string) change { return func(b *acl.Binding) { b.Host = host } }
	for name, c := range map[string]struct {
		change  change
		applies bool
	}{
		"its name":           {same, true},
		"every topic":        {func(b *acl.Binding) { b.Name = "*" }, true},
		"a prefix":           {func(b *acl.Binding) { b.Pattern, b.Name = acl.Prefixed, b.Name[:5] }, true},
		"its name as prefix": {func(b *acl.Binding) { b.Pattern = acl.Prefixed }, true},
		"every user":         {func(b *acl.Binding) { b.Principal = "User:*" }, true},
		"every operation":    {func(b *acl.Binding) { b.Operation = acl.All }, true},
		"its host":           {host("127.0.0.1"), true},
		"its network":        {host("127.0.0.0/8"), true},
		"another host":       {host("127.0.0.2"), false},
		"another network":    {host("127.1.0.0/16"), false},
		"a host's name":      {host("localhost"), false},
		"a literal prefix":   {func(b *acl.Binding) { b.Name = b.Name[:5] }, false},
		"a longer prefix":    {func(b *acl.Binding) { b.Pattern, b.Name = acl.Prefixed, b.Name+"s" }, false},
		"a star as prefix":   {func(b *acl.Binding) { b.Pattern, b.Name = acl.Prefixed, "*" }, false},
		"a group":            {func(b *acl.Binding) { b.Type = acl.GroupType }, false},
		"another type":       {func(b *acl.Binding) { b.Principal = "Group:*" }, false},
		"another operation":  {func(b *acl.Binding) { b.Operation = acl.Describe }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t)
			user := s.userWith()
			b := s.acls(user, acl.Allow, need{acl.Read, topic})[0]
			plain := b
			c.change(&b)
			s.grant(b)
			equal(t, "allowed by it", s.mayRead(user), c.applies)
			b.Permission = acl.Deny
			s.grant(plain, b)
			equal(t, "denied by it", !s.mayRead(user), c.applies)
			s.revoke(b)
			equal(t, "allowed once it is gone", s.mayRead(user), true)
		})
	}
}

func TestAuthorizedOperations(t *testing.T) {
	s := parallelScene(t)
	withOffset(s)
	ask := metadata(s.topic)
	ask.IncludeTopicAuthorizedOperations, ask.IncludeClusterAuthorizedOperations = true, true
	const lastWithTheCluster = 10
	check := func(user *conn, onTopic, onGroup, onCluster int32) {
		t.Helper()
		described := user.send(ask, lastWithTheCluster).(*kmsg.MetadataResponse)
		equal(t, "Metadata, on the topic", described.Topics[0].AuthorizedOperations, onTopic)
		equal(t, "Metadata, on the cluster", described.AuthorizedOperations, onCluster)
		partitions := succeed[*kmsg.DescribeTopicPartitionsResponse](user, s.describePartitions())
		equal(t, "DescribeTopicPartitions", partitions.Topics[0].AuthorizedOperations, onTopic)
		equal(t, "DescribeGroups", succeed[*kmsg.DescribeGroupsResponse](user, s.describeGroup()).Groups[0].AuthorizedOperations, onGroup)
		whole := succeed[*kmsg.DescribeClusterResponse](user, &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true, EndpointType: 1})
		equal(t, "DescribeCluster", whole.ClusterAuthorizedOperations, onCluster)
	}
	configs := bits(acl.DescribeConfigs, acl.AlterConfigs)
	onTopic, onGroup := configs|bits(acl.Read, acl.Write, acl.Create, acl.Delete, acl.Alter, acl.Describe), configs|bits(acl.Read, acl.Delete, acl.Describe)
	onCluster := configs | bits(acl.Create, acl.Alter, acl.Describe, acl.ClusterAction, acl.IdempotentWrite)
	check(s.admin, onTopic, onGroup, onCluster)

	user := s.userWith(need{acl.Write, topic}, need{acl.AlterConfigs, topic}, need{acl.Read, group}, need{acl.Create, cluster})
	check(user, configs|bits(acl.Write, acl.Describe), bits(acl.Read, acl.Describe), 0)

	user = s.userWith(need{acl.All, topic}, need{acl.All, group}, need{acl.All, cluster})
	s.grant(s.acls(user, acl.Deny, need{acl.Read, topic}, need{acl.AlterConfigs, group}, need{acl.Alter, cluster})...)
	check(user, onTopic&^bits(acl.Read), onGroup&^bits(acl.AlterConfigs), onCluster&^bits(acl.Alter))
}

func TestAuthorizedOperationsOnOtherGroups(t *testing.T) {
	t.Parallel()
	consumers, sharers := newScene(t, sharedBroker(t)), newScene(t, sharedBroker(t))
	withConsumer(consumers)
	withSharer(sharers)
	needs, want := []need{{acl.Delete, group}, {acl.Describe, topic}}, bits(acl.Delete, acl.Describe)
	equal(t, "a consumer group", succeed[*kmsg.ConsumerGroupDescribeResponse](consumers.userWith(needs...), consumers.describeConsumers()).Groups[0].AuthorizedOperations, want)
	equal(t, "a share group", succeed[*kmsg.ShareGroupDescribeResponse](sharers.userWith(needs...), sharers.describeSharers()).Groups[0].AuthorizedOperations, want)
}

func TestResourcesWithoutACLsCanBeOpen(t *testing.T) {
	t.Parallel()
	s := newScene(t, ownBroker(t, map[string]string{"allow.everyone.if.no.acl.found": "true"}))
	user, other := s.userWith(), s.userWith()
	equal(t, "with no ACL", s.mayRead(user), true)
	theirs := s.acls(other, acl.Deny, need{acl.Write, topic})[0]
	theirs.Pattern, theirs.Name = acl.Prefixed, s.topic[:len(s.topic)-1]
	s.grant(theirs)
	equal(t, "with an ACL about someone else", s.mayRead(user), false)
	succeed[kmsg.Response](user, createTopics(s.newTopic))
	s.revoke(theirs)
	equal(t, "with no ACL again", s.mayRead(user), true)
}

func TestFilters(t *testing.T) {
	s := parallelScene(t)
	principal := "User:" + s.group
	bind := func(resource acl.Resource, pattern acl.Pattern, host string, operation acl.Operation, permission acl.Permission) acl.Binding {
		return acl.Binding{Resource: resource, Pattern: pattern, Principal: principal, Host: host, Operation: operation, Permission: permission}
	}
	all := []acl.Binding{
		0: bind(acl.Topic("orders"), acl.Literal, "*", acl.Read, acl.Allow),
		1: bind(acl.Topic("orders"), acl.Literal, "127.0.0.9", acl.All, acl.Deny),
		2: bind(acl.Topic("orders"), acl.Prefixed, "*", acl.Write, acl.Allow),
		3: bind(acl.Topic("ord"), acl.Prefixed, "127.0.0.0/8", acl.Read, acl.Allow),
		4: bind(acl.Topic("*"), acl.Literal, "*", acl.Describe, acl.Allow),
		5: bind(acl.Group("orders"), acl.Literal, "*", acl.Read, acl.Allow),
		6: bind(acl.TransactionalID("é\n"), acl.Literal, "*", acl.TwoPhaseCommit, acl.Allow),
		7: bind(acl.Resource{Type: acl.UserType, Name: "bob"}, acl.Literal, "*", acl.CreateTokens, acl.Allow),
	}
	named := func(kind kmsg.ACLResourceType, name string, pattern kmsg.ACLResourcePatternType) func(*filter) {
		return func(f *filter) { f.ResourceType, f.ResourceName, f.ResourcePatternType = kind, &name, pattern }
	}
	const anyType, topics = kmsg.ACLResourceTypeAny, kmsg.ACLResourceTypeTopic
	for name, c := range map[string]struct {
		narrow func(*filter)
		want   []int
	}{
		"all":            {func(*filter) {}, []int{0, 1, 2, 3, 4, 5, 6, 7}},
		"a name":         {named(anyType, "orders", kmsg.ACLResourcePatternTypeAny), []int{0, 1, 2, 5}},
		"literal":        {named(topics, "orders", kmsg.ACLResourcePatternTypeLiteral), []int{0, 1}},
		"prefixed":       {named(topics, "orders", kmsg.ACLResourcePatternTypePrefixed), []int{2}},
		"the wildcard":   {named(topics, "*", kmsg.ACLResourcePatternTypeAny), []int{4}},
		"match":          {named(topics, "orders", kmsg.ACLResourcePatternTypeMatch), []int{0, 1, 2, 3, 4}},
		"match, shorter": {named(topics, "order", kmsg.ACLResourcePatternTypeMatch), []int{3, 4}},
		"an empty name":  {named(anyType, "", kmsg.ACLResourcePatternTypeAny), nil},
		"match, no name": {func(f *filter) { f.ResourceType, f.ResourcePatternType = topics, kmsg.ACLResourcePatternTypeMatch }, []int{0, 1, 2, 3, 4}},
		"any prefix":     {func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed }, []int{2, 3}},
		"a host":         {func(f *filter) { f.Host = new("127.0.0.9") }, []int{1}},
		"an operation":   {func(f *filter) { f.Operation = kmsg.ACLOperationRead }, []int{0, 3, 5}},
		"denials":        {func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny }, []int{1}},
		"a shorter user": {func(f *filter) { f.Principal = new(principal[:len(principal)-1]) }, nil},
	} {
		s.grant(all...)
		s.await("the ACLs", func() bool { return !slices.ContainsFunc(all, func(b acl.Binding) bool { return !s.holds(b) }) })
		f := filter{ResourceType: anyType, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny}
		c.narrow(&f)
		place := func(found kmsg.CreateACLsRequestCreation) int {
			return slices.IndexFunc(all, func(b acl.Binding) bool { return fmt.Sprint(createACLs(b).Creations[0]) == fmt.Sprint(found) })
		}
		var described, deleted []int
		for _, r := range succeed[*kmsg.DescribeACLsResponse](s.admin, describeACLs(f)).Resources {
			for _, a := range r.ACLs {
				described = append(described, place(kmsg.CreateACLsRequestCreation{
					ResourceType: r.ResourceType, ResourceName: r.ResourceName, ResourcePatternType: r.ResourcePatternType,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
				}))
			}
		}
		// The second of two equal filters reports the same ACLs.
		for _, m := range succeed[*kmsg.DeleteACLsResponse](s.admin, &kmsg.DeleteACLsRequest{Filters: []filter{f, f}}).Results[1].MatchingACLs {
			deleted = append(deleted, place(kmsg.CreateACLsRequestCreation{
				ResourceType: m.ResourceType, ResourceName: m.ResourceName, ResourcePatternType: m.ResourcePatternType,
				Principal: m.Principal, Host: m.Host, Operation: m.Operation, PermissionType: m.PermissionType,
			}))
		}
		equal(t, name+": described", slices.Sorted(slices.Values(described)), c.want)
		equal(t, name+": deleted", slices.Sorted(slices.Values(deleted)), c.want)
		for i, b := range all {
			s.await(name, func() bool { return s.holds(b) != slices.Contains(c.want, i) })
		}
	}
}

func TestAnInvalidACLIsRefusedAlone(t *testing.T) {
	s := parallelScene(t)
	for name, spoil := range map[string]func(*acl.Binding){
		"no name":         func(b *acl.Binding) { b.Name = "" },
		"another cluster": func(b *acl.Binding) { b.Type = acl.ClusterType },
		"a bare user":     func(b *acl.Binding) { b.Principal = "alice" },
		"no host":         func(b *acl.Binding) { b.Host = "" },
		"a wrong range":   func(b *acl.Binding) { b.Host = "127.0.0.0/33" },
	} {
		good := s.acls(&conn{user: name}, acl.Allow, need{acl.Read, topic})[0]
		bad := good
		spoil(&bad)
		results := call[*kmsg.CreateACLsResponse](s.admin, createACLs(bad, good)).Results
		wantCodes(t, name, results[0], kerr.InvalidRequest)
		wantCodes(t, "beside "+name, results[1])
		s.await("the valid ACL", func() bool { return s.holds(good) })
		equal(t, name+" is stored", s.holds(bad), false)
	}
}

func TestUnknownKindsAreRefused(t *testing.T) {
	s := parallelScene(t)
	unknown := s.strangersACL()
	unknown.Operation = 0
	for _, request := range []kmsg.Request{createACLs(unknown), describeACLs(exactly(unknown)), &kmsg.DeleteACLsRequest{Filters: []filter{exactly(unknown)}}} {
		response, err := dial(t, s.broker.Addr).try(request, 3)
		if onKafka {
			equal(t, "the connection", err, io.EOF)
			continue
		}
		must(t, err)
		wantCodes(t, kmsg.NameForKey(request.Key()), response, kerr.InvalidRequest)
	}
}
