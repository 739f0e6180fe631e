package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figure is one measurement from one run.
type figure struct {
	name, unit string
	value      float64
}

func (f figure) String() string { return fmt.Sprintf("%s %s %s", f.name, rounded(f.value), f.unit) }

// report gathers figures. Rows and columns keep the order in which they first came.
type report struct {
	brokers []string
	rows    []row
	samples map[cell][]float64
}

type row struct{ workload, figure, unit string }

type cell struct {
	row
	broker string
}

func (r *report) add(broker, workload string, figures []figure) {
	if r.samples == nil {
		r.samples = map[cell][]float64{}
	}
	r.brokers = appendIfNew(r.brokers, broker)
	for _, f := range figures {
		c := cell{row{workload, f.name, f.unit}, broker}
		r.rows = appendIfNew(r.rows, c.row)
		r.samples[c] = append(r.samples[c], f.value)
	}
}

func appendIfNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// write prints each broker's median and range and, for two brokers, the ratio of their medians.
func (r *report) write(w io.Writer) error {
	heading := append([]string{"workload", "figure", "unit"}, r.brokers...)
	if len(r.brokers) == 2 {
		heading = append(heading, r.brokers[0]+"/"+r.brokers[1])
	}
	lines := []string{strings.Join(heading, "\t")}
	for _, row := range r.rows {
		columns := []string{row.workload, row.figure, row.unit}
		var medians []float64
		for _, broker := range r.brokers {
			samples := r.samples[cell{row, broker}]
			medians = append(medians, median(samples))
			columns = append(columns, fmt.Sprintf("%s (%s-%s)",
				rounded(median(samples)), rounded(slices.Min(samples)), rounded(slices.Max(samples))))
		}
		if len(medians) == 2 && medians[1] != 0 {
			columns = append(columns, rounded(medians[0]/medians[1]))
		}
		lines = append(lines, strings.Join(columns, "\t"))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// rounded keeps three significant digits, or all of a larger whole number.
func rounded(value float64) string {
	decimals := 0
	if value > 0 && value < 100 {
		decimals = 2 - int(math.Floor(math.Log10(value)))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
