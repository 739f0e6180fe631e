package acl

import "net/netip"

// Client is who asks.
type Client struct {
	Principal string
	// Host is the client's IP address.
	Host string
}

// Policy decides what clients may do. Super users are its caller's business.
type Policy struct {
	ACLs *Set
	// OpenWithoutACLs lets everyone do everything to a resource that no ACL matches.
	OpenWithoutACLs bool
}

// Permitted returns the operations that some ACL allows a client on a resource, and none denies.
func (p Policy) Permitted(client Client, resource Resource) Operations {
	if p.OpenWithoutACLs {
		matched := false
		if visit(p.ACLs.counts, holder{}, resource, func(int) { matched = true }); !matched {
			return everyOperation
		}
	}
	address, _ := netip.ParseAddr(client.Host)
	address = address.WithZone("").Unmap()
	var allowed, denied Operations
	weigh := func(rules []rule) {
		for i := range rules {
			switch r := &rules[i]; {
			case r.Host != Wildcard && !r.addresses.Contains(address):
			case r.Permission == Deny:
				denied |= r.covered()
			default:
				allowed |= r.covered()
			}
		}
	}
	for _, principal := range [...]string{client.Principal, everyUser} {
		visit(p.ACLs.rules, holder{principal: principal}, resource, weigh)
		visit(p.ACLs.rules, holder{principal, address}, resource, weigh)
	}
	return allowed &^ denied
}

// PermitsSome reports whether a client may do an operation to at least one resource of a type.
func (p Policy) PermitsSome(client Client, operation Operation, kind ResourceType) bool {
	// No ACL has the empty name, and no prefix matches it: only wildcards decide.
	if p.Permitted(client, Resource{Type: kind}).Has(operation) {
		return true
	}
	for _, principal := range [...]string{client.Principal, everyUser} {
		filter := Filter{Type: kind, Pattern: AnyPattern, Principal: &principal, Operation: AnyOperation, Permission: Allow}
		for b := range p.ACLs.Select(filter) {
			example := b.Resource
			if b.Pattern == Prefixed {
				example.Name += "\xff" // It is not UTF-8, so no literal ACL denies it.
			}
			if b.covered().Has(operation) && p.Permitted(client, example).Has(operation) {
				return true
			}
		}
	}
	return false
}
