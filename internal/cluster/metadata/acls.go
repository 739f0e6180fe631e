package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxACLs bounds the ACLs of a cluster.
	maxACLs = 200_000
	// MaxACLEdits bounds those that one change adds or removes.
	MaxACLEdits = 10_000
)

// ACLs returns the cluster's access control lists.
func (im *Image) ACLs() *acl.Set { return im.acls }

// EditACLs adds and removes ACLs, which must be valid.
func (d *Draft) EditACLs(edits []acl.Edit) error {
	var effective []acl.Edit
	for _, edit := range edits {
		if d.image.acls.Has(edit.Binding) == edit.Remove {
			effective = append(effective, edit)
		}
	}
	if len(d.change.ACLs)+len(effective) > MaxACLEdits {
		return protocol.Errorf(kerr.InvalidRequest, "one request can add or remove at most %d ACLs", MaxACLEdits)
	}
	if d.image.acls.Len()+len(effective) > maxACLs && d.image.acls.With(effective).Len() > maxACLs {
		return protocol.Errorf(kerr.PolicyViolation, "a cluster can have at most %d ACLs", maxACLs)
	}
	if len(effective) > 0 {
		d.set(change{ACLs: effective})
	}
	return nil
}

func (m *Machine) noteACLRows(edits []acl.Edit) {
	for _, edit := range edits {
		var row *change
		if !edit.Remove {
			row = &change{ACLs: []acl.Edit{edit}}
		}
		m.changed["acl/"+edit.Key()] = row
	}
}
