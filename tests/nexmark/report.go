package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	megabyte = 1_000_000

	rateTarget   = 1.5
	memoryTarget = 0.5
	sqlTarget    = 0.7
)

type cell struct {
	query  string
	engine engine
}

// report has the runs whose results were right.
type report map[cell][]figures

// median returns the run with the median rate, and the range of all the rates.
func (r report) median(q query, e engine) (_ summary, found bool) {
	runs := slices.SortedFunc(slices.Values(r[cell{q.name, e}]), func(a, b figures) int { return cmp.Compare(a.rate(), b.rate()) })
	if len(runs) == 0 {
		return summary{}, false
	}
	return summary{runs[len(runs)/2], runs[0].rate(), runs[len(runs)-1].rate()}, true
}

type summary struct {
	figures
	lowestRate, highestRate float64
}

func (f figures) rate() float64 { return float64(f.events) / f.cpu.Seconds() }

func (r report) markdown() string {
	var costs, others, inSQL [][]string
	for _, q := range queries {
		ours, haveOurs := r.median(q, sillage)
		theirs, haveTheirs := r.median(q, kafkaStreams)
		if sql, haveSQL := r.median(q, sillageSQL); haveSQL && haveOurs {
			share := sql.rate() / ours.rate()
			inSQL = append(inSQL, []string{q.name, thousandsPerSecond(sql), ratio(share, share >= sqlTarget), fmt.Sprint(sql.peakBytes / megabyte)})
		}
		if !haveOurs && !haveTheirs {
			continue
		}
		both := func(show func(summary) string) []string {
			cells := make([]string, 2)
			if haveOurs {
				cells[0] = show(ours)
			}
			if haveTheirs {
				cells[1] = show(theirs)
			}
			return cells
		}
		var speed, memory string
		if haveOurs && haveTheirs {
			faster, smaller := ours.rate()/theirs.rate(), float64(ours.peakBytes)/float64(theirs.peakBytes)
			speed, memory = ratio(faster, faster >= rateTarget), ratio(smaller, smaller <= memoryTarget)
		}
		cost := append([]string{q.name + ": " + q.title}, both(thousandsPerSecond)...)
		cost = append(append(cost, speed), both(func(f summary) string { return fmt.Sprint(f.peakBytes / megabyte) })...)
		costs = append(costs, append(cost, memory))

		other := append([]string{q.name}, both(func(f summary) string { return seconds(f.brokerCPU * 1_000_000 / time.Duration(f.events)) })...)
		other = append(other, both(func(f summary) string { return seconds(f.recovery) })...)
		others = append(others, append(other, both(func(f summary) string { return seconds(f.diskLoss) })...))
	}
	return harness.Table(costs, "Query", "Thousand events a CPU-second: Sillage", "Kafka Streams", fmt.Sprint("Ratio, at least ", rateTarget),
		"Peak memory, MB: Sillage", "Kafka Streams", fmt.Sprint("Ratio, at most ", memoryTarget)) +
		harness.Table(others, "Query", "Broker CPU, s per million events: Sillage", "Kafka Streams",
			"Recovery after `kill -9`, s: Sillage", "Kafka Streams", "With a lost disk, s: Sillage", "Kafka Streams") +
		harness.Table(inSQL, "Query", "Thousand events a CPU-second: SQL", fmt.Sprint("Ratio to Go, at least ", sqlTarget), "Peak memory in SQL, MB")
}

func thousandsPerSecond(s summary) string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)", s.rate()/1000, s.lowestRate/1000, s.highestRate/1000)
}

func ratio(value float64, met bool) string {
	if met {
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("**%.2f, missed**", value)
}

func seconds(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", d.Seconds())
}
