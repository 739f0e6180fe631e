package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/tests/harness"
)

const clientMark = " †"

var (
	clusterSizes  = []int{1, 3}
	clusterTitles = map[int]string{1: "One broker", 3: "Three brokers"}
)

// markdown reports on each size of cluster that was measured. With details, it adds every figure.
func (r *results) markdown(details bool) string {
	var sections []string
	for _, brokers := range clusterSizes {
		if len(r.of(brokers)) == 0 {
			continue
		}
		figures := r.targetTable(brokers) + r.costTable(brokers) + r.otherTable(brokers, details)
		notes := r.notes(brokers)
		if strings.Contains(figures, clientMark) {
			notes = slices.Insert(notes, 0, "† The client was the limit, so broker CPU is the better guide.")
		}
		sections = append(sections, fmt.Sprintf("### %s\n\n%s- %s\n", clusterTitles[brokers], figures, strings.Join(notes, "\n- ")))
	}
	return strings.Join(sections, "\n")
}

func (r *results) of(brokers int) []*series {
	return slices.DeleteFunc(slices.Clone(r.Series), func(s *series) bool { return s.Brokers != brokers })
}

func (r *results) targetTable(brokers int) string {
	var rows [][]string
	for _, w := range worksFor(brokers) {
		title := w.title
		for _, g := range w.goals {
			c := r.compare(brokers, w.workload, g)
			if c.theirs == nil && (c.ours == nil || g.against == kafkaFlushing) {
				continue
			}
			verdict := c.verdict()
			if verdict != "" && verdict != "met" {
				verdict = "**" + verdict + "**"
			}
			rows, title = append(rows, append(c.cells(title), g.target.String(), verdict)), ""
		}
	}
	return harness.Table(rows, "Work", "Figure", "Sillage", "Kafka 4.4", "Ratio", "Target", "Result")
}

func (r *results) costTable(brokers int) string {
	var rows [][]string
	for _, w := range worksFor(brokers) {
		row := []string{w.title}
		for _, figure := range []string{diskWrites, clientCPU} {
			c := r.compare(brokers, w.workload, goal{figure: figure, against: kafka})
			row = append(row, c.ours.samples(figure).String(), c.theirs.samples(figure).String())
		}
		if strings.Join(row[1:], "") != "" {
			rows = append(rows, row)
		}
	}
	return harness.Table(rows, "Work", "Disk bytes per byte, Sillage", "Kafka", "Client CPU in s/GB, with Sillage", "With Kafka")
}

// otherTable has the workloads without a target, less their costs. With details it has everything.
func (r *results) otherTable(brokers int, details bool) string {
	var rows [][]string
	listed := map[[3]string]bool{}
	for _, s := range r.of(brokers) {
		hasTarget := slices.ContainsFunc(worksFor(brokers), func(w work) bool { return w.workload == s.Workload })
		if s.Side == machine || hasTarget && !details {
			continue
		}
		against := kafka
		if s.Side == kafkaFlushing {
			against = kafkaFlushing
		}
		for _, f := range s.Figures {
			minor := slices.Contains([]string{peakMemory, diskWrites, clientCores, rivalCores}, f.Name)
			if row := [3]string{s.Workload, f.Name, against}; !listed[row] && (details || !minor) {
				listed[row] = true
				rows = append(rows, r.compare(brokers, s.Workload, goal{figure: f.Name, against: against}).cells("`"+s.Workload+"`"))
			}
		}
	}
	return harness.Table(rows, "Workload", "Figure", "Sillage", "Kafka 4.4", "Ratio")
}

func (c comparison) cells(title string) []string {
	name := c.figure
	if measured := cmp.Or(c.ours.samples(c.figure), c.theirs.samples(c.figure)); measured != nil {
		name += ", " + measured.Unit
	}
	if c.against == kafkaFlushing {
		name += ", against `flush.messages=1`"
	}
	cells := []string{title, name}
	for _, s := range []*series{c.ours, c.theirs} {
		cell := s.samples(c.figure).String()
		if s.clientLimited(c.figure) {
			cell += clientMark
		}
		cells = append(cells, cell)
	}
	if ratio, ok := c.ratio(); ok {
		return append(cells, rounded(ratio))
	}
	return append(cells, "")
}

// notes say what the tables leave out, and what should make a reader doubt them.
func (r *results) notes(brokers int) (notes []string) {
	for _, s := range r.of(brokers) {
		name := fmt.Sprintf("`%s` on %s", s.Workload, s.Side)
		if s.Error != "" {
			cause, _, _ := strings.Cut(s.Error, "\n")
			notes = append(notes, fmt.Sprintf("%s failed: %s", name, cause))
		}
		if changes := s.samples(leaderChanges); changes != nil && slices.Max(changes.Values) > 0 {
			notes = append(notes, fmt.Sprintf("In a run of %s, %.0f partitions changed leader.", name, slices.Max(changes.Values)))
		}
		if reads := s.samples(diskReads); reads != nil && median(reads.Values) < 0.9 {
			notes = append(notes, fmt.Sprintf("%s was not cold: it read %s bytes from disk for each consumed.", name, reads))
		}
		if ceiling := s.samples(ceilingRate); ceiling != nil {
			notes = append(notes, fmt.Sprintf("The machine's ceiling, from a socket to one synced file, is %s MB/s.", ceiling))
		}
		if s.Side != sillage {
			continue
		}
		if offered := s.samples(offeredRate); offered != nil {
			notes = append(notes, fmt.Sprintf("The fixed rate is %s MB/s.", rounded(median(offered.Values))))
		}
		if rival := r.find(seriesKey{brokers, s.Workload, kafka}); rival != nil && !rival.Began.Equal(s.Began) {
			notes = append(notes, fmt.Sprintf("The runs of `%s` did not alternate: each side is from another command.", s.Workload))
		}
	}
	return append(notes, r.commands(brokers)...)
}

// commands lists where the figures came from, with the fewest runs that each workload completed.
func (r *results) commands(brokers int) (lines []string) {
	runs := map[string]map[string]int{}
	for _, s := range r.of(brokers) {
		command := fmt.Sprintf("From `%s` on %d cores", strings.TrimSpace("go run ./tests/bench "+s.Flags), s.Cores)
		if runs[command] == nil {
			runs[command] = map[string]int{}
		}
		count := 0
		if len(s.Figures) > 0 {
			count = len(s.Figures[0].Values)
		}
		if fewest, seen := runs[command][s.Workload]; !seen || count < fewest {
			runs[command][s.Workload] = count
		}
	}
	for _, command := range slices.Sorted(maps.Keys(runs)) {
		var counts []string
		for _, workload := range slices.Sorted(maps.Keys(runs[command])) {
			counts = append(counts, fmt.Sprintf("%s %d", workload, runs[command][workload]))
		}
		lines = append(lines, fmt.Sprintf("%s. Runs: %s.", command, strings.Join(counts, ", ")))
	}
	return lines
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
