package window

import (
	"encoding/binary"
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// state is one window of one key.
type state[A, R any] struct {
	start, end int64
	latest     int64 // the time of its latest value
	held       int64 // values in acc, less those retracted
	acc        A
	changes    Changes
	// standing has the panes that have not been retracted. Only merged sessions have several.
	standing []Pane[R]
	// The times of its two timers, or never.
	eventTimer, clockTimer int64

	awaited bool   // the watermark has yet to be seen at its end
	closed  bool   // a session that a closing value ended
	round   uint32 // in which it was last Put; not stored
}

const (
	awaitedFlag = 1 << iota
	closedFlag
	clockTimerFlag
)

// appendState writes times as distances, which are short. They may wrap around.
func (o *operator[T, A, R]) appendState(dst []byte, w *state[A, R]) (_ []byte, err error) {
	var flags byte
	if w.awaited {
		flags |= awaitedFlag
	}
	if w.closed {
		flags |= closedFlag
	}
	if w.clockTimer != never {
		flags |= clockTimerFlag
	}
	dst = appendInts(append(dst, flags), w.start, w.end-w.start, w.latest-w.start, w.eventTimer-w.end, w.held, w.changes.count)
	if w.changes.count > 0 {
		dst = appendInts(dst, w.changes.since, int64(w.changes.punctuations))
	}
	if w.clockTimer != never {
		dst = appendInts(dst, w.clockTimer-w.changes.since)
	}
	dst = binary.AppendUvarint(dst, uint64(len(w.standing)))
	for _, pane := range w.standing {
		if o.encoded, err = o.AppendResult(o.encoded[:0], pane.Value); err != nil {
			return nil, err
		}
		dst = appendInts(append(dst, byte(pane.Timing)), pane.Start-w.start, pane.End-w.end, pane.time-w.latest)
		dst = flow.AppendBytes(dst, o.encoded)
	}
	if w.held == 0 {
		return dst, nil
	}
	return o.fold.Append(dst, &w.acc)
}

func appendInts(dst []byte, ints ...int64) []byte {
	for _, n := range ints {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func (o *operator[T, A, R]) decodeState(data []byte) (_ *state[A, R], err error) {
	r := flow.Reader{Data: data}
	flags := r.Byte()
	w := &state[A, R]{awaited: flags&awaitedFlag != 0, closed: flags&closedFlag != 0, clockTimer: never, start: r.Int()}
	w.end, w.latest = w.start+r.Int(), w.start+r.Int()
	w.eventTimer, w.held, w.changes.count = w.end+r.Int(), r.Int(), r.Int()
	if w.changes.count > 0 {
		w.changes.since, w.changes.punctuations = r.Int(), uint64(r.Int())
	}
	if flags&clockTimerFlag != 0 {
		w.clockTimer = w.changes.since + r.Int()
	}
	for range r.Count() {
		pane := Pane[R]{Timing: Timing(r.Byte()), Start: w.start + r.Int(), End: w.end + r.Int(), time: w.latest + r.Int()}
		encoded := r.Bytes()
		if r.Failed() || pane.Timing > Late || o.DecodeResult == nil {
			return nil, flow.ErrMalformed
		}
		if pane.Value, err = o.DecodeResult(encoded); err != nil {
			return nil, fmt.Errorf("its last pane: %w", err)
		}
		if o.Withdraws {
			w.standing = append(w.standing, pane)
		}
	}
	if w.held == 0 || r.Failed() {
		return w, r.Close()
	}
	w.acc, err = o.fold.Decode(r.Data)
	return w, err
}
