package stream

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector returns [Job.Status] as Prometheus metrics, each with the job's name in the label "pipeline".
func (j *Job) Collector() prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("sillage_stream_"+name, help, labels, prometheus.Labels{"pipeline": j.name})
	}
	ofStep := func(name, help string, labels ...string) *prometheus.Desc {
		return describe(name, help, append([]string{"kind", "step", "partition"}, labels...)...)
	}
	return &jobCollector{
		job:       j,
		state:     describe("state", "1 for what the worker is doing.", "state"),
		commits:   describe("commits_total", "Transactions committed."),
		restored:  describe("restored_records_total", "Records read from changelogs."),
		records:   ofStep("records_total", "Records read, written, late, bad, dated too far ahead, or tombstones passed over.", "outcome"),
		lag:       ofStep("lag_offsets", "Offsets between the next to be read and the partition's end."),
		paused:    ofStep("paused", "1 while a partition waits for the others' watermarks."),
		watermark: ofStep("watermark_seconds", "The watermark, as a Unix time."),
		idle:      ofStep("idle", "1 while the step's input is read to its end and silent."),
		heldBy:    ofStep("watermark_held_by", "1 for the source's partition that the watermark waits for.", "source", "source_partition"),
	}
}

type jobCollector struct {
	job                                           *Job
	state, commits, restored                      *prometheus.Desc
	records, lag, paused, watermark, idle, heldBy *prometheus.Desc
}

func (c *jobCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.state, c.commits, c.restored, c.records, c.lag, c.paused, c.watermark, c.idle, c.heldBy} {
		descs <- desc
	}
}

func (c *jobCollector) Collect(metrics chan<- prometheus.Metric) {
	status := c.job.Status()
	metrics <- prometheus.MustNewConstMetric(c.state, prometheus.GaugeValue, 1, status.State)
	metrics <- prometheus.MustNewConstMetric(c.commits, prometheus.CounterValue, float64(status.Commits))
	metrics <- prometheus.MustNewConstMetric(c.restored, prometheus.CounterValue, float64(status.Restored))
	for _, step := range mergeNamesakes(status.Steps) {
		c.collectStep(metrics, step)
	}
}

// mergeNamesakes adds up the counts of steps that would have the same labels, such as two sinks of one topic.
func mergeNamesakes(steps []StepStatus) (merged []StepStatus) {
	places := map[StepStatus]int{}
	for _, step := range steps {
		labels := StepStatus{Kind: step.Kind, Name: step.Name, Partition: step.Partition}
		if place, seen := places[labels]; seen {
			merged[place].Written += step.Written
			merged[place].Bad += step.Bad
			continue
		}
		places[labels], merged = len(merged), append(merged, step)
	}
	return merged
}

func (c *jobCollector) collectStep(metrics chan<- prometheus.Metric, step StepStatus) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{step.Kind, step.Name, strconv.Itoa(step.Partition)}, labels...)...)
	}
	flag := map[bool]float64{true: 1}
	for outcome, count := range map[string]int64{
		"read": step.Read, "written": step.Written, "late": step.Late, "bad": step.Bad, "ahead": step.Ahead, "tombstone": step.Tombstones,
	} {
		emit(c.records, prometheus.CounterValue, float64(count), outcome)
	}
	if step.Kind == "topic" || step.Kind == "repartitioned" {
		emit(c.lag, prometheus.GaugeValue, float64(step.Lag))
		emit(c.paused, prometheus.GaugeValue, flag[step.Paused])
	}
	emit(c.idle, prometheus.GaugeValue, flag[step.Idle])
	if !step.Watermark.IsZero() {
		emit(c.watermark, prometheus.GaugeValue, float64(step.Watermark.UnixMilli())/1000)
	}
	if step.HeldBy != nil {
		emit(c.heldBy, prometheus.GaugeValue, 1, step.HeldBy.Source, strconv.Itoa(step.HeldBy.Partition))
	}
}
