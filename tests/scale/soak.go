package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// soakSettings shorten what takes days by default, so that everything which expires does so many times in a run.
var soakSettings = map[string]string{
	"group.initial.rebalance.delay.ms":    "0",
	"log.cleaner.backoff.ms":              "5000",
	"log.cleaner.delete.retention.ms":     "20000",
	"log.cleaner.max.compaction.lag.ms":   "20000",
	"log.retention.check.interval.ms":     "5000",
	"offsets.retention.check.interval.ms": "5000",
	"offsets.retention.minutes":           "1",
	"offsets.topic.num.partitions":        "4",

	"producer.id.expiration.check.interval.ms":                   "5000",
	"producer.id.expiration.ms":                                  "60000",
	"transaction.remove.expired.transaction.cleanup.interval.ms": "5000",
	"transaction.state.log.num.partitions":                       "4",
	"transactional.id.expiration.ms":                             "60000",
}

// gauges are what must stay flat, in the order of broker.sample. Slack is the rise that chance explains.
var gauges = []struct {
	name, unit string
	slack      float64
}{
	{"resident memory", "MB", 4}, {"heap goal", "MB", 1}, {"goroutines", "", 8}, {"descriptors", "", 8}, {"disk", "MB", 4}, {"files", "", 16},
}

func (b *broker) sample(ctx context.Context) ([]float64, error) {
	// The collector's goal follows the live heap, without the sawtooth of garbage.
	m, err := b.metrics(ctx, "process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds")
	if err != nil {
		return nil, err
	}
	bytes, names, err := b.diskUsage()
	return []float64{m[0] / megabyte, m[1] / megabyte, m[2], m[3], float64(bytes) / megabyte, float64(names)}, err
}

func soakCheck(flags *flag.FlagSet) func(context.Context) (report, error) {
	duration := flags.Duration("duration", 20*time.Minute, "length of the run; what expires needs about 3 minutes to level off")
	leak := flags.Bool("leak", false, "turn retention, compaction and expiry off, to see the check fail")
	return func(ctx context.Context) (findings report, _ error) {
		if *duration < time.Second {
			return nil, errors.New("-duration must be at least 1s")
		}
		settings := soakSettings
		if *leak {
			settings = map[string]string{"group.initial.rebalance.delay.ms": "0", "log.cleaner.enable": "false", "log.retention.check.interval.ms": "86400000"}
		}
		err := withBroker(settings, func(b *broker) (err error) {
			findings, err = soak(ctx, b, *duration)
			return err
		})
		return findings, err
	}
}

func soak(ctx context.Context, b *broker, duration time.Duration) (findings report, _ error) {
	if err := createSoakTopics(ctx, b); err != nil {
		return nil, err
	}
	running, ctx := errgroup.WithContext(ctx)
	ended := make(chan struct{})
	rounds := make([]int, len(activities))
	for i, a := range activities {
		running.Go(func() (err error) {
			rounds[i], err = a.repeat(ctx, b, ended)
			return err
		})
	}
	var series [][]float64
	running.Go(func() (err error) {
		defer close(ended)
		series, err = watch(ctx, b, duration)
		return err
	})
	if err := running.Wait(); err != nil {
		return nil, err
	}
	for i, a := range activities {
		log.Printf("%s: %d rounds", a.name, rounds[i])
	}
	for i, gauge := range gauges {
		findings = append(findings, flat(gauge.name, gauge.unit, series[i], gauge.slack))
	}
	return findings, b.Stop()
}

// watch returns the samples of each gauge, and logs some as it goes.
func watch(ctx context.Context, b *broker, duration time.Duration) ([][]float64, error) {
	const interval, loggedEvery = 3 * time.Second, 20
	count := max(int(duration/interval), minSamples)
	ticker := time.NewTicker(duration / time.Duration(count))
	defer ticker.Stop()
	series, began := make([][]float64, len(gauges)), time.Now()
	for n := 1; n <= count; n++ {
		<-ticker.C
		values, err := b.sample(ctx)
		if err != nil {
			return nil, err
		}
		var line []string
		for i, gauge := range gauges {
			series[i] = append(series[i], values[i])
			line = append(line, strings.TrimSpace(fmt.Sprintf("%s %.0f %s", gauge.name, values[i], gauge.unit)))
		}
		if n%loggedEvery == 0 {
			log.Printf("%v: %s", time.Since(began).Round(time.Second), strings.Join(line, ", "))
		}
	}
	return series, nil
}
