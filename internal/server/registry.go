package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/schema"
	"github.com/sillage-io/sillage/replication/peer"
)

// schemaTopic has one partition, whose leader answers every request to the registry.
const schemaTopic = metadata.SchemaTopic

var (
	errNoRegistryLeader = errors.New(schemaTopic + " has no leader")
	errRegistryStopping = errors.New("the broker is stopping")
)

// schemas is a server's part in the schema registry.
type schemas struct {
	registry *schema.Registry
	service  cluster.Service[*schema.Request, registryAnswer]

	loading sync.Mutex
	loaded  atomic.Pointer[loadedSchemas] // nil until the first request to a leader
}

// A registryAnswer has either a response or a failure, after which another attempt may do better.
type registryAnswer struct {
	Response       schema.Response `json:"response"`
	Failure        string          `json:"failure,omitempty"`
	OutcomeUnknown bool            `json:"outcomeUnknown,omitempty"`
}

func (s *Server) startRegistry() {
	s.schemas.registry = schema.NewRegistry(s.logger)
	s.schemas.service = cluster.NewService(s.member, peer.SchemaRegistry, s.answerRegistry)
	s.followLeadership(s.unloadSchemasUnlessLed)
}

// AskRegistry has a request answered by the registry's leader, through failovers, until ctx ends.
func (s *Server) AskRegistry(ctx context.Context, request *schema.Request) (schema.Response, error) {
	var unknown error // once an attempt may have taken effect, every later failure must say so
	for pause := new(backoff); ; {
		changed := s.member.Changed()
		response, err := s.askRegistryOnce(ctx, request)
		if err == nil {
			return response, nil
		}
		if errors.Is(err, schema.ErrOutcomeUnknown) {
			unknown = err
		}
		if unknown != nil && !request.Repeatable() || s.isStopping() || !pause.wait(ctx, changed) {
			return response, cmp.Or(unknown, err)
		}
	}
}

func (s *Server) askRegistryOnce(ctx context.Context, request *schema.Request) (none schema.Response, _ error) {
	if s.member.Image().Topic(schemaTopic) == nil {
		image, err := s.member.Sync(ctx)
		if err != nil {
			return none, err
		}
		if image.Topic(schemaTopic) == nil {
			return s.schemas.registry.Answer(ctx, absentSchemaLog{s}, s.registryGuard(request), request)
		}
	}
	leader := s.registryLeader()
	if leader == cluster.NoBroker {
		return none, errNoRegistryLeader
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.cancelWhenDeposed(ctx, cancel, leader)
	answer, err := s.schemas.service.Call(ctx, leader, request)
	switch {
	case err != nil:
		return none, fmt.Errorf("broker %d: %v; %w", leader, err, schema.ErrOutcomeUnknown)
	case answer.OutcomeUnknown:
		return none, fmt.Errorf("broker %d: the write failed; %w", leader, schema.ErrOutcomeUnknown)
	case answer.Failure != "":
		return none, fmt.Errorf("broker %d: %s", leader, answer.Failure)
	}
	return answer.Response, nil
}

func (s *Server) registryLeader() int32 {
	if leader := coordinatorOf(s.member.View(), schemaTopic, ""); leader != nil {
		return leader.ID
	}
	return cluster.NoBroker
}

// cancelWhenDeposed ends the wait for a leader that has gone silent.
func (s *Server) cancelWhenDeposed(ctx context.Context, cancel func(), leader int32) {
	defer cancel()
	for changed := s.member.Changed(); s.registryLeader() == leader; changed = s.member.Changed() {
		select {
		case <-changed:
		case <-s.ctx.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) answerRegistry(ctx context.Context, request *schema.Request) (answer registryAnswer) {
	ctx, cancel := context.WithTimeout(ctx, schema.RequestTimeout)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	log, err := s.leadSchemas(ctx)
	if err == nil {
		answer.Response, err = s.schemas.registry.Answer(ctx, log, s.registryGuard(request), request)
	}
	if err != nil {
		return registryAnswer{Failure: err.Error(), OutcomeUnknown: errors.Is(err, schema.ErrOutcomeUnknown)}
	}
	return answer
}

// registryGuard judges the user whom the broker that took the request has logged in.
type registryGuard struct {
	server *Server
	from   caller
}

func (s *Server) registryGuard(request *schema.Request) registryGuard {
	return registryGuard{s, caller{principal: request.Principal, host: request.Host, api: overHTTP}}
}

func (g registryGuard) Permits(operation acl.Operation, resource acl.Resource) bool {
	return g.server.permits(g.from, operation, resource)
}

func (g registryGuard) Authorize(operation acl.Operation, resource acl.Resource) error {
	return g.server.authorize(g.from, operation, resource)
}
