package acl

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// What the random ACLs and questions are made of: few values, so that they collide.
var (
	names      = []string{"a", "ab", "abc", "abd", "b", "*", "*a", "a\x00", "é"}
	principals = []string{"User:a", "User:ab", "User:*", "Group:a", "Group:*"}
	kinds      = []ResourceType{TopicType, GroupType}
	operations = []Operation{All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs}
	clients    = []string{"10.0.0.1", "10.0.1.1", "192.168.0.1", "::1", "fe80::1%eth0"}
	// hosts lists the clients that each host of an ACL stands for.
	hosts = map[string][]string{
		"*": clients, "10.0.0.1": clients[:1], "10.0.0.1/32": clients[:1], "::ffff:10.0.0.1": clients[:1], "10.0.0.9/24": clients[:1],
		"10.0.0.0/8": clients[:2], "0.0.0.0/0": clients[:3], "0:0:0:0:0:0:0:1": clients[3:4], "fe80::/10": clients[4:], "localhost": nil,
	}
	hostList = []string{"*", "*", "*", "*", "10.0.0.1", "10.0.0.1/32", "::ffff:10.0.0.1", "10.0.0.9/24", "10.0.0.0/8", "0.0.0.0/0", "0:0:0:0:0:0:0:1", "fe80::/10", "localhost"}
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomBinding(r *rand.Rand) Binding {
	return Binding{
		Resource{pick(r, kinds...), pick(r, names...)}, pick(r, Literal, Prefixed), pick(r, principals...),
		pick(r, hostList...), pick(r, operations...), pick(r, Allow, Allow, Allow, Deny),
	}
}

func naiveApplies(b Binding, resource Resource) bool {
	if b.Pattern == Prefixed {
		return b.Type == resource.Type && strings.HasPrefix(resource.Name, b.Name)
	}
	return b.Type == resource.Type && (b.Name == "*" || b.Name == resource.Name)
}

func naivePermits(all []Binding, open bool, client Client, operation Operation, resource Resource) bool {
	impliedBy := map[Operation][]Operation{Describe: {Read, Write, Delete, Alter}, DescribeConfigs: {AlterConfigs}}
	matched, allowed := false, false
	for _, b := range all {
		if !naiveApplies(b, resource) {
			continue
		}
		matched = true
		if b.Principal != client.Principal && b.Principal != "User:*" || !slices.Contains(hosts[b.Host], client.Host) {
			continue
		}
		named := b.Operation == All || b.Operation == operation
		if b.Permission == Deny && named {
			return false
		}
		allowed = allowed || b.Permission == Allow && (named || slices.Contains(impliedBy[operation], b.Operation))
	}
	return allowed || open && !matched
}

// evolve makes random edits to a set and to a plain list, and hands both to check after each round.
func evolve(t *testing.T, check func(*rand.Rand, *Set, []Binding)) {
	for seed := range uint64(40) {
		random, set := rand.New(rand.NewPCG(seed, 1)), NewSet()
		var all []Binding
		for range 20 {
			before, beforeList := set, slices.Clone(all)
			var edits []Edit
			for range 1 + random.IntN(1+int(seed)/4) {
				edit := Edit{randomBinding(random), random.IntN(3) == 0}
				if len(all) > 0 && random.IntN(3) == 0 {
					edit.Binding = pick(random, all...)
				}
				if all = slices.DeleteFunc(all, func(b Binding) bool { return b == edit.Binding }); !edit.Remove {
					all = append(all, edit.Binding)
				}
				edits = append(edits, edit)
			}
			set = set.With(edits)
			check(random, set, all)
			check(random, before, beforeList)
			if t.Failed() {
				t.Fatalf("seed %d, with the ACLs %+v", seed, all)
			}
		}
	}
}

func TestDecisionsAgreeWithANaiveMatcher(t *testing.T) {
	outcomes := map[bool]int{}
	evolve(t, func(r *rand.Rand, set *Set, all []Binding) {
		for range 10 {
			policy, client := Policy{set, r.IntN(2) == 0}, Client{pick(r, principals...), pick(r, clients...)}
			resource := Resource{pick(r, kinds...), pick(r, pick(r, names...), "abcd", "c", "")}
			for _, operation := range operations[1:] {
				want := naivePermits(all, policy.OpenWithoutACLs, client, operation, resource)
				outcomes[want]++
				if policy.Permitted(client, resource).Has(operation) != want {
					t.Errorf("%v may %v %v (open: %v): want %v", client, operation, resource, policy.OpenWithoutACLs, want)
				}
			}
		}
	})
	if min(outcomes[true], outcomes[false]) < 10_000 {
		t.Errorf("the questions are one-sided: %v", outcomes)
	}
}

func TestPermitsSomeAgreesWithTryingEveryName(t *testing.T) {
	evolve(t, func(r *rand.Rand, set *Set, all []Binding) {
		client := Client{pick(r, principals...), pick(r, clients...)}
		want := slices.ContainsFunc(append(slices.Clone(names), "z"), func(name string) bool {
			return naivePermits(all, false, client, Write, Topic(name)) || naivePermits(all, false, client, Write, Topic(name+"z"))
		})
		if (Policy{ACLs: set}).PermitsSome(client, Write, TopicType) != want {
			t.Errorf("%v may write to some topic: want %v", client, want)
		}
	})
}

func TestSelectYieldsEachSelectedACLOnce(t *testing.T) {
	evolve(t, func(r *rand.Rand, set *Set, all []Binding) {
		resource := Resource{pick(r, kinds...), pick(r, names...)}
		filter := Filter{resource.Type, &resource.Name, Match, pick(r, nil, new(pick(r, principals...))), nil, AnyOperation, AnyPermission}
		var got, want []string
		for b := range set.Select(filter) {
			got = append(got, b.Key())
		}
		for _, b := range all {
			if !set.Has(b) {
				t.Errorf("%v is missing", b)
			}
			if naiveApplies(b, resource) && (filter.Principal == nil || *filter.Principal == b.Principal) {
				want = append(want, b.Key())
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || set.Len() != len(all) {
			t.Errorf("of %d ACLs, %v matches %v; want %v of %d", set.Len(), resource, got, want, len(all))
		}
	})
}

func TestValidateNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(*Binding){
		"":                                    func(*Binding) {},
		"resource type any":                   func(b *Binding) { b.Type = AnyType },
		"resource type 8":                     func(b *Binding) { b.Type = 8 },
		"pattern type match":                  func(b *Binding) { b.Pattern = Match },
		"operation any":                       func(b *Binding) { b.Operation = AnyOperation },
		"operation -1":                        func(b *Binding) { b.Operation = -1 },
		"permission type any":                 func(b *Binding) { b.Permission = AnyPermission },
		"must be kafka-cluster":               func(b *Binding) { b.Type = ClusterType },
		"resource name must be 1 to 4096":     func(b *Binding) { b.Name = "" },
		"principal must be 1 to 4096":         func(b *Binding) { b.Principal += strings.Repeat("x", maxTextBytes) },
		"host must be 1 to 4096 bytes of UTF": func(b *Binding) { b.Host = "\xff" },
		"is not a range":                      func(b *Binding) { b.Host = "10.0.0.0/33" },
		"is not TYPE:NAME":                    func(b *Binding) { b.Principal = "alice" },
	} {
		b := Binding{Topic("orders"), Literal, "User:alice", Wildcard, Read, Allow}
		spoil(&b)
		if err := b.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// manyACLs is spread over topics, prefixes, principals of one resource, and hosts of one principal.
func manyACLs(count int) []Edit {
	edits := make([]Edit, count)
	for i := range edits {
		b := Binding{Topic(fmt.Sprint("orders-", i)), Literal, "User:alice", Wildcard, Read, Allow}
		switch i % 4 {
		case 1:
			b.Pattern = Prefixed
		case 2:
			b.Name, b.Principal = Wildcard, fmt.Sprint("User:", i)
		case 3:
			b.Name, b.Principal, b.Host, b.Permission = Wildcard, everyUser, fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255), Deny
		}
		edits[i].Binding = b
	}
	return edits
}

func TestADecisionAllocatesNothing(t *testing.T) {
	policy := Policy{NewSet().With(manyACLs(100)), true}
	if allocations := testing.AllocsPerRun(100, func() {
		if !policy.Permitted(Client{"User:alice", "10.0.0.4"}, Topic("orders-13")).Has(Describe) {
			t.Error("denied")
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkPermitted(b *testing.B) {
	for _, count := range []int{100, 100_000} {
		policy := Policy{ACLs: NewSet().With(manyACLs(count))}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				policy.Permitted(Client{"User:alice", "10.0.0.4"}, Topic("orders-13"))
			}
		})
	}
}
