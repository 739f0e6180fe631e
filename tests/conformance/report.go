package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	// skippedChecks is what an ETL test logs when it passes without looking at its results.
	skippedChecks = "skipping validation"
	// skipsOnKafka needs a broker that does not advertise Produce v2. Kafka 4.4 advertises it too.
	skipsOnKafka = "TestIssueProduceBrokerTooOldFailsRecords"

	// racyTest polls until it has seen two topics, and counts __consumer_offsets, which it also reads, as one.
	// So it stops before its patience is over, and fails, if that topic's broker answers before the second's.
	racyTest, racyTestPatienceSeconds = "Test848RegexBrokerResolves", 30

	keptLines = 60
)

// An event is a line of `go test -json`. Test is empty for the package itself.
type event struct {
	Action, Test, Output string
	Elapsed              float64
}

type outcome struct {
	action    string // pass, fail or skip; empty while the test runs
	seconds   float64
	unchecked bool
	lastLines []string
}

// A report holds what became of each test and subtest.
type report struct{ tests map[string]*outcome }

// readReport follows a run. It writes a line to progress for each test that ends, and all output to echo.
func readReport(events io.Reader, progress, echo io.Writer) (*report, error) {
	r := &report{tests: map[string]*outcome{}}
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return r, nil
		} else if err != nil {
			return nil, fmt.Errorf("read the output of go test: %w", err)
		}
		test := r.tests[e.Test]
		if test == nil {
			test = &outcome{}
			r.tests[e.Test] = test
		}
		switch e.Action {
		case "output", "build-output":
			_, _ = io.WriteString(echo, e.Output)
			test.unchecked = test.unchecked || strings.Contains(e.Output, skippedChecks)
			test.lastLines = append(test.lastLines[max(len(test.lastLines)-keptLines+1, 0):], e.Output)
		case "pass", "fail", "skip":
			if test.action, test.seconds = e.Action, e.Elapsed; e.Test != "" {
				_, _ = fmt.Fprintf(progress, "%s %6.1fs  %s\n", e.Action, e.Elapsed, e.Test)
			}
		}
	}
}

// verdict is stricter than go test: nothing may be skipped, and at least expected top-level tests must have run.
func (r *report) verdict(expected int) error {
	var problems []error
	topLevel := 0
	for _, name := range slices.Sorted(maps.Keys(r.tests)) {
		if name != "" && !strings.Contains(name, "/") {
			topLevel++
		}
		var problem string
		test := r.tests[name]
		switch {
		case test.action == "fail":
			problem = "failed"
		case test.action == "":
			problem = "did not end"
		case test.action == "skip" && name != skipsOnKafka:
			problem = "was skipped"
		case test.unchecked:
			problem = "skipped its checks after STALE_MEMBER_EPOCH"
		default:
			continue
		}
		if name == "" {
			name = suitePackage
		}
		problems = append(problems, fmt.Errorf("%s %s:\n%s", name, problem, strings.Join(test.lastLines, "")))
	}
	if topLevel < expected {
		problems = append(problems, fmt.Errorf("%d tests ran, of at least %d", topLevel, expected))
	}
	return errors.Join(problems...)
}

// lostOnlyTheRace reports whether racyTest stopped polling too soon, and nothing else failed.
func (r *report) lostOnlyTheRace() bool {
	for name, test := range r.tests {
		if name != "" && name != racyTest && (test.action == "fail" || test.action == "" || test.unchecked) {
			return false
		}
	}
	test := r.tests[racyTest]
	return test != nil && test.action == "fail" && test.seconds < racyTestPatienceSeconds &&
		strings.Contains(strings.Join(test.lastLines, ""), "did not consume from")
}

func (r *report) summary() string {
	counts := map[string]int{}
	for name, test := range r.tests {
		if name != "" {
			counts[test.action]++
		}
	}
	return fmt.Sprintf("%d tests and subtests passed, %d skipped as on Kafka,", counts["pass"], counts["skip"])
}
