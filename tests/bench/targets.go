package main

import "fmt"

// target is what Sillage's figure, divided by Kafka's, should be.
type target struct {
	relation string // one of those below
	ratio    float64
}

const (
	atLeast = "≥"
	atMost  = "≤"
	below   = "<"
)

func (t target) String() string { return fmt.Sprintf("%s %g", t.relation, t.ratio) }

func (t target) metBy(ratio float64) bool {
	switch t.relation {
	case atLeast:
		return ratio >= t.ratio
	case atMost:
		return ratio <= t.ratio
	}
	return ratio < t.ratio
}

// advantage turns a ratio so that more is better for Sillage.
func (t target) advantage(ratio float64) float64 {
	if t.relation == atLeast {
		return ratio
	}
	return 1 / ratio
}

// goal is a figure with a target, against one of Kafka's sides.
type goal struct {
	figure, against string
	target          target
}

// work is a workload with goals.
type work struct {
	workload, title string
	goals           []goal
}

func worksFor(brokers int) []work {
	loaded := func(goals ...goal) []goal {
		return append(goals, goal{brokerCPU, kafka, target{atMost, 0.7}}, goal{peakMemory, kafka, target{atMost, 0.25}})
	}
	produce := func(against string, ratio float64) goal { return goal{produceRate, against, target{atLeast, ratio}} }
	starting := []goal{{firstWrite, kafka, target{atMost, 0.1}}}
	return []work{
		{"1kb", "1 KB records", loaded(produce(kafka, map[int]float64{1: 1.2, 3: 1}[brokers]))},
		{"keyed", "Keyed 200 B", loaded(produce(kafka, 1.5), produce(kafkaFlushing, 5))},
		{"json-lz4", "JSON, lz4", loaded(produce(kafka, 1))},
		{"json-zstd", "JSON, zstd", loaded(produce(kafka, 1))},
		{"backlog", "Cold backlog", loaded(goal{consumeRate, kafka, target{atLeast, 1}}, produce(kafka, 1))},
		{"latency", "Fixed rate", loaded(goal{latencyP99, kafka, target{atMost, 1.5}}, goal{latencyP99, kafkaFlushing, target{below, 1}})},
		{"start", "Start", starting},
		{"restart", "Restart after kill -9", starting},
	}
}

// comparison is one figure of one workload, on both sides.
type comparison struct {
	goal
	ours, theirs *series
}

func (r *results) compare(brokers int, workload string, g goal) comparison {
	return comparison{g, r.find(seriesKey{brokers, workload, sillage}), r.find(seriesKey{brokers, workload, g.against})}
}

// ratio divides the medians. There is none if a side is missing or failed, even after some runs.
func (c comparison) ratio() (float64, bool) {
	ours, theirs := c.ours.samples(c.figure), c.theirs.samples(c.figure)
	if ours == nil || theirs == nil || c.failed() || median(theirs.Values) == 0 {
		return 0, false
	}
	return median(ours.Values) / median(theirs.Values), true
}

func (c comparison) failed() bool {
	return c.ours != nil && c.ours.Error != "" || c.theirs != nil && c.theirs.Error != ""
}

func (c comparison) verdict() string {
	ratio, ok := c.ratio()
	switch {
	case c.failed():
		return "failed"
	case !ok || c.target == target{}:
		return ""
	case c.target.metBy(ratio):
		return "met"
	}
	return "missed"
}

// busyClientCores is the load from which a client's busiest thread may have been the limit.
const busyClientCores = 0.8

// clientLimited reports whether a rate says more about the client than about the brokers.
func (s *series) clientLimited(figure string) bool {
	client, brokers, load := s.samples(clientCPU), s.samples(brokerCPU), s.samples(clientCores)
	return (figure == produceRate || figure == consumeRate) && client != nil && brokers != nil && load != nil &&
		median(client.Values) > median(brokers.Values) && median(load.Values) >= busyClientCores
}
