package server

import (
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/server/memory"
	"github.com/sillage-io/sillage/protocol"
)

// maxGatheredBytes is how much an output gathers before it is worth a write of its own.
const maxGatheredBytes = 192 << 10

// An output gathers replies so that several can leave in one write. It holds no memory once flushed.
type output struct {
	socket  net.Conn
	timeout time.Duration
	pending *protocol.Buffer
	memory  *memory.Account
}

func (o *output) reserve(size int) *protocol.Buffer {
	if o.pending == nil {
		o.pending = protocol.NewBuffer(size)
	}
	o.pending.Reserve(size)
	return o.pending
}

func (o *output) add(correlationID int32, response kmsg.Response) {
	buffer := o.reserve(0)
	buffer.Bytes = protocol.AppendResponse(buffer.Bytes, correlationID, response)
}

func (o *output) isFull() bool { return o.pending != nil && len(o.pending.Bytes) >= maxGatheredBytes }

func (o *output) flush() error {
	if o.pending == nil {
		return nil
	}
	held := int64(cap(o.pending.Bytes))
	o.memory.Add(held)
	defer o.memory.Add(-held)
	err := o.write(o.pending.Bytes)
	o.pending.Release()
	o.pending = nil
	return err
}

func (o *output) send(correlationID int32, response kmsg.Response) error {
	o.add(correlationID, response)
	return o.flush()
}

func (o *output) write(bytes []byte) error {
	if err := o.socket.SetWriteDeadline(deadlineAfter(o.timeout)); err != nil {
		return err
	}
	// A large reply goes in parts, which shows whether the client is taking it.
	for part := range slices.Chunk(bytes, max(len(bytes)/32, 2*maxGatheredBytes)) {
		o.memory.Stall()
		written, err := o.socket.Write(part)
		if o.memory.Resume(written); err != nil {
			return err
		}
	}
	return nil
}
