package main

import (
	"slices"
	"testing"
	"time"
)

func TestMedian(t *testing.T) {
	for _, test := range []struct {
		samples []float64
		want    float64
	}{
		{[]float64{7}, 7},
		{[]float64{900, 1, 5}, 5},
		{[]float64{4, 100, 1, 2}, 3},
	} {
		before := slices.Clone(test.samples)
		if got := median(test.samples); got != test.want || !slices.Equal(test.samples, before) {
			t.Errorf("median(%v) = %v and leaves %v, want %v", before, got, test.samples, test.want)
		}
	}
}

func TestPercentile(t *testing.T) {
	for _, test := range []struct{ count, percent, want int }{
		{1, 99, 1}, {10, 99, 10}, {100, 99, 99}, {101, 99, 100}, {1000, 99, 990}, {100, 1, 1}, {100, 100, 100},
	} {
		var countdown []float64
		for i := range test.count {
			countdown = append(countdown, float64(test.count-i))
		}
		if got := percentile(countdown, test.percent); got != float64(test.want) {
			t.Errorf("p%d of 1 to %d = %v, want %d", test.percent, test.count, got, test.want)
		}
	}
}

func TestCostIsPerByteMoved(t *testing.T) {
	spent := cost{elapsed: 4 * time.Second, brokerCPU: 3 * time.Second, clientCPU: time.Second, idleCPU: time.Second / 2, written: 3e9, peak: 7e6}
	want := []figure{
		{brokerCPU, "s/GB", 1.5}, {peakMemory, "MB", 7}, {diskWrites, "B/B", 2},
		{clientCPU, "s/GB", 0.5}, {clientCores, "cores", 0.25}, {rivalCores, "cores", 0.125},
	}
	if got := spent.figures(1.5e9, 0.5e9); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
