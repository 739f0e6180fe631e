package schema

import (
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// Guard is the ACLs as they apply to one request's user.
type Guard interface {
	Permits(acl.Operation, acl.Resource) bool
	// Authorize is Permits for what a request cannot do without. It logs a denial.
	Authorize(acl.Operation, acl.Resource) error
}

// resourceOf maps the subjects of Confluent's default naming to their topic, and any other to a topic of its own name.
func resourceOf(subject string) acl.Resource {
	if subject == global {
		return acl.Cluster()
	}
	for _, suffix := range []string{"-key", "-value"} {
		if topic, found := strings.CutSuffix(subject, suffix); found && topic != "" {
			return acl.Topic(topic)
		}
	}
	return acl.Topic(subject)
}

func (c *call) authorizeRoute(r route) error {
	if r.needs == 0 {
		return nil
	}
	return c.authorize(r.needs, c.Subject)
}

func (c *call) authorize(operation acl.Operation, subject string) error {
	resource := resourceOf(subject)
	err := c.guard.Authorize(operation, resource)
	switch {
	case err == nil:
		return nil
	case subject == global:
		return refuse(codeDenied, "%s.", *protocol.ErrorMessage(err))
	}
	return refuse(codeDenied, "Subject '%s' has the ACLs of topic '%s': %s.", subject, resource.Name, *protocol.ErrorMessage(err))
}

// authorizeImport asks for more than a subject's rights, since ids are the whole cluster's.
func (c *call) authorizeImport() error { return c.authorize(acl.AlterConfigs, global) }

func (c *call) maySee(v version) bool { return c.guard.Permits(acl.Describe, resourceOf(v.Subject)) }

// authorizeDefinition does not name the subjects, which the user may not know of.
func (c *call) authorizeDefinition(d *definition) error {
	uses := c.state.usesOf(d.ID, true)
	if len(uses) == 0 || slices.ContainsFunc(uses, c.maySee) || c.authorize(acl.Describe, uses[0].Subject) == nil {
		return nil
	}
	return refuse(codeDenied, "%.200s lacks the permission %s on the topic of any subject that has schema %d.", c.Principal, acl.Describe, d.ID)
}
