package acl

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
	"sync/atomic"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// keyRoom is enough for the keys of most look-ups, which then allocate nothing.
const keyRoom = 384

// Set is a set of valid ACLs. It never changes, and shares most of itself with the sets made from it.
//
// Both trees are keyed by holder, resource type, pattern and name, in that order. So a look-up
// costs the length of its key however many ACLs there are, and the prefixes of a name lie on its path.
type Set struct {
	rules *iradix.Tree[[]rule]
	// counts holds how many ACLs each resource pattern has, under the zero holder.
	counts     *iradix.Tree[int]
	size       int
	generation uint64
}

var generations atomic.Uint64

// A rule is a binding with its host parsed.
type rule struct {
	Binding
	addresses netip.Prefix
}

func newRule(b Binding) rule { return rule{b, addresses(b.Host)} }

// Edit adds an ACL to a set, or removes it.
type Edit struct {
	Binding
	Remove bool `json:"remove,omitempty"`
}

// NewSet returns the empty set.
func NewSet() *Set { return &Set{rules: iradix.New[[]rule](), counts: iradix.New[int]()} }

// A holder is whom ACLs are for. Those for every host, or for a range, have no address.
type holder struct {
	principal string
	address   netip.Addr
}

func (r rule) key() []byte {
	h := holder{principal: r.Principal}
	if r.addresses.IsSingleIP() {
		h.address = r.addresses.Addr()
	}
	return h.appendKey(nil, r.Resource, r.Pattern)
}

func (h holder) appendKey(key []byte, resource Resource, pattern Pattern) []byte {
	key = append(appendPrincipal(key, h.principal), byte(h.address.BitLen()))
	if h.address.IsValid() {
		address := h.address.As16()
		key = append(key, address[:]...)
	}
	return append(append(key, byte(resource.Type), byte(pattern)), resource.Name...)
}

func appendPrincipal(key []byte, principal string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(principal))), principal...)
}

// Len is the number of ACLs.
func (s *Set) Len() int { return s.size }

// Generation is the same for two sets only if they hold the same ACLs.
func (s *Set) Generation() uint64 { return s.generation }

// Has reports whether the set holds exactly this ACL.
func (s *Set) Has(b Binding) bool {
	rules, _ := s.rules.Get(newRule(b).key())
	return indexOf(rules, b) >= 0
}

func indexOf(rules []rule, b Binding) int {
	return slices.IndexFunc(rules, func(r rule) bool { return r.Binding == b })
}

// With returns the set after edits. Adding what is there, or removing what is not, does nothing.
func (s *Set) With(edits []Edit) *Set {
	if len(edits) == 0 {
		return s
	}
	rules, counts, size := s.rules.Txn(), s.counts.Txn(), s.size
	for _, edit := range edits {
		edited := newRule(edit.Binding)
		key := edited.key()
		list, _ := rules.Get(key)
		growth := 1
		switch at := indexOf(list, edit.Binding); {
		case (at >= 0) != edit.Remove:
			continue
		case edit.Remove:
			list, growth = slices.Concat(list[:at], list[at+1:]), -1
		default:
			list = append(slices.Clip(list), edited)
		}
		put(rules, key, list, len(list) > 0)
		key = holder{}.appendKey(nil, edit.Resource, edit.Pattern)
		count, _ := counts.Get(key)
		put(counts, key, count+growth, count+growth > 0)
		size += growth
	}
	return &Set{rules.Commit(), counts.Commit(), size, generations.Add(1)}
}

func put[V any](tree *iradix.Txn[V], key []byte, value V, wanted bool) {
	if wanted {
		tree.Insert(key, value)
	} else {
		tree.Delete(key)
	}
}

// Select yields the ACLs that a filter selects.
func (s *Set) Select(filter Filter) iter.Seq[Binding] {
	var start []byte
	if filter.Principal != nil {
		start = appendPrincipal(nil, *filter.Principal)
	}
	return func(yield func(Binding) bool) {
		s.rules.Root().WalkPrefix(start, func(_ []byte, rules []rule) (stop bool) {
			return slices.ContainsFunc(rules, func(r rule) bool { return filter.selects(r.Binding) && !yield(r.Binding) })
		})
	}
}

// visit calls found with what a tree holds for a holder under each pattern that matches a resource.
func visit[V any](tree *iradix.Tree[V], h holder, resource Resource, found func(V)) {
	var room [keyRoom]byte
	for _, name := range [...]string{resource.Name, Wildcard} {
		if value, has := tree.Get(h.appendKey(room[:0], Resource{resource.Type, name}, Literal)); has {
			found(value)
		}
	}
	tree.Root().WalkPath(h.appendKey(room[:0], resource, Prefixed), func(_ []byte, value V) (stop bool) {
		found(value)
		return false
	})
}
