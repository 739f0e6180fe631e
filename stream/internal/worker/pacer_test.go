package worker

import "testing"

func TestALeadPausesAtTheLimitAndResumesAtHalfOfIt(t *testing.T) {
	var l lead
	for i, step := range []struct {
		fed              int
		watermark, floor int64
		tooFar           bool
	}{
		{fed: 5000, watermark: 10, floor: 10},
		{fed: 400, watermark: 20, floor: 10},
		{fed: 400, watermark: 30, floor: 10},
		{fed: 400, watermark: 40, floor: 10, tooFar: true},
		{watermark: 40, floor: 20, tooFar: true},
		{watermark: 40, floor: 30},
	} {
		l.fed = step.fed
		if l.update(step.watermark, step.floor, 1000); l.tooFar != step.tooFar {
			t.Fatalf("step %d: tooFar is %t", i, l.tooFar)
		}
	}
	for watermark := range int64(10_000) {
		l.fed = 100
		l.update(100+watermark, 30, 1000)
	}
	if len(l.stretches) > maxStretches+1 {
		t.Errorf("a floor that is stuck left %d stretches", len(l.stretches))
	}
}
