package stream

import (
	"fmt"
	"time"

	"github.com/sillage-io/sillage/stream/internal/window"
)

// maxWindowsPerRecord bounds the work that one record causes.
const maxWindowsPerRecord = 10_000

// Window says how [Aggregate] groups a key's records by event time, and when it emits their result. Its methods return
// changed copies. By default each window fires once, when the watermark reaches its end.
//
// A window holds its start, but not its end. Its durations must be whole milliseconds.
type Window struct {
	kind                     windowKind
	size, every, offset, gap time.Duration
	closes                   any // func(T) bool

	early, late, only *Trigger
	lateness          time.Duration
	lateTopic         *string
	mode              window.Mode
}

type windowKind int

const (
	hoppingWindow windowKind = iota + 1
	sessionWindow
	globalWindow
)

// Fixed windows follow one another, counted from the start of 1970 in UTC.
func Fixed(size time.Duration) Window { return Hopping(size, size) }

// Hopping windows start at regular times. They overlap if size is the greater, up to 10,000 at once. If it is the
// lesser, the records between them are left out.
func Hopping(size, every time.Duration) Window {
	return Window{kind: hoppingWindow, size: size, every: every, mode: window.Accumulating}
}

// Sessions hold records that are less than gap apart, and end gap after their last. A record between two sessions can
// merge them. They cannot take a stream with retractions.
func Sessions(gap time.Duration) Window {
	return Window{kind: sessionWindow, gap: gap, mode: window.Accumulating}
}

// SessionsUntil are [Sessions] that also end a millisecond after a value that closes accepts. Such a value can come out
// of order and split a session, so each session's values are stored until it expires. They cannot be Discarding.
func SessionsUntil[T any](gap time.Duration, closes func(T) bool) Window {
	w := Sessions(gap)
	w.closes = closes
	return w
}

// Global is one window for all time. It ends only with a bounded run, so a live one needs a [Window.Trigger].
func Global() Window { return Window{kind: globalWindow, mode: window.Accumulating} }

// Offset moves fixed or hopping windows later. Days in UTC-5 are Fixed(24 * time.Hour).Offset(5 * time.Hour).
func (w Window) Offset(by time.Duration) Window {
	w.offset = by
	return w
}

// Early also fires, again and again, before the watermark reaches the window's end.
func (w Window) Early(trigger Trigger) Window {
	w.early = &trigger
	return w
}

// Late says when records within the [Window.Lateness] fire. The default is AfterCount(1).
func (w Window) Late(trigger Trigger) Window {
	w.late = &trigger
	return w
}

// Trigger fires by a trigger alone, in place of Early, Late and the watermark. A window that expires with changes
// still fires once more.
func (w Window) Trigger(trigger Trigger) Window {
	w.only = &trigger
	return w
}

// Lateness keeps each window until the watermark is this far past its end. It then expires, and its state is deleted.
// A record for a window that has expired is counted as late, and left out of it.
func (w Window) Lateness(allowed time.Duration) Window {
	w.lateness = allowed
	return w
}

// LateTo writes the records that are counted as late to a topic, encoded as they crossed their [KeyBy].
func (w Window) LateTo(topic string) Window {
	w.lateTopic = &topic
	return w
}

// Discarding makes each pane cover only the records since the last. By default it covers all the window's so far.
func (w Window) Discarding() Window {
	w.mode = window.Discarding
	return w
}

// Retracting precedes each pane with retractions of those that it replaces, so that a later aggregation counts nothing twice.
func (w Window) Retracting() Window {
	w.mode = window.Retracting
	return w
}

func (w Window) firesAgain() bool { return w.early != nil || w.only != nil || w.lateness > 0 }

// shape checks the window, and returns its bounds. retracted says that its input can hold retractions.
func (w Window) shape(retracted bool, refuse func(string, ...any)) window.Shape {
	millis := func(name string, d, least time.Duration) int64 {
		if d%time.Millisecond != 0 {
			refuse("its %s of %v must be whole milliseconds", name, d)
		} else if d < least {
			refuse("its %s of %v must be at least %v", name, d, least)
		}
		return d.Milliseconds()
	}
	millis("lateness", w.lateness, 0)
	switch {
	case w.offset != 0 && w.kind != hoppingWindow:
		refuse("only fixed and hopping windows have an Offset")
	case w.only != nil && (w.early != nil || w.late != nil):
		refuse("Trigger takes the place of Early and Late: give one or the other")
	case w.kind == globalWindow && (w.lateness != 0 || w.late != nil):
		refuse("no record is late for the global window: leave out Lateness and Late")
	case w.late != nil && w.lateness == 0:
		refuse("its Late trigger cannot fire without a Lateness")
	case retracted && w.kind == sessionWindow:
		refuse("its input has retractions, which sessions cannot take")
	case retracted && w.mode == window.Discarding:
		refuse("its input has retractions, which a Discarding window cannot take: it has forgotten what they withdraw")
	case w.closes != nil && w.mode == window.Discarding:
		refuse("SessionsUntil cannot be Discarding: a session can split after its records were emitted")
	}
	var shape window.Shape
	switch w.kind {
	case hoppingWindow:
		shape.Size = millis("size", w.size, time.Millisecond)
		if shape.Every = shape.Size; w.every != w.size {
			shape.Every = millis("hop", w.every, time.Millisecond)
		}
		if shape.Every <= 0 {
			break
		}
		shape.Offset = (millis("offset", w.offset, w.offset)%shape.Every + shape.Every) % shape.Every
		if n := (shape.Size + shape.Every - 1) / shape.Every; n > maxWindowsPerRecord {
			refuse("windows of %v every %v put a record in %d at once, and the limit is %d", w.size, w.every, n, maxWindowsPerRecord)
		}
	case sessionWindow:
		shape.Gap = millis("gap", w.gap, time.Millisecond)
	case globalWindow:
	default:
		refuse("its Window must come from Fixed, Hopping, Sessions, SessionsUntil or Global")
	}
	return shape
}

// describe is stored in manifests, so its words cannot change.
func (w Window) describe(shape window.Shape) string {
	switch {
	case w.kind == hoppingWindow:
		return fmt.Sprintf("%d ms every %d ms from %d ms", shape.Size, shape.Every, shape.Offset)
	case w.kind == globalWindow:
		return "global"
	case w.closes != nil:
		return fmt.Sprintf("sessions with a gap of %d ms or a closing value", shape.Gap)
	}
	return fmt.Sprintf("sessions with a gap of %d ms", shape.Gap)
}
