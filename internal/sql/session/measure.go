package session

import (
	"cmp"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/stream"
)

// A Meter sums up the statuses of one worker. It keeps the counts of tasks that have moved to another.
type Meter struct{ steps map[stepKey]catalog.Counts }

type stepKey struct {
	kind, name string
	partition  int
}

// Measure takes the latest status.
func (m *Meter) Measure(status stream.Status) (progress catalog.Progress) {
	current := map[stepKey]catalog.Counts{}
	var earliestBusy, latestIdle *int64
	for _, step := range status.Steps {
		counts := catalog.Counts{Late: step.Late, Bad: step.Bad}
		switch step.Kind {
		case "topic":
			counts.Read = step.Read
			fallthrough
		case "repartitioned":
			progress.Partitions++
			progress.Lag += step.Lag
		case "sink":
			counts.Written = step.Written
		}
		key := stepKey{step.Kind, step.Name, step.Partition}
		current[key] = current[key].Plus(counts)
		switch at := step.Watermark.UnixMilli(); {
		case step.Watermark.IsZero():
		case !step.Idle && (earliestBusy == nil || at < *earliestBusy):
			earliestBusy = &at
		case step.Idle && (latestIdle == nil || at > *latestIdle):
			latestIdle = &at
		}
	}
	for key, counts := range m.steps {
		if _, has := current[key]; !has {
			current[key] = counts
		}
	}
	m.steps = current
	for _, counts := range current {
		progress.Counts = progress.Plus(counts)
	}
	progress.WatermarkMs = cmp.Or(earliestBusy, latestIdle)
	return progress
}
