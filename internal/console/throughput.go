package console

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	chartSteps     = 60
	maxStepSeconds = 24 * 60 * 60
	maxTimeLookups = 4
)

type throughputView struct {
	StartMs int64 `json:"start_ms"`
	StepMs  int64 `json:"step_ms"`
	// Counts has how far the offsets rose in each step.
	Counts []int64 `json:"counts"`
}

// throughput is read from the log's own index of times, so it needs no stored samples and is the same on every broker.
func (v *visit) throughput(ctx context.Context) (any, error) {
	seconds, _ := strconv.Atoi(v.parameter("step"))
	if seconds < 1 || seconds > maxStepSeconds {
		return nil, statusErrorf(http.StatusBadRequest, "the step is from 1 to %d seconds", maxStepSeconds)
	}
	topic, err := v.Topic(ctx, v.parameter("topic"))
	if err != nil {
		return nil, err
	}
	step := time.Duration(seconds) * time.Second
	start := time.Now().Truncate(time.Second).Add(-chartSteps * step)
	online := inspect.OnlinePartitions(topic)
	var reached [chartSteps + 1]int64
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(maxTimeLookups)
	for i := range reached {
		lookups.Go(func() error {
			offsets, err := v.OffsetsAt(ctx, topic.Topic, start.Add(time.Duration(i)*step), online)
			for _, offset := range offsets {
				reached[i] += offset
			}
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	view := throughputView{StartMs: start.UnixMilli(), StepMs: step.Milliseconds()}
	for i := range chartSteps {
		view.Counts = append(view.Counts, max(0, reached[i+1]-reached[i]))
	}
	return view, nil
}
