// Command chaos runs real brokers and clients under a seeded mix of faults, and checks what the clients saw.
// See docs/testing.md.
//
// It is not offered to other programs as a package.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/tests/harness"
)

const maxSeeds = 1_000_000

type options struct {
	seeds    []uint64
	parallel int
	brokers  int
	faults   int
	duration time.Duration
	patience time.Duration
	binary   string
	keepDir  string
	keepAll  bool
	// noTearing makes every power cut drop all that is unsynced.
	noTearing bool
}

func main() {
	var o options
	seeds := flag.String("seeds", "1-3", "the seeds to run, as in 1-100 or 4,7,20-25")
	plant := flag.String("plant", "", "plant a bug, and pass only if it is reported: all, "+strings.Join(bugNames(), ", "))
	flag.IntVar(&o.parallel, "parallel", 1, "how many seeds run at once")
	flag.IntVar(&o.brokers, "brokers", 0, "how many brokers; by default one if the seed is a multiple of 5, else three")
	flag.IntVar(&o.faults, "faults", 14, "how many faults each seed attempts")
	flag.DurationVar(&o.duration, "duration", 9*time.Second, "the time over which they begin")
	flag.DurationVar(&o.patience, "patience", 2*time.Minute, "how long the healed cluster may take before it counts as stuck")
	flag.StringVar(&o.binary, "binary", "", "a broker built with the tag \"faults\", in place of building one")
	flag.StringVar(&o.keepDir, "keep", os.TempDir(), "where a failed seed's history, logs and data go, in a new folder")
	flag.BoolVar(&o.keepAll, "keep-all", false, "keep those of every seed")
	flag.Parse()

	var err error
	if o.seeds, err = parseSeeds(*seeds); err == nil && (flag.NArg() > 0 || o.parallel < 1 || o.brokers < 0 || o.faults < 1 || o.duration <= 0) {
		err = errors.New("it takes only flags, and their numbers must be positive")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	if *plant != "" {
		err = catchBugs(*plant, o)
	} else {
		err = runSeeds(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func parseSeeds(list string) (seeds []uint64, _ error) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		if firstErr != nil || lastErr != nil || last < first || last-first+uint64(len(seeds)) >= maxSeeds {
			return nil, fmt.Errorf("-seeds: %q is not a number or a rising range, or makes more than %d seeds", part, maxSeeds)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}

func runSeeds(o options) (err error) {
	if o.binary == "" {
		if o.binary, err = harness.TaggedBinary("faults"); err != nil {
			return err
		}
	}
	var (
		running errgroup.Group
		mu      sync.Mutex
		total   = newOutcome()
		failed  []uint64
	)
	running.SetLimit(o.parallel)
	for _, seed := range o.seeds {
		running.Go(func() error {
			result := runSeed(seed, o)
			mu.Lock()
			defer mu.Unlock()
			result.print(seed)
			total.add(result)
			if len(result.findings) > 0 {
				failed = append(failed, seed)
			}
			return nil
		})
	}
	_ = running.Wait() // No seed returns an error.
	total.printTotals(len(o.seeds))
	if len(failed) > 0 {
		return fmt.Errorf("these seeds failed: %v", failed)
	}
	return nil
}
