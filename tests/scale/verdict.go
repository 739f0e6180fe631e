package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

const megabyte = 1_000_000

// finding is a measured figure, and the most that it may be.
type finding struct {
	name, unit string
	// base is the figure that the limit comes from, or 0 where the limit is fixed.
	base, measured, limit float64
}

// passed is false for a figure that is not a number.
func (f finding) passed() bool { return f.measured <= f.limit }

type report []finding

func (r report) passed() bool {
	return len(r) > 0 && !slices.ContainsFunc(r, func(f finding) bool { return !f.passed() })
}

func (r report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\tUNIT\tBASE\tMEASURED\tLIMIT\tVERDICT") // A Builder cannot fail.
	for _, f := range r {
		base, verdict := "", "ok"
		if f.base != 0 {
			base = fmt.Sprintf("%.1f", f.base)
		}
		if !f.passed() {
			verdict = "FAILED"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%.1f\t%.1f\t%s\n", f.name, f.unit, base, f.measured, f.limit, verdict)
	}
	_ = table.Flush()
	return text.String()
}

const (
	// minSamples leaves three in each quarter, which is the fewest whose median ignores a spike.
	minSamples = 12
	// flatDrift is the share by which a flat figure may rise.
	flatDrift = 0.05
)

// flat compares the median of the last quarter of samples with that of the second. The first is the warm-up.
func flat(name, unit string, samples []float64, slack float64) finding {
	quarter := len(samples) / 4
	base := median(samples[quarter : 2*quarter])
	return finding{name, unit, base, median(samples[len(samples)-quarter:]), base*(1+flatDrift) + slack}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

const (
	growthFactor = 10
	// growthNoise covers caches that a larger job outgrows, and other work on the machine. A quadratic cost would need 10.
	growthNoise = 1.5
)

// linear compares what a job cost with what a job of growthFactor times its size did. A cost below floor is too small to measure.
func linear(name, unit string, small, large, floor float64) finding {
	return finding{name, unit, small, large, max(small, floor) * growthFactor * growthNoise}
}
