package log

import "slices"

// Retention says how much of a log is kept. A negative field is no limit.
type Retention struct {
	Ms, Bytes int64
}

// RetainedStart returns the offset that the log starts at once the segments outside keep are gone.
func (l *Log) RetainedStart(keep Retention, nowMs int64) int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	start, remainingBytes := l.state.Start, l.state.SizeBytes()
	for i, seg := range l.state.segments {
		remainingBytes -= seg.sizeBytes
		tooOld := keep.Ms >= 0 && nowMs-seg.newestMs() > keep.Ms
		tooMuch := keep.Bytes >= 0 && remainingBytes >= keep.Bytes
		if !tooOld && !tooMuch {
			break
		}
		start = l.state.segmentEnd(i)
	}
	return start
}

// Trim moves the start forward to offset, at most to the end. It returns the names of
// the files that the log no longer needs, to be removed once a later State is stored.
func (l *Log) Trim(offset int64) (unneeded []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Start = max(l.state.Start, min(offset, l.state.End))
	dropped := 0
	for ; dropped < len(l.state.segments) && l.state.segmentEnd(dropped) <= l.state.Start; dropped++ {
		unneeded = append(unneeded, l.state.segments[dropped].names()...)
	}
	l.state.segments = slices.Delete(l.state.segments, 0, dropped)
	if len(l.state.segments) == 0 {
		l.pending = nil
	}
	return unneeded
}
