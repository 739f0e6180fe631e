package acl

import (
	"net/netip"
	"slices"
)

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
		if visit(p.ACLs.counts, "", resource, func(int) { matched = true }); !matched {
			return everyOperation
		}
	}
	var found verdict
	for _, principal := range [...]string{client.Principal, EveryUser} {
		visit(p.ACLs.rules, principal, resource, func(rules []rule) { found.add(rules, client.Host) })
	}
	return found.allowed &^ found.denied
}

// PermitsSome reports whether a client may do an operation to at least one resource of a type.
func (p Policy) PermitsSome(client Client, operation Operation, kind ResourceType) bool {
	// No ACL has the empty name, and no prefix matches it: only wildcards decide.
	if p.Permitted(client, Resource{Type: kind}).Has(operation) {
		return true
	}
	for _, principal := range [...]string{client.Principal, EveryUser} {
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

type verdict struct{ allowed, denied Operations }

func (v *verdict) add(rules []rule, host string) {
	var address netip.Addr
	if slices.ContainsFunc(rules, func(r rule) bool { return r.Host != Wildcard }) {
		address, _ = netip.ParseAddr(host)
		address = address.WithZone("").Unmap()
	}
	for i := range rules {
		switch r := &rules[i]; {
		case r.Host != Wildcard && !r.addresses.Contains(address):
		case r.Permission == Deny:
			v.denied |= r.covered()
		default:
			v.allowed |= r.covered()
		}
	}
}
