package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// maxCallsPerBroker is how many of a courier's calls to one broker are out at once.
	maxCallsPerBroker  = 4
	maxRequestsPerCall = 256
	callTimeout        = 10 * time.Second
)

// A courier takes requests to the brokers, itself included. Those that find the calls
// to their broker all in use go together in the next one.
type courier[Request, Answer any] struct {
	service cluster.Service[[]Request, []Answer]
	ctx     context.Context
	cancel  context.CancelFunc
	calling sync.WaitGroup

	mu     sync.Mutex
	queues map[int32][]*parcel[Request, Answer]
	calls  map[int32]int
}

type parcel[Request, Answer any] struct {
	request   Request
	abandoned <-chan struct{}

	answered chan struct{}
	answer   Answer
	err      error
}

// newCourier starts answering a method, with one answer for each request. It must be closed.
func newCourier[Request, Answer any](member *cluster.Member, method peer.Method, answer func(context.Context, []Request) []Answer) *courier[Request, Answer] {
	c := &courier[Request, Answer]{queues: map[int32][]*parcel[Request, Answer]{}, calls: map[int32]int{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.service = cluster.NewService(member, method, func(ctx context.Context, requests []Request) []Answer {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return answer(ctx, requests)
	})
	return c
}

// send returns a broker's answer. After an error the request may still be acted on.
func (c *courier[Request, Answer]) send(ctx context.Context, node int32, request Request) (none Answer, _ error) {
	p := &parcel[Request, Answer]{request: request, abandoned: ctx.Done(), answered: make(chan struct{})}
	c.mu.Lock()
	if c.queues[node] = append(c.queues[node], p); c.calls[node] < maxCallsPerBroker {
		c.calls[node]++
		c.calling.Go(func() {
			for load := c.take(node); len(load) > 0; load = c.take(node) {
				c.deliver(node, load)
			}
		})
	}
	c.mu.Unlock()
	select {
	case <-p.answered:
		return p.answer, p.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// take returns the next call's parcels. With none, it gives up the call.
func (c *courier[Request, Answer]) take(node int32) (load []*parcel[Request, Answer]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue := c.queues[node]
	for ; len(queue) > 0 && len(load) < maxRequestsPerCall; queue = queue[1:] {
		if !isClosed(queue[0].abandoned) {
			load = append(load, queue[0])
		}
	}
	if c.queues[node] = queue; len(queue) == 0 {
		delete(c.queues, node)
	}
	if len(load) == 0 {
		c.calls[node]--
	}
	return load
}

func (c *courier[Request, Answer]) deliver(node int32, load []*parcel[Request, Answer]) {
	requests := make([]Request, len(load))
	for i, p := range load {
		requests[i] = p.request
	}
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	answers, err := c.service.Call(ctx, node, requests)
	if err == nil && len(answers) != len(requests) {
		err = errors.New("the broker left requests unanswered")
	}
	for i, p := range load {
		if p.err = err; err == nil {
			p.answer = answers[i]
		}
		close(p.answered)
	}
}

// close ends the calls that are out, once nothing sends any more.
func (c *courier[Request, Answer]) close() {
	c.cancel()
	c.calling.Wait()
}

// backoff paces the attempts at something that waits for another broker. Its zero value is ready.
type backoff struct{ last time.Duration }

// wait pauses a little longer each time, or until changed is closed. It reports false once ctx has ended.
func (b *backoff) wait(ctx context.Context, changed <-chan struct{}) bool {
	const shortest, longest = 5 * time.Millisecond, 500 * time.Millisecond
	b.last = min(max(2*b.last, shortest), longest)
	select {
	case <-time.After(b.last):
	case <-changed:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
