package metadata

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

func topicACL(topic string, operation acl.Operation) acl.Binding {
	return acl.Binding{Resource: acl.Topic(topic), Pattern: acl.Literal, Principal: "User:a", Host: "*", Operation: operation, Permission: acl.Allow}
}

func sortedACLs(image *Image) (keys []string) {
	for b := range image.ACLs().Select(acl.Filter{Type: acl.AnyType, Pattern: acl.AnyPattern, Operation: acl.AnyOperation, Permission: acl.AnyPermission}) {
		keys = append(keys, b.Key())
	}
	slices.Sort(keys)
	return keys
}

func TestACLEditsThatChangeNothingMakeNoEntry(t *testing.T) {
	w := newWorld(t, "")
	held := acl.Edit{Binding: topicACL("a", acl.Read)}
	w.must(func(d *Draft) error { return d.EditACLs([]acl.Edit{held, held}) })
	w.equal("ACLs", w.Image().ACLs().Len(), 1)
	draft := w.draft()
	w.equal("error", draft.EditACLs([]acl.Edit{held, {Binding: topicACL("b", acl.Read), Remove: true}}), nil)
	w.equal("empty", draft.Empty(), true)
}

func TestACLLimits(t *testing.T) {
	w := newWorld(t, "")
	edits := make([]acl.Edit, maxACLs+1)
	for i := range edits {
		edits[i].Binding = topicACL(fmt.Sprint(i/10), acl.Read+acl.Operation(i%10))
	}
	w.equal("too many at once", errors.Is(w.draft().EditACLs(edits[:MaxACLEdits+1]), kerr.InvalidRequest), true)

	full := NewDraft(w.Image().with(change{ACLs: edits[:maxACLs]}), w)
	w.equal("one more", errors.Is(full.EditACLs(edits[maxACLs:]), kerr.PolicyViolation), true)
	w.equal("empty", full.Empty(), true)
	w.equal("one less", full.EditACLs([]acl.Edit{{Binding: edits[0].Binding, Remove: true}}), nil)
	w.equal("one more after that", full.EditACLs(edits[maxACLs:]), nil)
}
