package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const findingsShownPerKind = 3

// The kinds of finding that are the runner's own. The others are the checker's.
const (
	brokerFault = "broker-fault"
	stuckMove   = "stuck-move"
	notRun      = "not-run"
)

type finding struct{ kind, text string }

type counts map[string]int

func (c counts) add(more counts) {
	for name, count := range more {
		c[name] += count
	}
}

func (c counts) sum() (total int) {
	for _, count := range c {
		total += count
	}
	return total
}

func (c counts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, c[name]))
	}
	return strings.Join(parts, ", ")
}

// outcome is the result of one seed, or the sum of several.
type outcome struct {
	brokers  int
	took     time.Duration
	faults   counts
	clients  counts
	upkeep   counts // what the brokers did meanwhile
	findings []finding
	keptIn   string
}

func newOutcome() *outcome { return &outcome{faults: counts{}, clients: counts{}, upkeep: counts{}} }

func (o *outcome) add(other *outcome) {
	o.faults.add(other.faults)
	o.clients.add(other.clients)
	o.upkeep.add(other.upkeep)
	o.findings = append(o.findings, other.findings...)
}

func (o *outcome) kindsFound() counts {
	kinds := counts{}
	for _, found := range o.findings {
		kinds[found.kind]++
	}
	return kinds
}

func (o *outcome) print(seed uint64) {
	verdict := "ok"
	if len(o.findings) > 0 {
		verdict = "FAILED: " + o.kindsFound().String()
	}
	fmt.Printf("seed %d: brokers %d, faults %d, %v, %.0f s: %s\n", seed, o.brokers, o.faults.sum(), o.clients, o.took.Seconds(), verdict)
	shown := counts{}
	for _, found := range o.findings {
		if shown[found.kind]++; shown[found.kind] <= findingsShownPerKind {
			fmt.Println("   ", found.text)
		}
	}
	if o.keptIn != "" {
		fmt.Println("    kept in", o.keptIn)
	}
}

func (o *outcome) printTotals(seeds int) {
	fmt.Printf("\nseeds      %d\nfaults     %d: %v\nclients    %v\nbrokers    %v\nanomalies  %d\n",
		seeds, o.faults.sum(), o.faults, o.clients, o.upkeep, len(o.findings))
}
