package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/stream"
)

func windowCounts(words stream.Stream[string], window stream.Window) stream.Stream[string] {
	panes := stream.Aggregate(stream.KeyBy(words, "by-word", same), "count", window, stream.Count[string]())
	return stream.Map(panes, func(pane stream.Pane[string, int64]) string { return fmt.Sprintf("%s=%d", pane.Key, pane.Value) })
}

func (r *rig) totals() *stream.Pipeline {
	p, words := r.words()
	windowCounts(words, stream.Global()).To(r.out, stream.String())
	return p
}

// endWithTransactions ends the input's first partition with a committed word, and then an aborted one.
func (r *rig) endWithTransactions(word string) {
	client := r.newClient(kgo.TransactionalID(r.job + "-producer"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		r.must(client.BeginTransaction())
		r.must(client.ProduceSync(r.Context(), &kgo.Record{Topic: r.in, Value: []byte(word)}).FirstErr())
		r.must(client.EndTransaction(r.Context(), outcome))
	}
}

func TestABoundedJobStopsAtTheEndsThatItFirstSaw(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	r.send(10, "a", "b")
	r.endWithTransactions("c")
	slow := []stream.RunOption{stream.Bounded(), stream.CommitInterval(time.Minute)}
	cut := r.start(r.totals(), slow...)
	cut.awaitState("running")
	if err := stream.Reset(t.Context(), r.job, r.options()...); !errors.Is(err, stream.ErrRunning) {
		t.Fatalf("resetting a running job gave %v", err)
	}
	if cut.cancel(); !errors.Is(cut.Wait(), context.Canceled) {
		t.Fatalf("a run that was cut short gave %v", cut.Wait())
	}
	later := time.Now().Add(time.Minute)
	r.produce(&kgo.Record{Topic: r.in, Value: []byte("a"), Timestamp: later})

	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			if err := r.run(r.totals(), stream.Bounded(), stream.SessionTimeout(2*time.Second)); err != nil && !errors.Is(err, stream.ErrFinished) {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	r.want(r.out, "a=10", "b=10", "c=1")
	if err := r.run(r.totals(), stream.Bounded()); !errors.Is(err, stream.ErrFinished) {
		t.Fatalf("running a finished job gave %v", err)
	}

	folder := t.TempDir()
	r.must(stream.Reset(t.Context(), r.job, r.options(stream.StartAt(later))...))
	r.must(r.run(r.totals(), stream.Bounded(), stream.StateDir(folder)))
	r.want(r.out, "a=10", "b=10", "c=1", "a=1")

	for range 2 {
		r.must(stream.Delete(t.Context(), r.job, r.options(stream.StateDir(folder))...))
		r.await("the job's topics are gone", func() bool { return len(r.topics()) == 0 })
	}
	if left, err := os.ReadDir(folder); len(left) > 0 || err != nil {
		t.Errorf("the state folder still has %v (%v)", left, err)
	}
	r.wantError(stream.Reset(t.Context(), r.job, r.options()...), "there is no job")
}

func TestAStandaloneRunLeavesOnlyItsResults(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	r.send(10, "a", "b")
	r.endWithTransactions("c")
	folder := t.TempDir()
	r.must(r.run(r.totals(), stream.Standalone(), stream.Bounded(), stream.StateDir(folder), stream.CacheSize(0)))
	r.want(r.out, "a=10", "b=10", "c=1")

	r.out, r.sent["c"] = r.out+"2", 1
	w := r.start(r.counter(), stream.Standalone())
	r.wantCounts()
	r.send(2, "a")
	r.wantCounts()
	w.stop()
	if left, err := os.ReadDir(folder); len(left)+len(r.topics()) > 0 || err != nil {
		t.Errorf("it left %v and %v (%v)", left, r.topics(), err)
	}
}

func TestTheStatusShowsWhatHoldsAWatermarkBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	hour := time.Now().Add(-24 * time.Hour).Truncate(time.Hour)
	at := func(partition int32, minutes int) *kgo.Record {
		return &kgo.Record{Topic: r.in, Partition: partition, Value: []byte("a"), Timestamp: hour.Add(time.Duration(minutes) * time.Minute)}
	}
	p, words := r.words(stream.IngestionTime(0), stream.IdleAfter(0))
	windowCounts(words, stream.Fixed(time.Minute)).To(r.out, stream.String())
	r.produce(at(0, 0), at(0, 30), at(1, 10))
	w := r.start(p)
	r.want(r.out, "a=1")
	r.produce(at(0, 1))
	r.await("the late record is counted, and partition 1 holds the watermark", func() bool {
		late, held := int64(0), 0
		for _, step := range w.Status().Steps {
			late += step.Late
			if step.HeldBy != nil && *step.HeldBy == (stream.SourcePartition{Source: r.in, Partition: 1}) && step.Watermark.Equal(hour.Add(10*time.Minute)) {
				held++
			}
		}
		return late == 1 && held == 2
	})
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w.Collector())
	families, err := registry.Gather()
	r.must(err)
	sums := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.Metric {
			name := family.GetName()
			for _, label := range metric.Label {
				if label.GetName() == "outcome" || label.GetName() == "source_partition" {
					name += " " + label.GetValue()
				}
			}
			sums[name] += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	if sums["sillage_stream_records_total late"] != 1 || sums["sillage_stream_watermark_held_by 1"] != 2 {
		t.Errorf("the metrics are %v", sums)
	}

	r.await("an idle job has stopped committing", func() bool {
		before := w.Status().Commits
		time.Sleep(200 * time.Millisecond) // ten commit intervals
		return w.Status().Commits == before
	})
}

func TestTheStatusKeepsTheCountsOfTasksThatMoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, 4)
	first := r.start(r.counter())
	r.send(10, strings.Fields("a b c d e f g h")...)
	r.wantCounts()
	r.start(r.counter()).awaitTasks()
	r.await("the first worker has given up tasks, and still counts all that it read", func() bool {
		status, read := first.Status(), int64(0)
		for _, step := range slices.Concat(status.Steps, status.Moved) {
			if step.Kind == "topic" {
				read += step.Read
			}
		}
		return len(status.Moved) > 0 && read == 80
	})
}

func TestAPartitionThatEndsInMarkersBecomesIdle(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.endWithTransactions("c")
	r.produce(&kgo.Record{Topic: r.in, Partition: 1, Value: []byte("d"), Timestamp: time.Now().Add(10 * time.Minute)})
	p, words := r.words(stream.IngestionTime(0), stream.IdleAfter(10*time.Millisecond))
	windowCounts(words, stream.Fixed(time.Minute)).To(r.out, stream.String())
	w := r.start(p)
	r.want(r.out, "c=1")
	r.await("there is no lag", func() bool { return w.total("topic", func(s stream.StepStatus) int64 { return s.Lag }) == 0 })
}

func TestAPartitionThatIsFarAheadWaitsAndIsThenRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	began, word := time.Now().Add(-24*time.Hour), strings.Repeat("x", 4000)
	const each = 100
	for i := range each { // a batch for each, so that a fetch brings few
		at := began.Add(time.Duration(i) * time.Second)
		r.produce(
			&kgo.Record{Topic: r.in, Partition: 0, Value: []byte(word), Timestamp: at.Add(time.Hour)},
			&kgo.Record{Topic: r.in, Partition: 1, Value: []byte(word), Timestamp: at})
	}
	var mu sync.Mutex
	var ahead []bool
	var last time.Time
	var longestGap time.Duration
	p, words := r.words(stream.IngestionTime(0))
	windowCounts(stream.MapRecord(words, func(record stream.Record[string]) (stream.Record[string], error) {
		mu.Lock()
		defer mu.Unlock()
		if len(ahead) > 0 && len(ahead) < each {
			longestGap = max(longestGap, time.Since(last))
		}
		last = time.Now()
		ahead, record.Value = append(ahead, record.Time.Sub(began) > 30*time.Minute), "x"
		return record, nil
	}), stream.Fixed(time.Minute))
	w := r.start(p, stream.MaxInFlight(128<<10))
	r.await("all is read", func() bool { return w.total("topic", func(s stream.StepStatus) int64 { return s.Read }) == 2*each })
	w.stop()
	// A pause ends when the watermark stands still for 2 s, as it can on a loaded machine.
	if early := len(slices.DeleteFunc(ahead[:each], func(ahead bool) bool { return !ahead })); early > each*2/5 && longestGap < time.Second {
		t.Errorf("%d of the first %d records came from the partition that is an hour ahead", early, each)
	}
}

func TestALookupAnswersOnlyWithWhatIsCommittedAndCurrent(t *testing.T) {
	t.Parallel()
	r, wire := newRig(t, 2), new(tap)
	defer wire.thaw()
	type worker struct {
		running
		latest stream.Table[string, string]
	}
	start := func(options ...stream.RunOption) worker {
		p, words := r.words()
		latest := stream.KeyBy(words, "by-initial", func(word string) string { return word[:1] }).Table("latest")
		return worker{r.start(p, append(options, shortSession)...), latest}
	}
	has := func(w worker, key, want string) bool {
		value, _, _ := w.latest.Lookup(t.Context(), w.Job, key)
		return value == want
	}
	first := start(wire.option())
	r.send(1, "a1")
	r.await("the value is there", func() bool { return has(first, "a", "a1") })
	if _, found, err := first.latest.Lookup(t.Context(), first.Job, "z"); found || err != nil {
		t.Fatalf("an absent key gave %t, %v", found, err)
	}
	second := start()
	r.await("one worker has the key, and the other says so", func() bool {
		_, _, firstErr := first.latest.Lookup(t.Context(), first.Job, "a")
		_, _, secondErr := second.latest.Lookup(t.Context(), second.Job, "a")
		return errors.Is(firstErr, stream.ErrOtherWorker) && has(second, "a", "a1") || errors.Is(secondErr, stream.ErrOtherWorker) && has(first, "a", "a1")
	})
	second.stop()
	r.await("the first has the key", func() bool { return has(first, "a", "a1") })

	wire.freeze(kmsg.Heartbeat)
	r.await("the worker is frozen", wire.frozen)
	second = start()
	r.send(1, "a2")
	r.await("the heir has the new value", func() bool { return has(second, "a", "a2") })
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if value, _, err := first.latest.Lookup(brief, first.Job, "a"); err == nil {
		t.Errorf("a worker that has lost its task answered %q", value)
	}
}

func TestMistakesInARunAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.wantError(r.counter().Run(t.Context()), "Brokers")
	r.wantError(r.run(r.counter(), stream.CommitInterval(0)), "CommitInterval")
	r.wantError(r.run(r.counter(), stream.SessionTimeout(200*time.Millisecond)), "session timeout of 200ms")

	folder := stream.StateDir(t.TempDir())
	w := r.start(r.counter(), folder, shortSession)
	r.wantError(r.run(r.counter(), folder), "each worker needs its own")
	r.produce(&kgo.Record{Topic: r.job + ".manifest", Value: []byte(`{"sillageStream": 2, "manifest": []}`)})
	r.wantError(w.Wait(), "format version 2")

	r.job += "-foreign"
	r.create(r.job+".manifest", 1)
	r.produce(&kgo.Record{Topic: r.job + ".manifest", Value: []byte(`{"cargo": "tea"}`)})
	r.wantError(r.run(r.counter()), "that no pipeline wrote")
	r.wantError(stream.Delete(t.Context(), r.job, r.options()...), "that no pipeline wrote")
}

func TestAMissingSourceIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.in += "-missing"
	r.wantError(r.run(r.counter()), r.in+" does not exist")
}

func TestWhatIsTooLargeForTheBrokerIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.send(1, "big")
	p, words := r.words()
	stream.Map(words, func(string) string { return strings.Repeat("x", 2<<20) }).To(r.out, stream.String())
	r.wantError(r.run(p), "too large for topic "+r.out)

	p, words = r.words()
	stream.Process(stream.KeyBy(words, "by-word", same, stream.AlreadyPartitioned()), "hoard", stream.Processor[string, string, []byte, string]{
		OnRecord: func(c *stream.Context[string, []byte, string], _ stream.Record[string]) error {
			c.SetState(make([]byte, 9<<20))
			return nil
		},
	})
	r.wantError(r.run(p), `the state of step:hoard for the key "big"`, "8 MiB")
}
