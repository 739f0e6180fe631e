// Command bench measures this broker and Apache Kafka 4.4 in alternating runs with
// the same client. It is a tool for this repository, not offered to other programs.
// docs/performance.md describes the method.
//
//	go run ./tests/bench
//	go run ./tests/bench -brokers 3
//	go run ./tests/bench -only sillage -workloads throughput-100 -runs 3 -warmup 0
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// plan is what the flags ask for.
type plan struct {
	contenders []contender
	workloads  []workload
	brokers    int
	runs       int
	bytes      int64         // of values, for each workload that runs flat out
	duration   time.Duration // of each workload that runs for a fixed time
	warmup     time.Duration
	idle       time.Duration // over which idle CPU is averaged

	round int // which run this is, from 0
}

func main() {
	log.SetFlags(0)
	p, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if runtime.GOOS != "linux" {
		log.Fatal("the benchmark needs Linux, to read the brokers' CPU time and memory")
	}
	if inMemory(os.TempDir()) {
		log.Printf("Warning: %s is in memory, where fsync costs nothing. Set TMPDIR to a folder on a disk.", os.TempDir())
	}
	debug.SetGCPercent(400) // The client shares its cores with the broker.

	results, err := p.execute(context.Background())
	if err == nil {
		fmt.Printf("Medians and ranges with -brokers %d -runs %d -mb %d -duration %v -warmup %v -idle %v, on %d cores\n\n",
			p.brokers, p.runs, p.bytes/megabyte, p.duration, p.warmup, p.idle, runtime.NumCPU())
		err = results.write(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (p plan, err error) {
	only := flag.String("only", "", "measure only this `broker`: "+commaList(contenders))
	chosen := flag.String("workloads", "", "comma-separated `names` from "+commaList(workloads)+" (default all; kill, cut and idle need -brokers 3)")
	binary := flag.String("binary", "", "measure this prebuilt `file` in place of ./cmd/broker")
	megabytes := flag.Int64("mb", 1000, "`megabytes` that each throughput workload produces in each run")
	flag.IntVar(&p.brokers, "brokers", 1, "brokers of each kind: 1, or 3 for a cluster")
	flag.DurationVar(&p.idle, "idle", 20*time.Second, "length of each idle workload in each run")
	flag.IntVar(&p.runs, "runs", 5, "runs of each broker")
	flag.DurationVar(&p.duration, "duration", 3*time.Second, "length of each latency and txn workload in each run")
	flag.DurationVar(&p.warmup, "warmup", 10*time.Second, "repeat the workloads unmeasured for at least this long after each start")
	flag.Parse()

	if flag.NArg() > 0 {
		return p, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if p.runs < 1 || *megabytes < 1 || min(p.duration, p.idle) < pacingTick {
		return p, fmt.Errorf("-runs and -mb must be at least 1, and -duration and -idle at least %v", pacingTick)
	}
	available := workloads
	switch p.brokers {
	case 1:
		available = slices.DeleteFunc(slices.Clone(workloads), workload.needsOwnCluster)
	case 3:
	default:
		return p, errors.New("-brokers must be 1 or 3")
	}
	p.bytes = *megabytes * megabyte
	var unknownBroker, unknownWorkload error
	p.contenders, unknownBroker = choose(contenders, *only)
	p.workloads, unknownWorkload = choose(available, *chosen)
	if *binary != "" {
		err = os.Setenv("SILLAGE_TEST_BINARY", *binary)
	}
	return p, errors.Join(unknownBroker, unknownWorkload, err)
}

// choose returns the rows of a table that a comma-separated list names, or all for an empty list.
func choose[T fmt.Stringer](table []T, list string) ([]T, error) {
	if list == "" {
		return table, nil
	}
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(table, func(row T) bool { return row.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, commaList(table))
		}
	}
	return slices.DeleteFunc(slices.Clone(table), func(row T) bool { return !slices.Contains(wanted, row.String()) }), nil
}

func commaList[T fmt.Stringer](table []T) string {
	var all []string
	for _, row := range table {
		all = append(all, row.String())
	}
	return strings.Join(all, ", ")
}
