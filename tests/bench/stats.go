package main

import "slices"

// median needs at least one sample.
func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile returns the smallest sample that at least percent in a hundred do not exceed.
// It needs at least one sample, and a percent from 1 to 100.
func percentile(samples []float64, percent int) float64 {
	rank := (len(samples)*percent + 99) / 100
	return slices.Sorted(slices.Values(samples))[rank-1]
}

func total(counts []int64) (all int64) {
	for _, count := range counts {
		all += count
	}
	return all
}
