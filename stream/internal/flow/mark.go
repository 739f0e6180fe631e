package flow

import "math"

// Times are milliseconds since the Unix epoch.
const (
	// Never is the watermark before anything is known.
	Never int64 = math.MinInt64
	// Ended is the watermark once no record can follow.
	Ended int64 = math.MaxInt64
	// MaxTime bounds event times on both sides of the epoch, so that adding a window or a delay cannot overflow.
	MaxTime int64 = 1 << 60
)

// Mark is what an edge of the graph knows of the records still to come.
type Mark struct {
	// At is the watermark: a record that follows with an earlier time is late.
	At int64
	// Idle says that the edge is read to its end and silent, so it holds no other back.
	Idle bool
	// Loading says that some source has not yet been read to where it ended when the job began.
	Loading bool
}

var unheard = Mark{At: Never, Loading: true}

// Combine returns the mark of edges that meet: the earliest of those that are active or, with none, the latest of the idle.
func Combine(marks []Mark) Mark {
	active, idle := Mark{At: Ended}, Mark{At: Never}
	loading := false
	for _, mark := range marks {
		loading = loading || mark.Loading
		if mark.Idle && mark.At != Ended {
			idle = Mark{At: max(idle.At, mark.At), Idle: true}
		} else {
			active.At = min(active.At, mark.At)
		}
	}
	if active.At == Ended && idle.Idle {
		active = idle
	}
	active.Loading = loading
	return active
}

// Shift adds to a time, and leaves Never and Ended as they are.
func Shift(at, byMillis int64) int64 {
	if at == Never || at == Ended {
		return at
	}
	return at + byMillis
}
