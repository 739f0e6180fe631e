// Package acl is Kafka's access control lists: what one is, which ones a
// filter selects, and what a set of them lets a client do.
//
// It is not offered to other programs.
package acl

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"
)

const (
	// Wildcard, as a literal resource name or as a host, matches all.
	Wildcard = "*"
	// everyUser is the principal that matches all.
	everyUser = "User:*"
	// maxTextBytes bounds an ACL's resource name, its principal and its host.
	maxTextBytes = 4096
)

// Resource is something that a request acts on.
type Resource struct {
	Type ResourceType `json:"type"`
	Name string       `json:"name"`
}

// Topic is the resource of a topic's name.
func Topic(name string) Resource { return Resource{TopicType, name} }

// Group is the resource of a group's id.
func Group(id string) Resource { return Resource{GroupType, id} }

// TransactionalID is the resource of a transactional id.
func TransactionalID(id string) Resource { return Resource{TransactionalIDType, id} }

// Cluster is the one resource of its type.
func Cluster() Resource { return Resource{ClusterType, "kafka-cluster"} }

// Binding is one ACL.
type Binding struct {
	Resource
	Pattern   Pattern `json:"pattern"`
	Principal string  `json:"principal"`
	// Host is an IP address, a range of them in CIDR notation, or Wildcard.
	Host       string     `json:"host"`
	Operation  Operation  `json:"operation"`
	Permission Permission `json:"permission"`
}

// Key tells bindings apart. It names their rows on disk, so it must not change.
func (b Binding) Key() string {
	return fmt.Sprintf("%d/%d/%d/%d/%x/%x/%x", b.Type, b.Pattern, b.Operation, b.Permission, b.Name, b.Principal, b.Host)
}

// Validate says why a binding cannot be stored, if it cannot.
func (b Binding) Validate() error {
	switch {
	case b.Type == AnyType || !b.Type.known():
		return fmt.Errorf("an ACL cannot have the resource type %s", b.Type)
	case b.Pattern != Literal && b.Pattern != Prefixed:
		return fmt.Errorf("an ACL cannot have the pattern type %s", b.Pattern)
	case b.Operation == AnyOperation || !b.Operation.known():
		return fmt.Errorf("an ACL cannot have the operation %s", b.Operation)
	case b.Permission != Allow && b.Permission != Deny:
		return fmt.Errorf("an ACL cannot have the permission type %s", b.Permission)
	case b.Type == ClusterType && b.Resource != Cluster():
		return fmt.Errorf("the cluster's resource name must be %s", Cluster().Name)
	}
	for _, field := range [][2]string{{"resource name", b.Name}, {"principal", b.Principal}, {"host", b.Host}} {
		if text := field[1]; text == "" || len(text) > maxTextBytes || !utf8.ValidString(text) {
			return fmt.Errorf("an ACL's %s must be 1 to %d bytes of UTF-8", field[0], maxTextBytes)
		}
	}
	if strings.Contains(b.Host, "/") && !addresses(b.Host).IsValid() {
		return fmt.Errorf("the host %.100q is not a range such as 10.0.0.0/8", b.Host)
	}
	return ValidatePrincipal(b.Principal)
}

// ValidatePrincipal checks that a principal has a type and a name.
func ValidatePrincipal(principal string) error {
	if !strings.Contains(principal, ":") {
		return fmt.Errorf("the principal %.100q is not TYPE:NAME, such as User:alice", principal)
	}
	return nil
}

// CanMatchHost reports whether any client can match an ACL's host. Host names are never looked up.
func CanMatchHost(host string) bool { return host == Wildcard || addresses(host).IsValid() }

// addresses returns the range that a host stands for, which is invalid if it is neither an address nor a range.
func addresses(host string) netip.Prefix {
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen())
	}
	network, _ := netip.ParsePrefix(host)
	return network
}
