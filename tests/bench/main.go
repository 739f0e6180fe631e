// Command bench measures this broker and Apache Kafka 4.4 in alternating runs with
// the same client. It is a tool for this repository, not offered to other programs.
// docs/performance.md describes the method.
//
//	go run ./tests/bench
//	go run ./tests/bench -brokers 3
//	go run ./tests/bench -only sillage -workloads keyed -runs 1 -profile /tmp/profiles
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// plan is what the flags ask for, and what has come of it.
type plan struct {
	systems   []*system
	workloads []workload
	brokers   int
	runs      int

	bytes       int64         // of values, in a run of 1kb
	storedBytes int64         // on all brokers together, for backlog and restart
	rate        float64       // of the latency workload, in MB/s
	duration    time.Duration // of each run that lasts a fixed time
	warmup      time.Duration
	settleLimit time.Duration
	idle        time.Duration // over which idle CPU is averaged

	reportOnly, details  bool
	out, chart, profiles string
	origin               origin
	results              results
}

func main() {
	log.SetFlags(0)
	p, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ok := p.reportOnly || p.measureAll()
	fmt.Print(p.results.markdown(p.details))
	if p.chart != "" {
		if err := os.WriteFile(p.chart, []byte(p.results.svg()), 0o644); err != nil {
			log.Fatal(err)
		}
	}
	if !ok {
		os.Exit(1)
	}
}

func (p *plan) measureAll() bool {
	if runtime.GOOS != "linux" {
		log.Fatal("the benchmark needs Linux, to read the brokers' CPU time and memory")
	}
	if inMemory(os.TempDir()) {
		log.Printf("Warning: %s is in memory, where fsync costs nothing. Set TMPDIR to a folder on a disk.", os.TempDir())
	}
	if err := p.results.save(p.out); err != nil {
		log.Fatal(err)
	}
	debug.SetGCPercent(400) // The client shares its cores with the broker.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process.

	p.progress("Saving the results in %s", p.out)
	defer p.progress("Done")
	return p.execute(ctx)
}

func parseFlags() (*plan, error) {
	p := &plan{origin: origin{time.Now(), "", runtime.NumCPU()}}
	only := flag.String("only", "", "measure only this `broker`: "+harness.CommaList(contenders))
	chosen := flag.String("workloads", "", "comma-separated `names` from "+harness.CommaList(workloads)+" (default those before txn-1)")
	binary := flag.String("binary", "", "measure this prebuilt `file` in place of ./cmd/broker")
	megabytes := flag.Int64("mb", 0, "`megabytes` in each run of 1kb (default 2000, or 900 with -brokers 3)")
	stored := flag.Int64("stored", 10_000, "`megabytes` on all brokers together, for backlog and restart")
	reports := flag.String("report", "", "measure nothing, and report on these comma-separated `files` of results; later ones win")
	flag.IntVar(&p.brokers, "brokers", 1, "brokers of each kind: 1, or 3 for a cluster")
	flag.IntVar(&p.runs, "runs", 5, "runs of each broker")
	flag.Float64Var(&p.rate, "rate", 0, "`MB/s` of the latency workload (default half of the slower broker's result in 1kb)")
	flag.DurationVar(&p.duration, "duration", 2*time.Second, "length of each run that lasts a fixed time")
	flag.DurationVar(&p.warmup, "warmup", 6*time.Second, "least time under each workload before Kafka is measured; 0 skips all warm-ups")
	flag.DurationVar(&p.settleLimit, "settle", 1200*time.Millisecond, "time after a run in which the brokers' work still counts, and the longest wait for quiet before one")
	flag.DurationVar(&p.idle, "idle", 20*time.Second, "length of each run of an idle workload")
	flag.StringVar(&p.out, "out", "", "save the results in this JSON `file`, beside those that it holds (default a new temporary file)")
	flag.StringVar(&p.chart, "chart", "", "draw the ratios and their targets in this SVG `file`")
	flag.StringVar(&p.profiles, "profile", "", "save Sillage's CPU and heap profiles in this `folder`")
	flag.BoolVar(&p.details, "details", false, "report every figure")
	flag.Parse()
	p.origin.Flags = methodFlags()

	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case p.brokers != 1 && p.brokers != 3:
		return nil, errors.New("-brokers must be 1 or 3")
	case p.runs < 1 || *stored < 1 || min(p.duration, p.idle) < time.Millisecond:
		return nil, errors.New("-runs and -stored must be at least 1, and -duration and -idle at least 1ms")
	case *megabytes < 0 || p.rate < 0 || min(p.warmup, p.settleLimit) < 0:
		return nil, errors.New("-mb, -rate, -warmup and -settle must not be negative")
	}
	p.bytes = cmp.Or(*megabytes, map[int]int64{1: 2000, 3: 900}[p.brokers]) * megabyte
	p.storedBytes = *stored * megabyte
	if *binary != "" {
		if err := os.Setenv("SILLAGE_TEST_BINARY", *binary); err != nil {
			return nil, err
		}
	}
	return p, errors.Join(p.selectWork(*only, *chosen), p.load(*reports))
}

// methodFlags returns those given that bear on the figures, which name no file of this machine.
func methodFlags() string {
	var given []string
	flag.Visit(func(f *flag.Flag) {
		switch f.Name {
		case "out", "chart", "details", "binary":
		case "profile":
			given = append(given, "-profile FOLDER")
		default:
			given = append(given, "-"+f.Name+" "+f.Value.String())
		}
	})
	return strings.Join(given, " ")
}

func (p *plan) selectWork(only, names string) error {
	chosen, unknownBroker := harness.Choose(contenders, only)
	for _, c := range chosen {
		p.systems = append(p.systems, &system{contender: c})
	}
	var unknownWorkload error
	p.workloads, unknownWorkload = harness.Choose(slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
		return w.needsCluster && p.brokers == 1 || w.optional && names == ""
	}), names)
	return errors.Join(unknownBroker, unknownWorkload)
}

// load reads the results to report on, or else those to add to.
func (p *plan) load(reports string) (err error) {
	if p.reportOnly = reports != ""; p.reportOnly {
		for path := range strings.SplitSeq(reports, ",") {
			err = errors.Join(err, p.results.merge(path))
		}
		return err
	}
	p.out = cmp.Or(p.out, filepath.Join(os.TempDir(), fmt.Sprintf("sillage-bench-%d-%d.json", p.origin.Began.Unix(), os.Getpid())))
	if err = p.results.merge(p.out); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
