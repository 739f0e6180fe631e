// Command nexmark measures the stream layer and Kafka Streams 4.4 on five of Nexmark's queries. It is a tool for this
// repository, not offered to other programs. docs/stream-performance.md describes the method.
//
//	go run ./tests/nexmark
//	go run ./tests/nexmark -only sillage -queries q5 -runs 1 -profile /tmp/profiles
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// plan is what the flags ask for.
type plan struct {
	engines              []engine
	queries              []query
	runs                 int
	warmupEvents, events int
	jvmFlags             string
	streamsSettings      string
	profiles             string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == workerArgument {
		if err := work(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	p, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if runtime.GOOS != "linux" {
		log.Fatal("the benchmark needs Linux, to read the workers' CPU time and memory")
	}
	measured, ok := report{}, true
	for _, q := range p.queries {
		for range p.runs {
			ok = p.measureEach(q, measured) && ok
		}
	}
	fmt.Print(measured.markdown())
	if !ok {
		os.Exit(1)
	}
}

// measureEach runs a query once on each engine.
func (p *plan) measureEach(q query, into report) (ok bool) {
	ok = true
	for _, e := range p.engines {
		if e == sillageSQL && q.sql == "" {
			continue
		}
		began := time.Now()
		f, err := p.measure(context.Background(), e, q)
		if err != nil {
			log.Printf("%s on %s failed: %v", q, e, err)
			ok = false
			continue
		}
		log.Printf("%s on %s: %d results are right; %.0f events a CPU-second, %v of compiling left out, %d MB (took %v)",
			q, e, f.results, f.rate(), f.compilerCPU.Round(time.Millisecond), f.peakBytes/megabyte, time.Since(began).Round(time.Second))
		into[cell{q.name, e}] = append(into[cell{q.name, e}], f)
	}
	return ok
}

func parseFlags() (*plan, error) {
	p := &plan{}
	only := flag.String("only", "", "comma-separated `engines` from "+harness.CommaList(engines)+" (default all)")
	chosen := flag.String("queries", "", "comma-separated `names` from "+harness.CommaList(queries)+" (default all)")
	flag.IntVar(&p.runs, "runs", 3, "runs of each query on each engine")
	flag.IntVar(&p.events, "events", 600_000, "timed events in each run")
	flag.IntVar(&p.warmupEvents, "warmup", 400_000, "`events` that the same process takes first")
	flag.StringVar(&p.jvmFlags, "jvm", "-Xmx256M -XX:+UseParallelGC", "`flags` for Kafka Streams' JVM")
	flag.StringVar(&p.streamsSettings, "streams", "", "more `settings` for Kafka Streams, as name=value, separated by spaces")
	flag.StringVar(&p.profiles, "profile", "", "save Sillage's CPU and heap profiles in this `folder`, and skip the recoveries")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case p.runs < 1 || p.events < 1 || p.warmupEvents < 1:
		return nil, errors.New("-runs, -events and -warmup must be at least 1")
	}
	var unknownEngine, unknownQuery error
	p.engines, unknownEngine = harness.Choose(engines, *only)
	p.queries, unknownQuery = harness.Choose(queries, *chosen)
	return p, errors.Join(unknownEngine, unknownQuery)
}
