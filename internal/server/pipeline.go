package server

import (
	"context"
	"sync"

	"github.com/sillage-io/sillage/protocol"
)

// maxRequestsInFlight is how many of a connection's requests may await their
// replies. Beyond it, the connection is not read.
const maxRequestsInFlight = 256

// A pendingReply is a request that has started and completes by itself.
type pendingReply interface {
	// ready reports whether finish would return without waiting.
	ready() bool
	// finish waits for the outcome, or for ctx to end, and adds any
	// reply to out. An error closes the connection.
	finish(ctx context.Context, out *output) error
}

// A pipeline sends replies in order, in a goroutine of its own, while the
// connection starts the next requests. That is how one client's writes share an fsync.
type pipeline struct {
	connection *connection
	queue      chan queuedReply
	inFlight   sync.WaitGroup
	// entriesSinceDrain bounds the memory of replies that a client does not take.
	entriesSinceDrain int
}

type queuedReply struct {
	pendingReply
	heldBytes int64
}

// push queues a reply that has the given number of topics and partitions.
func (p *pipeline) push(reply pendingReply, entries int) {
	if p.entriesSinceDrain+entries > protocol.MaxRequestEntries {
		p.drain()
	}
	p.entriesSinceDrain += entries
	if p.queue == nil {
		p.queue = make(chan queuedReply, maxRequestsInFlight-1)
		go p.run()
	}
	p.inFlight.Add(1)
	held := int64(1+entries) * bytesPerEntry
	p.connection.memory.Add(held)
	p.queue <- queuedReply{reply, held}
}

// drain waits until every reply has been sent.
func (p *pipeline) drain() {
	p.inFlight.Wait()
	p.entriesSinceDrain = 0
}

func (p *pipeline) close() {
	if p.queue != nil {
		close(p.queue)
		p.drain()
	}
}

func (p *pipeline) run() {
	for reply := range p.queue {
		p.answer(reply)
		p.connection.memory.Add(-reply.heldBytes)
		p.inFlight.Done()
	}
}

// answer leaves its reply unflushed only while another can join it without waiting.
func (p *pipeline) answer(reply pendingReply) {
	c := p.connection
	defer c.containPanic()
	if !reply.ready() && c.out.flush() != nil {
		c.abort()
	}
	failed := reply.finish(c.alive, &c.out) != nil
	if failed || len(p.queue) == 0 || c.out.isFull() {
		if c.out.flush() != nil || failed {
			c.abort()
		}
	}
}
