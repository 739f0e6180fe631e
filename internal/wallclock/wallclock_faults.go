//go:build faults

package wallclock

import (
	"sync/atomic"
	"time"
	"unsafe"
)

var skew atomic.Int64

// SetSkew puts the clock that far ahead of the machine's.
func SetSkew(by time.Duration) { skew.Store(int64(by)) }

// timeLayout is the start of a time.Time that has a monotonic reading.
type timeLayout struct {
	_         uint64
	monotonic time.Duration
}

// Now is time.Now with the skew. As when a real clock is set, the monotonic reading is not affected.
func Now() time.Time {
	now, by := time.Now(), time.Duration(skew.Load())
	skewed := now.Add(by)
	(*timeLayout)(unsafe.Pointer(&skewed)).monotonic -= by // Package time moves only both at once.
	if skewed.Sub(now) != 0 || skewed.UnixNano()-now.UnixNano() != int64(by) {
		panic("wallclock: the layout of time.Time has changed")
	}
	return skewed
}
