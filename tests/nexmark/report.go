package main

import (
	"fmt"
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
type report map[cell]figures

func (f figures) rate() float64 { return float64(f.events) / f.cpu.Seconds() }

func (r report) markdown() string {
	var costs, others, inSQL [][]string
	for _, q := range queries {
		ours, haveOurs := r[cell{q.name, sillage}]
		theirs, haveTheirs := r[cell{q.name, kafkaStreams}]
		if sql, haveSQL := r[cell{q.name, sillageSQL}]; haveSQL && haveOurs {
			share := sql.rate() / ours.rate()
			inSQL = append(inSQL, []string{q.name, thousandsPerSecond(sql), thousandsPerSecond(ours), ratio(share, share >= sqlTarget), fmt.Sprint(sql.peakBytes / megabyte)})
		}
		if !haveOurs && !haveTheirs {
			continue
		}
		both := func(show func(figures) string) []string {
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
		cost = append(append(cost, speed), both(func(f figures) string { return fmt.Sprint(f.peakBytes / megabyte) })...)
		costs = append(costs, append(cost, memory))

		other := append([]string{q.name}, both(func(f figures) string { return seconds(f.brokerCPU * 1_000_000 / time.Duration(f.events)) })...)
		other = append(other, both(func(f figures) string { return seconds(f.recovery) })...)
		others = append(others, append(other, both(func(f figures) string { return seconds(f.diskLoss) })...))
	}
	return harness.Table(costs, "Query", "Thousand events a CPU-second: Sillage", "Kafka Streams", fmt.Sprint("Ratio, at least ", rateTarget),
		"Peak memory, MB: Sillage", "Kafka Streams", fmt.Sprint("Ratio, at most ", memoryTarget)) +
		harness.Table(others, "Query", "Broker CPU, s per million events: Sillage", "Kafka Streams",
			"Recovery after `kill -9`, s: Sillage", "Kafka Streams", "With a lost disk, s: Sillage", "Kafka Streams") +
		harness.Table(inSQL, "Query", "Thousand events a CPU-second: SQL", "Go", fmt.Sprint("Ratio, at least ", sqlTarget), "Peak memory in SQL, MB")
}

func thousandsPerSecond(f figures) string { return fmt.Sprintf("%.0f", f.rate()/1000) }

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
