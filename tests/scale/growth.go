package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
)

var jobs = []job{
	spread("big-topics", 50_000, func(partitions int) layout { return layout{5, partitions / 5, 1} }),
	spread("small-topics", 20_000, func(partitions int) layout { return layout{partitions / 2, 2, 1} }),
	{"groups", 20_000, joinGroups, verifyGroups},
	{"producers", 100_000, writeAsProducers, verifyProducers},
	{"megabytes", 2000, storeMegabytes, verifyMegabytes},
}

// Costs below these floors are lost in those of the runtime.
const (
	cpuFloorMs    = 20
	memoryFloorMB = 2
)

func growthCheck(flags *flag.FlagSet) func(context.Context) (report, error) {
	var names []string
	for _, j := range jobs {
		names = append(names, j.name)
	}
	only := flags.String("only", "", "run only this `job`: "+strings.Join(names, ", "))
	percent := flags.Int("percent", 100, "size of the jobs, from 1")
	return func(ctx context.Context) (findings report, _ error) {
		if *only != "" && !slices.Contains(names, *only) {
			return nil, fmt.Errorf("-only %q is not one of %s", *only, strings.Join(names, ", "))
		}
		if *percent < 1 {
			return nil, fmt.Errorf("-percent %d must be at least 1", *percent)
		}
		for _, j := range jobs {
			if *only != "" && *only != j.name {
				continue
			}
			size := j.size * *percent / 100
			var costs []cost
			for _, size := range []int{size / growthFactor, size} {
				c, err := j.run(ctx, size, func(*broker) error { return nil })
				if err != nil {
					return findings, err
				}
				costs = append(costs, c)
				log.Printf("%s %d: %v; after kill -9, %v", j.name, size, c.fill, c.restart)
			}
			findings = append(findings, compare(j.name, costs[0], costs[1])...)
		}
		return findings, nil
	}
}

// compare leaves out what an empty broker takes, which would flatter the larger job.
func compare(name string, small, large cost) report {
	cpu := func(p, idle phase) float64 { return (p.cpu - idle.cpu).Seconds() * 1000 }
	memory := func(p, idle phase) float64 { return float64(p.peakBytes-idle.peakBytes) / megabyte }
	return report{
		linear(name+": CPU", "ms", cpu(small.fill, small.idle), cpu(large.fill, large.idle), cpuFloorMs),
		linear(name+": memory", "MB", memory(small.fill, small.idle), memory(large.fill, large.idle), memoryFloorMB),
		linear(name+": CPU after kill -9", "ms", cpu(small.restart, small.idle), cpu(large.restart, large.idle), cpuFloorMs),
		linear(name+": memory after kill -9", "MB", memory(small.restart, small.idle), memory(large.restart, large.idle), memoryFloorMB),
	}
}
