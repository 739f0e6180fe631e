package acl

import (
	"slices"
	"strconv"
	"strings"
)

// ResourceType is a kind of resource. It, Pattern, Operation and Permission have Kafka's numbers.
type ResourceType int8

// The resource types. AnyType is for filters.
const (
	AnyType ResourceType = iota + 1
	TopicType
	GroupType
	ClusterType
	TransactionalIDType
	DelegationTokenType
	UserType
)

// Pattern says how an ACL's resource name is matched.
type Pattern int8

// The patterns. AnyPattern and Match are for filters.
const (
	AnyPattern Pattern = iota + 1
	// Match selects every ACL that applies to the named resource.
	Match
	Literal
	Prefixed
)

// Operation is what a request does to a resource.
type Operation int8

// The operations. AnyOperation is for filters, and All for ACLs.
const (
	AnyOperation Operation = iota + 1
	All
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
	CreateTokens
	DescribeTokens
	TwoPhaseCommit
)

// Permission says whether an ACL allows or denies.
type Permission int8

// The permissions. AnyPermission is for filters.
const (
	AnyPermission Permission = iota + 1
	Deny
	Allow
)

// The names of each kind's values, from 1 up.
var (
	typeNames       = []string{"any", "topic", "group", "cluster", "transactional-id", "delegation-token", "user"}
	patternNames    = []string{"any", "match", "literal", "prefixed"}
	permissionNames = []string{"any", "deny", "allow"}
	operationNames  = strings.Fields(`any all read write create delete alter describe cluster-action
		describe-configs alter-configs idempotent-write create-tokens describe-tokens two-phase-commit`)
)

func (t ResourceType) String() string { return name(typeNames, t) }
func (p Pattern) String() string      { return name(patternNames, p) }
func (o Operation) String() string    { return name(operationNames, o) }
func (p Permission) String() string   { return name(permissionNames, p) }

// known reports whether Kafka defines the value.
func (t ResourceType) known() bool { return known(typeNames, t) }

// known reports whether Kafka defines the value.
func (p Pattern) known() bool { return known(patternNames, p) }

// known reports whether Kafka defines the value.
func (o Operation) known() bool { return known(operationNames, o) }

// known reports whether Kafka defines the value.
func (p Permission) known() bool { return known(permissionNames, p) }

func known[Kind ~int8](names []string, value Kind) bool {
	return value >= 1 && int(value) <= len(names)
}

func name[Kind ~int8](names []string, value Kind) string {
	if known(names, value) {
		return names[value-1]
	}
	return strconv.Itoa(int(value))
}

// ParseOperation reads an operation's name in any case, with or without hyphens or underscores.
func ParseOperation(text string) (Operation, bool) {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	at := slices.IndexFunc(operationNames, func(name string) bool { return strings.EqualFold(bare(name), bare(text)) })
	return Operation(at + 1), at >= 0
}

// Operations is a set of operations, laid out as the protocol's fields of authorized operations.
type Operations int32

const everyOperation Operations = 1<<(TwoPhaseCommit+1) - 1<<Read

// Has reports whether the set holds an operation.
func (set Operations) Has(operation Operation) bool { return set&(1<<operation) != 0 }

// Operations returns those that make sense on a type of resource.
func (t ResourceType) Operations() Operations {
	const configs = 1<<DescribeConfigs | 1<<AlterConfigs
	switch t {
	case TopicType:
		return 1<<Read | 1<<Write | 1<<Create | 1<<Delete | 1<<Alter | 1<<Describe | configs
	case GroupType:
		return 1<<Read | 1<<Delete | 1<<Describe | configs
	case ClusterType:
		return 1<<Create | 1<<Alter | 1<<Describe | 1<<ClusterAction | 1<<IdempotentWrite | configs
	case TransactionalIDType:
		return 1<<Write | 1<<Describe | 1<<TwoPhaseCommit
	case DelegationTokenType:
		return 1 << Describe
	case UserType:
		return 1<<CreateTokens | 1<<DescribeTokens
	default:
		return 0
	}
}

// covered returns the operations that a binding decides. Only one that allows implies others.
func (b Binding) covered() Operations {
	set := Operations(1) << b.Operation
	switch {
	case b.Operation == All:
		return everyOperation
	case b.Permission == Deny:
		return set
	case set&(1<<Read|1<<Write|1<<Delete|1<<Alter) != 0:
		return set | 1<<Describe
	case b.Operation == AlterConfigs:
		return set | 1<<DescribeConfigs
	}
	return set
}
