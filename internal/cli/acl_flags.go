package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

// maxACLCombinations is what a broker takes in one request.
const maxACLCombinations = 10_000

var (
	aclPatterns    = map[string]acl.Pattern{"any": acl.AnyPattern, "match": acl.Match, "literal": acl.Literal, "prefixed": acl.Prefixed}
	aclPermissions = map[string]acl.Permission{"any": acl.AnyPermission, "allow": acl.Allow, "deny": acl.Deny}

	producerNeeds = map[acl.ResourceType][]acl.Operation{acl.TopicType: {acl.Write, acl.Describe, acl.Create}, acl.TransactionalIDType: {acl.Write, acl.Describe}}
	consumerNeeds = map[acl.ResourceType][]acl.Operation{acl.TopicType: {acl.Read, acl.Describe}, acl.GroupType: {acl.Read}}
)

// aclChoice holds the flags that make ACLs, or select them.
type aclChoice struct {
	principals, hosts, operations    []string
	topics, groups, transactionalIDs []string
	cluster, producer, consumer      bool
	pattern, permission              string
}

// addACLFlags takes the first pattern and the first permission as the defaults.
func addACLFlags(cmd *cobra.Command, patterns, permissions []string) *aclChoice {
	a, flags := &aclChoice{pattern: patterns[0], permission: permissions[0]}, cmd.Flags()
	flags.StringArrayVar(&a.principals, "principal", nil, "a user's `NAME`, TYPE:NAME, or '*' for every user; repeatable")
	flags.StringArrayVar(&a.hosts, "host", nil, "a client's IP `ADDRESS`, a range such as 10.0.0.0/8, or '*'; repeatable")
	flags.StringArrayVar(&a.topics, "topic", nil, "a topic's `NAME`, or '*'; repeatable")
	flags.StringArrayVar(&a.groups, "group", nil, "a group's `NAME`, or '*'; repeatable")
	flags.StringArrayVar(&a.transactionalIDs, "transactional-id", nil, "a transactional `ID`, or '*'; repeatable")
	flags.BoolVar(&a.cluster, "cluster", false, "the cluster as a resource")
	flags.StringArrayVar(&a.operations, "operation", nil, "`NAME,...` of all, read, write, create, delete, alter, describe, describe-configs, alter-configs, cluster-action, idempotent-write")
	flags.Var(oneOf(&a.pattern, patterns...), "pattern", "how names are matched")
	flags.Var(oneOf(&a.permission, permissions...), "permission", "whether the ACLs allow or deny")
	return a
}

func (a *aclChoice) resources() (all []acl.Resource) {
	for _, name := range a.topics {
		all = append(all, acl.Topic(name))
	}
	for _, name := range a.groups {
		all = append(all, acl.Group(name))
	}
	for _, name := range a.transactionalIDs {
		all = append(all, acl.TransactionalID(name))
	}
	if a.cluster {
		all = append(all, acl.Cluster())
	}
	return all
}

// parse checks the flags, completes the principals and returns the operations.
func (a *aclChoice) parse() (operations []acl.Operation, _ error) {
	for flag, values := range map[string][]string{
		"principal": a.principals, "host": a.hosts, "topic": a.topics, "group": a.groups, "transactional-id": a.transactionalIDs,
	} {
		if slices.Contains(values, "") { // An unset shell variable must not widen a deletion.
			return nil, usageErrorf("--%s is empty", flag)
		}
	}
	for i, principal := range a.principals {
		if !strings.Contains(principal, ":") {
			a.principals[i] = "User:" + principal
		}
	}
	for _, list := range a.operations {
		for word := range strings.SplitSeq(list, ",") {
			operation, known := acl.ParseOperation(strings.TrimSpace(word))
			if !known {
				return nil, usageErrorf("--operation %q is not an operation, such as read, write or describe", word)
			}
			operations = append(operations, operation)
		}
	}
	if max(len(a.principals), 1)*max(len(a.hosts), 1)*max(len(a.resources()), 1)*max(len(operations), 1) > maxACLCombinations {
		return nil, usageErrorf("the flags make more than %d combinations; split them over several commands", maxACLCombinations)
	}
	return operations, nil
}

func orJust[T any](values []T, fallback T) []T {
	if len(values) == 0 {
		return []T{fallback}
	}
	return values
}

// combine returns each of bindings for every principal and host. unnamed stands for a flag that was left out.
func (a *aclChoice) combine(bindings []acl.Binding, unnamed string) (all []acl.Binding) {
	for _, b := range bindings {
		b.Permission = aclPermissions[a.permission]
		if b.Pattern = aclPatterns[a.pattern]; b.Type == acl.ClusterType && b.Pattern == acl.Prefixed {
			b.Pattern = acl.Literal
		}
		for _, b.Principal = range orJust(a.principals, unnamed) {
			for _, b.Host = range orJust(a.hosts, unnamed) {
				all = append(all, b)
			}
		}
	}
	return all
}

func (a *aclChoice) filters() (filters []kmsg.DeleteACLsRequestFilter, _ error) {
	operations, err := a.parse()
	if err != nil {
		return nil, err
	}
	var partial []acl.Binding
	for _, resource := range orJust(a.resources(), acl.Resource{Type: acl.AnyType}) {
		for _, operation := range orJust(operations, acl.AnyOperation) {
			partial = append(partial, acl.Binding{Resource: resource, Operation: operation})
		}
	}
	orAny := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	for _, b := range a.combine(partial, "") {
		filters = append(filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceType(b.Type), ResourceName: orAny(b.Name), ResourcePatternType: kmsg.ACLResourcePatternType(b.Pattern),
			Principal: orAny(b.Principal), Host: orAny(b.Host), Operation: kmsg.ACLOperation(b.Operation), PermissionType: kmsg.ACLPermissionType(b.Permission),
		})
	}
	return filters, nil
}

func (a *aclChoice) bindings() ([]acl.Binding, error) {
	operations, err := a.parse()
	switch {
	case err != nil:
		return nil, err
	case len(a.principals) == 0:
		return nil, usageErrorf("missing --principal")
	case len(a.resources()) == 0:
		return nil, usageErrorf("missing a resource; give --topic, --group, --transactional-id or --cluster")
	case (a.producer || a.consumer) && a.permission == "deny":
		return nil, usageErrorf("--producer and --consumer only allow; to deny, give --operation")
	case (a.producer || a.consumer) && len(a.topics) == 0:
		return nil, usageErrorf("--producer and --consumer need --topic")
	}
	var partial []acl.Binding
	for _, resource := range a.resources() {
		wanted, err := a.operationsOn(resource.Type, operations)
		if err != nil {
			return nil, err
		}
		for _, operation := range wanted {
			partial = append(partial, acl.Binding{Resource: resource, Operation: operation})
		}
	}
	bindings := a.combine(partial, acl.Wildcard)
	for _, b := range bindings {
		if err := checkNewACL(b); err != nil {
			return nil, err
		}
	}
	return bindings, nil
}

func (a *aclChoice) operationsOn(kind acl.ResourceType, named []acl.Operation) ([]acl.Operation, error) {
	for _, operation := range named {
		if operation != acl.All && !kind.Operations().Has(operation) {
			return nil, usageErrorf("--operation %s does not apply to --%s", operation, kind)
		}
	}
	if a.producer {
		named = slices.Concat(named, producerNeeds[kind])
	}
	if a.consumer {
		named = slices.Concat(named, consumerNeeds[kind])
	}
	if len(named) == 0 {
		return nil, usageErrorf("nothing is allowed or denied on --%s; give --operation", kind)
	}
	return named, nil
}

// checkNewACL also refuses what a broker would store, but never match as the user means it to.
func checkNewACL(b acl.Binding) error {
	switch {
	case b.Name == acl.Wildcard && b.Pattern == acl.Prefixed:
		return usageErrorf("--%s '*' means all only without --pattern prefixed", b.Type)
	case b.Type == acl.TopicType && b.Name != acl.Wildcard && strings.ContainsAny(b.Name, "*, "):
		return usageErrorf("no topic can be named %q; repeat --topic for several, or give the start of their names with --pattern prefixed", b.Name)
	case !acl.CanMatchHost(b.Host):
		return usageErrorf("--host %q is not an IP address, a range such as 10.0.0.0/8, or '*'; names are not looked up", b.Host)
	case strings.HasPrefix(strings.ToLower(b.Principal), "user:") && !strings.HasPrefix(b.Principal, "User:"):
		return usageErrorf("--principal %q matches nobody: its type is spelt User", b.Principal)
	}
	if err := b.Validate(); err != nil {
		return usageError{err}
	}
	return nil
}
