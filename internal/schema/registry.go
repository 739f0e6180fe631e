package schema

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"golang.org/x/sync/semaphore"

	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/protocol"
)

// maxChecks is how many requests parse schemas at one time.
const maxChecks = 2

// Log is the registry's records during one spell of leading them. After it, both methods fail.
type Log interface {
	// State has every append that was acknowledged before the call, and every failed one that will ever commit.
	State(ctx context.Context) (*State, error)
	// Append commits all the records or none. An error that leaves it open which must wrap ErrOutcomeUnknown.
	Append(ctx context.Context, records []protocol.Record) error
}

// ErrOutcomeUnknown marks a failure after which a request may still take effect.
var ErrOutcomeUnknown = errors.New("it may or may not have taken effect")

// Registry answers requests on the broker that leads the log.
type Registry struct {
	logger  *slog.Logger
	checks  *semaphore.Weighted
	writing *semaphore.Weighted // taken before checks, never after
}

// NewRegistry returns a registry. It holds no state of its own.
func NewRegistry(logger *slog.Logger) *Registry {
	return &Registry{logger: logger, checks: semaphore.NewWeighted(maxChecks), writing: semaphore.NewWeighted(1)}
}

// A call is one run of a request against one state.
type call struct {
	*Request
	ctx   context.Context
	state *State
	guard Guard
	// records are what the request wants written.
	records []protocol.Record
}

func (c *call) write(records ...protocol.Record) { c.records = append(c.records, records...) }

// Answer carries out a request. An error is the log's or the context's: the request may be sent to the next leader.
func (r *Registry) Answer(ctx context.Context, log Log, guard Guard, request *Request) (Response, error) {
	response, err := r.answer(ctx, log, guard, request)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.response(), nil
	}
	return response, err
}

// answer runs a request before it joins the writers' queue, since most registrations are of schemas that are there.
func (r *Registry) answer(ctx context.Context, log Log, guard Guard, request *Request) (Response, error) {
	first, err := log.State(ctx)
	if err != nil {
		return Response{}, err
	}
	c := &call{Request: request, ctx: ctx, state: first, guard: guard}
	response, err := r.run(c)
	if err != nil || len(c.records) == 0 {
		return response, err
	}
	if err := r.writing.Acquire(ctx, 1); err != nil {
		return Response{}, err
	}
	defer r.writing.Release(1)
	if c.state, err = log.State(ctx); err == nil && c.state != first {
		c.records = nil
		response, err = r.run(c)
	}
	if err != nil || len(c.records) == 0 {
		return response, err
	}
	for i := range c.records {
		c.records[i].Timestamp = wallclock.Now().UnixMilli()
	}
	return response, log.Append(ctx, c.records)
}

// run costs a request whose schema makes a parser panic its answer, and not the broker.
func (r *Registry) run(c *call) (_ Response, err error) {
	route, known := routes[c.Route]
	if !known {
		return Response{}, refuse(http.StatusNotFound, "The broker that leads the registry does not serve %s.", c.Route)
	}
	if route.parses || c.Query.Get("format") != "" {
		if err := r.checks.Acquire(c.ctx, 1); err != nil {
			return Response{}, fmt.Errorf("waiting for other schemas to be checked: %w", err)
		}
		defer r.checks.Release(1)
	}
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("a request to the schema registry failed", "route", c.Route, "cause", cause, "stack", string(debug.Stack()))
			err = refuse(http.StatusInternalServerError, "The request met a fault in the broker, whose log has the cause.")
		}
	}()
	if err := c.authorizeRoute(route); err != nil {
		return Response{}, err
	}
	answer, err := route.answer(c)
	if err != nil {
		return Response{}, err
	}
	if text, bare := answer.(bareText); bare {
		return Response{Status: http.StatusOK, Body: []byte(text)}, nil
	}
	return Response{Status: http.StatusOK, Body: encode(answer)}, nil
}

// bareText is an answer that is sent as it is, and not as a JSON string.
type bareText string
