package worker

import (
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

func TestAnEndFromBeforeAStallIsNotBelieved(t *testing.T) {
	in := newInlet(nil, kafka.Partition{}, bookmark{stop: endless})
	stalled := time.Now()
	resumed := stalled.Add(2 * endTrusted)
	for _, surveyedAt := range []time.Time{{}, stalled, resumed} {
		if in.receive(kafka.Batch{}, surveyedAt); in.quiet(resumed) != surveyedAt.Equal(resumed) {
			t.Errorf("with an end from %v before, quiet is %t", resumed.Sub(surveyedAt), in.quiet(resumed))
		}
	}
}
