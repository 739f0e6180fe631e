package session

import (
	"cmp"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/stream"
)

// Measure sums up the status of one worker.
func Measure(status stream.Status) (progress catalog.Progress) {
	for _, step := range slices.Concat(status.Steps, status.Moved) {
		counts := catalog.Counts{Late: step.Late, Bad: step.Bad}
		switch step.Kind {
		case "topic":
			counts.Read = step.Read
		case "sink":
			counts.Written = step.Written
		}
		progress.Counts = progress.Plus(counts)
	}
	var earliestBusy, latestIdle *int64
	for _, step := range status.Steps {
		if step.Kind == "topic" || step.Kind == "repartitioned" {
			progress.Partitions++
			progress.Lag += step.Lag
		}
		switch at := step.Watermark.UnixMilli(); {
		case step.Watermark.IsZero():
		case !step.Idle && (earliestBusy == nil || at < *earliestBusy):
			earliestBusy = &at
		case step.Idle && (latestIdle == nil || at > *latestIdle):
			latestIdle = &at
		}
	}
	progress.WatermarkMs = cmp.Or(earliestBusy, latestIdle)
	return progress
}
