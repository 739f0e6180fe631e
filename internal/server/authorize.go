package server

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// Denials are logged at this rate, after a burst.
const (
	denialsLoggedPerSecond = 10
	denialLogBurst         = 100
)

// authorizer holds the settings of access control. The ACLs are in the metadata.
type authorizer struct {
	superUsers      []string
	openWithoutACLs bool

	logRate  *rate.Limiter
	unlogged atomic.Int64
	denials  atomic.Int64
}

// newAuthorizer returns nil for a broker that checks no ACLs.
func newAuthorizer(broker *settings.Broker) *authorizer {
	if !broker.CheckACLs {
		return nil
	}
	return &authorizer{
		superUsers: broker.SuperUsers, openWithoutACLs: broker.AllowEveryoneIfNoACLFound,
		logRate: rate.NewLimiter(denialsLoggedPerSecond, denialLogBurst),
	}
}

// authorize returns nil if the caller may do what it asked for. Otherwise it logs the
// denial, and returns an error with the code that Kafka has for the type of resource.
func (s *Server) authorize(from caller, operation acl.Operation, resource acl.Resource) error {
	if s.permits(from, operation, resource) {
		return nil
	}
	return s.deny(from, operation, resource)
}

// permits is authorize without the log: for filtering a list, or for the first of two ways to be allowed.
func (s *Server) permits(from caller, operation acl.Operation, resource acl.Resource) bool {
	return s.isUnrestricted(from) || from.owns(resource) || s.policy().Permitted(from.client(), resource).Has(operation)
}

// authorizedOperations is a response's bit field of what the caller may do to a resource.
func (s *Server) authorizedOperations(from caller, resource acl.Resource) int32 {
	operations := resource.Type.Operations()
	if !s.isUnrestricted(from) {
		operations &= s.policy().Permitted(from.client(), resource)
	}
	return int32(operations)
}

// authorizeIdempotence lets in a producer that has no transactional id.
func (s *Server) authorizeIdempotence(from caller) error {
	if s.isUnrestricted(from) || s.policy().PermitsSome(from.client(), acl.Write, acl.TopicType) {
		return nil
	}
	return s.authorize(from, acl.IdempotentWrite, acl.Cluster())
}

func (s *Server) isUnrestricted(from caller) bool {
	return s.authorizer == nil || s.isSuperUser(from.principal)
}

func (s *Server) isSuperUser(principal string) bool {
	return slices.Contains(s.authorizer.superUsers, principal) || s.isBootstrapUser(principal)
}

func (s *Server) policy() acl.Policy {
	return acl.Policy{ACLs: s.member.Image().ACLs(), OpenWithoutACLs: s.authorizer.openWithoutACLs}
}

// overHTTP stands for the API of a request that has none.
const overHTTP = -1

// AuthorizeHTTP is authorize for a request to the HTTP port, which needs an operation on the cluster.
func (s *Server) AuthorizeHTTP(principal, host string, operation acl.Operation) error {
	return s.authorize(caller{principal: principal, host: host, api: overHTTP}, operation, acl.Cluster())
}

func (c caller) apiName() string {
	if c.api == overHTTP {
		return "HTTP"
	}
	return c.api.Name()
}

func (c caller) client() acl.Client { return acl.Client{Principal: c.principal, Host: c.host} }

// deny logs a denial, and returns its error. The message leaves out the
// resource's name, which a client that asked by id must not learn.
func (s *Server) deny(from caller, operation acl.Operation, resource acl.Resource) error {
	s.authorizer.denials.Add(1)
	if a := s.authorizer; !a.logRate.Allow() {
		a.unlogged.Add(1)
	} else {
		fields := []any{
			"principal", shorten(from.principal), "host", from.host, "api", from.apiName(),
			"operation", operation.String(), "resource", resource.Type.String(), "name", shorten(resource.Name),
		}
		if unlogged := a.unlogged.Swap(0); unlogged > 0 {
			fields = append(fields, slog.Int64("unlogged", unlogged))
		}
		s.logger.Warn("denied a request", fields...)
	}
	return protocol.Errorf(denialCode(resource.Type), "%.200s lacks the permission %s on this %s", from.principal, operation, resource.Type)
}

func shorten(text string) string {
	const most = 300
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}

func denialCode(kind acl.ResourceType) *kerr.Error {
	switch kind {
	case acl.TopicType:
		return kerr.TopicAuthorizationFailed
	case acl.GroupType:
		return kerr.GroupAuthorizationFailed
	case acl.TransactionalIDType:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return kerr.ClusterAuthorizationFailed
	}
}
