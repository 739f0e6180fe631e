package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

func (r *results) markdown(bool) string {
	var out strings.Builder
	for _, s := range r.Series {
		for _, f := range s.Figures {
			fmt.Fprintf(&out, "| %s | %s | %s, %s | %s |\n", s.Workload, s.Side, f.Name, f.Unit, f)
		}
	}
	return out.String()
}

// String is the median, and the range of several runs.
func (s *samples) String() string {
	if s == nil {
		return ""
	}
	if len(s.Values) == 1 {
		return rounded(s.Values[0])
	}
	return fmt.Sprintf("%s (%s-%s)", rounded(median(s.Values)), rounded(slices.Min(s.Values)), rounded(slices.Max(s.Values)))
}

// rounded keeps three significant digits, or all of a larger whole number.
func rounded(value float64) string {
	decimals := 0
	if value > 0 && value < 100 {
		decimals = 2 - int(math.Floor(math.Log10(value)))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
