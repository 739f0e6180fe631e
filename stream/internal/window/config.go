// Package window groups a keyed stream by event time, and decides when each group's result is emitted.
// It is not offered to other programs.
package window

import (
	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/fold"
)

// Shape says which windows a time belongs to, in milliseconds. With neither a Size nor a Gap, there is one for all time.
type Shape struct {
	Size, Every, Offset int64
	Gap                 int64
}

// Global says that one window holds all time.
func (s Shape) Global() bool { return s.Size == 0 && s.Gap == 0 }

// Mode is how the panes of a window relate.
type Mode string

// The modes.
const (
	Accumulating Mode = "accumulating"
	Discarding   Mode = "discarding"
	Retracting   Mode = "retracting"
)

// Timing is where the watermark was when a pane fired.
type Timing byte

// The timings. They are stored.
const (
	Early Timing = iota
	OnTime
	Late
)

// Pane is one result of a window.
type Pane[R any] struct {
	Start, End int64
	Value      R
	Timing     Timing
	time       int64
}

// Config is one step, which takes values T and gives results R.
type Config[T, R any] struct {
	Shape
	// Closes, if set, picks the values that end a session. The values of its sessions are then stored.
	Closes      func(T) bool
	AppendValue func([]byte, T) ([]byte, error)
	DecodeValue func([]byte) (T, error)

	LatenessMillis int64
	// Early and Late fire before and after the watermark reaches a window's end, and may be nil. AtWatermark fires as it does.
	Early, Late  Trigger
	AtWatermark  bool
	Punctuations []func(T) bool

	Mode Mode
	// Withdraws says that a pane may have to be retracted, and so is stored.
	Withdraws    bool
	AppendResult func([]byte, R) ([]byte, error)
	DecodeResult func([]byte) (R, error)

	Emit flow.Emit[Pane[R]]
	// TooLate takes the records that a window had expired for, and may be nil.
	TooLate flow.Emit[T]
}

// Build wires the step into a task.
func Build[T, A, R any](step *flow.Step, config Config[T, R], f fold.Fold[T, A, R]) {
	o := newOperator(step, config, f)
	if config.Gap > 0 {
		buildSessions(o)
	} else {
		buildAligned(o)
	}
}
