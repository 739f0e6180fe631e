package worker

import (
	"slices"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

const (
	// recordOverheadBytes is a guess at what a record adds to the state beside its own bytes.
	recordOverheadBytes = 32
	// floorPatience is how long partitions stay paused for a watermark that does not move. It rules out a deadlock,
	// whatever that watermark waits for.
	floorPatience = 2 * time.Second
	maxStretches  = 64
)

// pacer keeps a replay's sources abreast. What a partition brings beyond the slowest one's watermark can only wait in
// the state, so it is paused once that is more than limitBytes.
type pacer struct {
	limitBytes   int
	floor        int64
	floorMovedAt time.Time
}

// lead is what a partition has fed beyond the floor.
type lead struct {
	fed       int // since the last update
	stretches []stretch
	tooFar    bool
}

// stretch is bytes that took a partition's watermark up to a time.
type stretch struct {
	watermark int64
	bytes     int
}

// newLead returns nil for an input whose watermark nothing waits for, and for a table, which joins want whole.
func newLead(stage *flow.Stage, node *flow.Node) *lead {
	if node.Source == nil || node.Source.Table || node.Source.ProcessingTime || !slices.Contains(stage.Stored, node) {
		return nil
	}
	return &lead{}
}

// update sets tooFar. remoteFloor is the earliest watermark of other workers' tasks that are catching up, or Ended.
func (p *pacer) update(inlets []*inlet, remoteFloor int64, now time.Time) {
	floor := remoteFloor
	for _, in := range inlets {
		if in.lead != nil && in.lag() > 0 {
			floor = min(floor, in.input.Step.Mark().At)
		}
	}
	if floor != p.floor {
		p.floor, p.floorMovedAt = floor, now
	}
	for _, in := range inlets {
		if in.lead != nil {
			in.lead.update(in.input.Step.Mark().At, floor, p.limitBytes)
			in.lead.tooFar = in.lead.tooFar && now.Sub(p.floorMovedAt) < floorPatience
		}
	}
}

func (l *lead) update(watermark, floor int64, limitBytes int) {
	if l.fed > 0 {
		if last := len(l.stretches) - 1; last >= maxStretches || last >= 0 && l.stretches[last].bytes < limitBytes/maxStretches {
			l.fed += l.stretches[last].bytes
			l.stretches = l.stretches[:last]
		}
		l.stretches, l.fed = append(l.stretches, stretch{watermark, l.fed}), 0
	}
	l.stretches = slices.DeleteFunc(l.stretches, func(s stretch) bool { return s.watermark <= floor })
	ahead := 0
	for _, s := range l.stretches {
		ahead += s.bytes
	}
	l.tooFar = ahead > limitBytes || l.tooFar && ahead > limitBytes/2
}
