package acl

import "strings"

// Filter selects ACLs. A nil text, or a kind's Any value, selects all.
type Filter struct {
	Type            ResourceType
	Name            *string
	Pattern         Pattern
	Principal, Host *string
	Operation       Operation
	Permission      Permission
}

// Known reports whether Kafka defines every kind in the filter.
func (f Filter) Known() bool {
	return f.Type.known() && f.Pattern.known() && f.Operation.known() && f.Permission.known()
}

// selects compares principals, hosts and operations as they are written: it expands no wildcard in them.
func (f Filter) selects(b Binding) bool {
	return (f.Type == AnyType || f.Type == b.Type) &&
		(f.Operation == AnyOperation || f.Operation == b.Operation) &&
		(f.Permission == AnyPermission || f.Permission == b.Permission) &&
		(f.Principal == nil || *f.Principal == b.Principal) &&
		(f.Host == nil || *f.Host == b.Host) &&
		f.selectsName(b)
}

func (f Filter) selectsName(b Binding) bool {
	switch {
	case f.Pattern != Match:
		return (f.Pattern == AnyPattern || f.Pattern == b.Pattern) && (f.Name == nil || *f.Name == b.Name)
	case f.Name == nil:
		return true
	case b.Pattern == Prefixed:
		return strings.HasPrefix(*f.Name, b.Name)
	}
	return b.Name == *f.Name || b.Name == Wildcard
}
