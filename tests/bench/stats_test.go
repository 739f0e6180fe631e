package main

import (
	"slices"
	"strings"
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
	got := cost{elapsed: 4 * time.Second, brokerCPU: 3 * time.Second, clientCPU: time.Second}.figures("produce", 2e9)
	want := []figure{{"produce", "MB/s", 500}, {"produce broker CPU", "s/GB", 1.5}, {"produce client CPU", "s/GB", 0.5}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReport(t *testing.T) {
	var r report
	expect := func(want string) {
		t.Helper()
		var got strings.Builder
		if err := r.write(&got); err != nil || "\n"+got.String() != want {
			t.Errorf("got %v and\n%swant%s", err, got.String(), want)
		}
	}
	add := func(broker string, runs ...[2]float64) {
		for _, run := range runs {
			r.add(broker, "w", []figure{{"rate", "MB/s", run[0]}, {"CPU", "s/GB", run[1]}})
		}
	}

	add("ours", [2]float64{1200, 0.04567}, [2]float64{300, 0}, [2]float64{310.4, 12.34})
	expect(`
workload  figure  unit  ours
w         rate    MB/s  310 (300-1200)
w         CPU     s/GB  0.0457 (0-12.3)
`)
	add("theirs", [2]float64{100, 1}, [2]float64{300, 1})
	expect(`
workload  figure  unit  ours             theirs            ours/theirs
w         rate    MB/s  310 (300-1200)   200 (100-300)     1.55
w         CPU     s/GB  0.0457 (0-12.3)  1.00 (1.00-1.00)  0.0457
`)
}
