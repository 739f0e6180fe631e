package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// The names of the figures that the report looks for.
const (
	produceRate   = "produce"
	consumeRate   = "consume"
	brokerCPU     = "broker CPU"
	clientCPU     = "client CPU"
	clientCores   = "client load"
	peakMemory    = "peak memory"
	diskWrites    = "written to disk"
	latencyP99    = "p99"
	firstWrite    = "first write"
	diskReads     = "read from disk"
	offeredRate   = "offered"
	ceilingRate   = "socket to synced file"
	leaderChanges = "leader changes"
	rivalCores    = "idle rival's load"
)

const (
	quietPeriod = 100 * time.Millisecond
	quietCores  = 0.1 // for each broker
)

// cost is what some work took. The brokers' part includes what they put off until after it.
type cost struct {
	elapsed, brokerCPU, clientCPU time.Duration
	idleCPU                       time.Duration // of the brokers whose turn it was not
	written, read, peak           int64
}

func (t *trial) measure(ctx context.Context, work func() error) (spent cost, _ error) {
	brokers := t.system.brokers
	t.settle(brokers)
	if err := brokers.each(resetResidentPeak); err != nil {
		return spent, err
	}
	before, err := t.counters()
	if err != nil {
		return spent, err
	}
	stopProfile := t.profile(ctx)
	start := time.Now()
	err = work()
	spent.elapsed = time.Since(start)
	t.worked, t.system.worked = t.worked+spent.elapsed, t.system.worked+spent.elapsed
	atEnd, endErr := t.counters()
	if err := errors.Join(err, endErr, stopProfile()); err != nil {
		return spent, err
	}
	flushDirtyPages()
	if !t.warming { // Even a quiet broker may hold writes back for a second.
		time.Sleep(time.Until(start.Add(spent.elapsed + t.settleLimit)))
		flushDirtyPages()
	}
	settled, err := t.counters()
	spent.clientCPU, spent.idleCPU = atEnd.clientCPU-before.clientCPU, atEnd.idleCPU-before.idleCPU
	spent.brokerCPU, spent.peak = settled.brokerCPU-before.brokerCPU, settled.peak
	spent.written, spent.read = settled.written-before.written, settled.read-before.read
	return spent, err
}

func (t *trial) counters() (c cost, _ error) {
	var failures [5]error
	brokers := t.system.brokers
	c.brokerCPU, failures[0] = sum(brokers, harness.CPUTime)
	c.clientCPU, failures[1] = harness.CPUTime(os.Getpid())
	c.written, failures[2] = brokers.writtenToDisk()
	c.read, failures[3] = sum(brokers, readFromDisk)
	c.peak, failures[4] = sum(brokers, residentPeak)
	for _, other := range t.systems {
		if other != t.system {
			used, _ := sum(other.brokers, harness.CPUTime) // A rival that has died fails its own run.
			c.idleCPU += used
		}
	}
	return c, errors.Join(failures[:]...)
}

// settle waits until the brokers' data is on disk and they are quiet, but for the quiet no longer than -settle.
func (p *plan) settle(brokers cluster) {
	flushDirtyPages()
	for start := time.Now(); time.Since(start) < p.settleLimit; {
		before, _ := sum(brokers, harness.CPUTime) // The next reading of the counters reports a dead broker.
		time.Sleep(quietPeriod)
		after, _ := sum(brokers, harness.CPUTime)
		if (after - before).Seconds() < quietCores*quietPeriod.Seconds()*float64(len(brokers)) {
			break
		}
	}
	flushDirtyPages()
}

// figures gives CPU for each byte moved in either direction, and disk writes for each byte produced.
func (c cost) figures(produced, consumed int64) []figure {
	gigabytes := float64(produced+consumed) / gigabyte
	return []figure{
		{brokerCPU, "s/GB", c.brokerCPU.Seconds() / gigabytes},
		{peakMemory, "MB", float64(c.peak) / megabyte},
		{diskWrites, "B/B", float64(c.written) / float64(produced)},
		{clientCPU, "s/GB", c.clientCPU.Seconds() / gigabytes},
		{clientCores, "cores", c.clientCPU.Seconds() / c.elapsed.Seconds()},
		{rivalCores, "cores", max(0, c.idleCPU.Seconds()) / c.elapsed.Seconds()},
	}
}

func rate(name string, bytes int64, elapsed time.Duration) figure {
	return figure{name, "MB/s", float64(bytes) / megabyte / elapsed.Seconds()}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
