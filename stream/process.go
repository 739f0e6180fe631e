package stream

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Processor is a step of the program's own, with a state of type S for each key, and outputs of type U.
// An error from either function makes the record a bad one; what the function did before it stands.
type Processor[K, T, S, U any] struct {
	// OnRecord is given every record, late ones and retractions too.
	OnRecord func(*Context[K, S, U], Record[T]) error
	// OnTimer may be nil if no timer is set.
	OnTimer func(*Context[K, S, U], Timer) error
	// Expiry deletes a key's state once the watermark is this far past the time of its last SetState. 0 is never.
	Expiry time.Duration
}

// Timer is a call that a key has asked for. Equal timers of one key are the same timer.
type Timer struct {
	At time.Time
	// ByClock fires it by the worker's clock, instead of by the watermark. It never fires after the input has ended.
	ByClock bool
	// Tag tells a key's timers apart.
	Tag string
}

// Process runs a step of the program's own on each record, with the state and the timers of its key.
func Process[K, T, S, U any](keyed Keyed[K, T], name string, processor Processor[K, T, S, U]) Stream[U] {
	p := keyed.stream.pipeline
	states := codecFor[S](p, name, "state")
	if processor.OnRecord == nil || processor.Expiry < 0 {
		p.graph.Refuse("process %q needs an OnRecord, and an Expiry that is not negative", name)
	}
	return derive[U](keyed.stream, &flow.Node{
		Kind: "process", Name: name, Stateful: true, Absorbs: true,
		Layout: map[string]string{"keys": keyed.keys.Name(), "state": states.Name()},
		Build: func(step *flow.Step) {
			c := &Context[K, S, U]{
				step: step, keys: keyed.keys, emit: flow.Output[U](step, 0), onTimer: processor.OnTimer,
				expiryMillis: processor.Expiry.Milliseconds(), states: newKeyStates(step, states),
			}
			c.eventTimers = flow.EventTimers(step, func(at int64, id []byte) { c.fire(at, id, false) })
			c.clockTimers = flow.ClockTimers(step, func(at int64, id []byte) { c.fire(at, id, true) })
			flow.Accept(step, 0, func(meta *flow.Meta, value T) {
				c.meta = flow.Meta{Key: meta.Key, Headers: meta.Headers, Time: meta.Time}
				if err := processor.OnRecord(c, recordOf(meta, value)); err != nil {
					step.Reject(meta, err)
				}
			})
		},
	})
}

// Context is a [Processor]'s view of the current key. It is valid only during the call that it is given to.
type Context[K, S, U any] struct {
	step         *flow.Step
	keys         Codec[K]
	emit         flow.Emit[U]
	onTimer      func(*Context[K, S, U], Timer) error
	expiryMillis int64
	states       *flow.Cells[keyState[S]]
	eventTimers  *flow.Timers
	clockTimers  *flow.Timers
	meta         flow.Meta
	id           []byte
}

// keyState has one expiry timer, which is set again when it fires early, so that most writes need not move it.
type keyState[S any] struct {
	value     S
	writtenAt int64
	timerAt   int64 // flow.Never if none is set
}

func newKeyStates[S any](step *flow.Step, codec Codec[S]) *flow.Cells[keyState[S]] {
	return flow.NewCells(step, "state",
		func(dst []byte, state keyState[S]) ([]byte, error) {
			return codec.Append(binary.AppendVarint(binary.AppendVarint(dst, state.writtenAt), state.timerAt), state.value)
		},
		func(data []byte) (state keyState[S], err error) {
			r := flow.Reader{Data: data}
			if state.writtenAt, state.timerAt = r.Int(), r.Int(); r.Failed() {
				return state, flow.ErrMalformed
			}
			state.value, err = codec.Decode(r.Data)
			return state, err
		})
}

// Key returns the current key.
func (c *Context[K, S, U]) Key() K {
	key, err := c.keys.Decode(c.meta.Key)
	if err != nil {
		c.step.Fail(fmt.Errorf("decoding the key %q: %w", c.meta.Key, err))
	}
	return key
}

// State returns the key's state. After changing what it points to, call SetState.
func (c *Context[K, S, U]) State() (state S, found bool) {
	stored, found := c.states.Get(c.meta.Key)
	return stored.value, found
}

// SetState sets the key's state.
func (c *Context[K, S, U]) SetState(state S) {
	stored, found := c.states.Get(c.meta.Key)
	if !found {
		stored = keyState[S]{writtenAt: flow.Never, timerAt: flow.Never}
	}
	stored.value, stored.writtenAt = state, max(stored.writtenAt, c.meta.Time)
	c.store(stored)
}

func (c *Context[K, S, U]) store(state keyState[S]) {
	if c.expiryMillis > 0 && state.timerAt == flow.Never {
		state.timerAt = state.writtenAt + c.expiryMillis
		c.eventTimers.Add(state.timerAt, c.timerID(expiryTimer, ""))
	}
	c.states.Put(c.meta.Key, state)
}

// ClearState deletes the key's state. Its timers stay.
func (c *Context[K, S, U]) ClearState() {
	if stored, found := c.states.Get(c.meta.Key); found && stored.timerAt != flow.Never {
		c.eventTimers.Cancel(stored.timerAt, c.timerID(expiryTimer, ""))
	}
	c.states.Delete(c.meta.Key)
}

// Emit passes a value on, with the key and the time of the current record or timer, and that record's headers.
// The time of a timer ByClock is the watermark.
func (c *Context[K, S, U]) Emit(value U) { c.emit(&c.meta, value) }

// Watermark returns the step's watermark, or the zero time before there is one.
func (c *Context[K, S, U]) Watermark() time.Time {
	if c.step.Watermark == flow.Never {
		return time.Time{}
	}
	return timeOf(c.step.Watermark)
}

// Now returns the worker's clock.
func (c *Context[K, S, U]) Now() time.Time { return timeOf(c.step.Now()) }

// SetTimer asks for a call of OnTimer. Once the input has ended, a timer that OnTimer sets is ignored, so that one that
// repeats comes to an end.
func (c *Context[K, S, U]) SetTimer(timer Timer) {
	at, err := millisOf(timer.At)
	switch {
	case c.onTimer == nil:
		c.step.Fail(fmt.Errorf("key %q set a timer, but the Processor has no OnTimer", c.meta.Key))
	case err != nil:
		c.step.Reject(&c.meta, fmt.Errorf("setting a timer: %w", err))
	case !c.step.Ending():
		c.timersOf(timer).Set(at, c.timerID(authorTimer, timer.Tag))
	}
}

// CancelTimer removes a timer, if it is set.
func (c *Context[K, S, U]) CancelTimer(timer Timer) {
	c.timersOf(timer).Cancel(timer.At.UnixMilli(), c.timerID(authorTimer, timer.Tag))
}

func (c *Context[K, S, U]) timersOf(timer Timer) *flow.Timers {
	if timer.ByClock {
		return c.clockTimers
	}
	return c.eventTimers
}

// At one time, the author's timers fire first and still see the state.
const (
	authorTimer = iota
	expiryTimer
)

func (c *Context[K, S, U]) timerID(kind byte, tag string) []byte {
	c.id = append(flow.AppendBytes(append(c.id[:0], kind), c.meta.Key), tag...)
	return c.id
}

func (c *Context[K, S, U]) fire(at int64, id []byte, byClock bool) {
	r := flow.Reader{Data: id}
	kind := r.Byte()
	c.meta = flow.Meta{Key: r.Bytes(), Time: at}
	if byClock {
		c.meta.Time = max(c.step.Watermark, -flow.MaxTime)
	}
	if kind == expiryTimer {
		c.expire(at)
	} else if c.onTimer != nil { // a later version may have dropped it
		if err := c.onTimer(c, Timer{At: timeOf(at), ByClock: byClock, Tag: string(r.Data)}); err != nil {
			c.step.Reject(&c.meta, err)
		}
	}
}

func (c *Context[K, S, U]) expire(at int64) {
	state, found := c.states.Get(c.meta.Key)
	if !found || c.expiryMillis > 0 && state.writtenAt+c.expiryMillis <= at {
		c.states.Delete(c.meta.Key)
		return
	}
	state.timerAt = flow.Never
	c.store(state)
}
