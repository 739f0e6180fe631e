package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sillage-io/sillage/stream"
)

func TestARestartReadsOnlyWhatItsFolderLacks(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	kept, other := stream.StateDir(t.TempDir()), stream.StateDir(t.TempDir())
	runOn := func(folder stream.RunOption, words ...string) (restored int64) {
		w := r.start(r.counter(), folder)
		r.send(1, words...)
		r.wantCounts()
		w.stop()
		return w.Status().Restored
	}
	var many []string
	for i := range 1000 {
		many = append(many, fmt.Sprint("w", i))
	}
	runOn(kept, many...)
	if restored := runOn(kept, "w1"); restored != 0 {
		t.Errorf("a folder that is up to date read %d records of its changelogs", restored)
	}
	if restored := runOn(other, "w1", "w2"); restored < 1000 {
		t.Errorf("an empty folder read %d records of its changelogs, for 1000 keys", restored)
	}
	if restored := runOn(kept, "w1", "w2"); restored == 0 || restored >= 1000 {
		t.Errorf("a folder that lacks two keys read %d records of its changelogs", restored)
	}

	// The same name, topics and offsets, in another life of the job.
	r.must(stream.Delete(t.Context(), r.job, r.options()...))
	r.out += "2"
	runOn(other, "w1")
	runOn(kept, "w1", "w2")
}

// With so little in flight, most commits come while fetched records are still to be processed.
func TestWorkersThatComeAndGoCountEachRecordOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	small := []stream.RunOption{stream.MaxInFlight(64 << 10), stream.CacheSize(0), stream.SessionTimeout(2 * time.Second)}
	words := strings.Fields("a b c d e f g h i j k")
	first := r.start(r.counter(), small...)
	r.send(500, words...)
	second := r.start(r.counter(), small...)
	second.awaitTasks()
	r.send(500, words...)
	first.stop()
	r.send(100, words...)
	r.wantCounts()
	r.await("the repartition has been trimmed", func() bool {
		starts, err := r.admin.ListStartOffsets(t.Context(), r.job+".repartition.by-word.1")
		trimmed := 0
		starts.Each(func(start kadm.ListedOffset) {
			if start.Offset > 0 {
				trimmed++
			}
		})
		return err == nil && trimmed == 3
	})
	second.stop()
}

func TestAWorkerPausedInACommitIsFenced(t *testing.T) {
	t.Parallel()
	for _, at := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(at.Name(), func(t *testing.T) {
			t.Parallel()
			r, wire := newRig(t, 1), new(tap)
			defer wire.thaw()
			// Its transaction would outlast the test, so the other worker must abort it.
			zombie := r.start(r.counter(), wire.option(), shortSession, stream.CommitInterval(5*time.Minute), stream.MaxInFlight(64<<10))
			zombie.awaitState("running")
			wire.freeze(at)
			r.send(200, strings.Repeat("x", 1000))
			r.await("the worker is frozen", wire.frozen)

			heir := r.start(r.counter(), shortSession)
			r.wantCounts()
			wire.thaw()
			zombie.stop()
			r.send(1, "y")
			r.wantCounts()
			heir.stop()
		})
	}
}

func TestAPausedWorkerCannotCommitATimer(t *testing.T) {
	t.Parallel()
	r, wire := newRig(t, 1), new(tap)
	defer wire.thaw()
	alarms := func(ring func() bool) *stream.Pipeline {
		type alarm = stream.Context[string, int, string]
		snooze := func(c *alarm) error {
			c.SetTimer(stream.Timer{At: c.Now().Add(10 * time.Millisecond), ByClock: true})
			return nil
		}
		p, words := r.words()
		stream.Process(stream.KeyBy(words, "by-word", same, stream.AlreadyPartitioned()), "alarm", stream.Processor[string, string, int, string]{
			OnRecord: func(c *alarm, _ stream.Record[string]) error { c.Emit("set"); return snooze(c) },
			OnTimer: func(c *alarm, _ stream.Timer) error {
				if !ring() {
					return snooze(c)
				}
				c.Emit("rang")
				return nil
			},
		}).To(r.out, stream.String())
		return p
	}
	// The zombie stops inside its timer, with no transaction open, and so has a valid producer when it goes on.
	var due atomic.Bool
	resume, release := context.WithCancel(t.Context())
	defer release()
	zombie := r.start(alarms(func() bool {
		if !due.Load() {
			return false
		}
		wire.freeze(kmsg.Heartbeat)
		<-resume.Done()
		return true
	}), wire.option(), shortSession)
	r.send(1, "a")
	r.want(r.out, "set")
	due.Store(true)
	r.await("the worker is frozen", wire.frozen)

	r.start(alarms(func() bool { return true }), shortSession)
	r.want(r.out, "set", "rang")
	wire.thaw()
	release()
	zombie.stop()
	r.want(r.out, "set", "rang")
}

func TestACommitWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	r, wire := newRig(t, 1), new(tap)
	p, words := r.words()
	count(stream.KeyBy(words, "by-word", same, stream.AlreadyPartitioned()), "count").To(r.out, stream.String())
	w := r.start(p, wire.option(), stream.ClientOptions(kgo.RequestRetries(0)))
	r.send(1, "a")
	r.wantCounts()
	r.await("the commit is done", func() bool { return w.total("sink", func(s stream.StepStatus) int64 { return s.Written }) == 1 })
	wire.unanswered.Store(1)
	r.send(3, "a")
	r.await("the worker has read its own commit from the changelog", func() bool { return w.Status().Restored > 0 })
	r.send(1, "a")
	r.wantCounts()
}

func TestAClusterWithTheClassicProtocolWorksToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.send(5, "a", "b", "c")
	old := kversion.Stable()
	old.SetMaxKeyVersion(int16(kmsg.ApiVersions), 2) // which tells of no features
	r.must(r.run(r.counter(), stream.Bounded(), stream.ClientOptions(kgo.MaxVersions(old))))
	r.wantCounts()
}

func TestAWorkerTakesOverAtOnceFromAKilledOneWithItsFolder(t *testing.T) {
	t.Parallel()
	r, wire := newRig(t, 1), new(tap)
	defer wire.thaw()
	folder, afterKill := t.TempDir(), t.TempDir()
	forEver := stream.SessionTimeout(20 * time.Minute)
	r.start(r.counter(), wire.option(), forEver, stream.StateDir(folder))
	r.send(1, "a")
	r.wantCounts()
	wire.freeze(kmsg.EndTxn)
	r.send(1, "a")
	r.await("the worker is frozen", wire.frozen)

	label, err := os.ReadFile(filepath.Join(folder, r.job, "stream.json"))
	r.must(errors.Join(err, os.Mkdir(filepath.Join(afterKill, r.job), 0o700)))
	r.must(os.WriteFile(filepath.Join(afterKill, r.job, "stream.json"), label, 0o600))
	r.start(r.counter(), forEver, stream.StateDir(afterKill))
	r.wantCounts()
}

// withDatabase is the counter, with a custom sink too.
func (r *rig) withDatabase(write func() error) *stream.Pipeline {
	p, words := r.words()
	counts := count(stream.KeyBy(words, "by-word", same), "count")
	counts.To(r.out, stream.String())
	counts.ToSink("database", stream.SinkFunc[string](func(context.Context, []stream.Record[string]) error { return write() }))
	return p
}

func TestAnOutageGoesBackToTheLastCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	var up atomic.Bool
	w := r.start(r.withDatabase(func() error {
		if !up.Load() {
			return fmt.Errorf("no route: %w", stream.ErrUnavailable)
		}
		return nil
	}))
	r.send(3, "a")
	r.await("the worker says why it retries", func() bool { return strings.Contains(w.Status().Error, "no route") })
	up.Store(true)
	r.wantCounts()
}

func TestAtLeastOnceRepeatsResultsButNotTheirEffectOnState(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	outcomes := make(chan error, 1)
	defer close(outcomes)
	r.start(r.withDatabase(func() error { return <-outcomes }), stream.AtLeastOnce())
	r.send(1, "a")
	r.want(r.out, "a=1") // while the commit waits for the database
	outcomes <- stream.ErrUnavailable
	r.want(r.out, "a=1", "a=1")
}

func TestABadRecordFailsTheRunAndCommitsNothingOfIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	build := func() *stream.Pipeline {
		p, words := r.words()
		stream.FlatMap(words, func(word string, emit func(string)) error {
			if emit(word); word == "bad" {
				return errors.New("a bad word")
			}
			return nil
		}).To(r.out, stream.String())
		return p
	}
	w := r.start(build())
	r.send(1, "a")
	r.want(r.out, "a")
	r.send(1, "bad", "c")
	r.wantError(w.Wait(), "topic "+r.in+", partition 0, offset 1", "a bad word")
	r.want(r.out, "a")

	p := build()
	p.DeadLetters(r.job + "-dead")
	r.start(p)
	r.want(r.out, "a", "bad", "c")
	r.want(r.job+"-dead", "bad")
}

func TestInputThatWasRemovedIsNotSkipped(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	w := r.start(r.counter())
	r.send(1, "a")
	r.wantCounts()
	w.stop()
	r.send(3, "b")
	offsets := kadm.Offsets{}
	offsets.AddOffset(r.in, 0, 3, -1)
	_, err := r.admin.DeleteRecords(t.Context(), offsets)
	r.must(err)
	r.wantError(r.run(r.counter()), "offsets 1 to 2 were removed")

	_, err = r.admin.DeleteTopic(t.Context(), r.job+".changelog.1-1")
	r.must(err)
	r.must(stream.Reset(t.Context(), r.job, r.options()...))
	r.start(r.counter())
	r.want(r.out, "a=1", "b=1")
}

type numbers struct{ upTo, failAt *atomic.Int64 }

func (n numbers) Read(ctx context.Context, position []byte, emit func(stream.Record[string], []byte) error) error {
	for i := int64(len(position)); i < n.upTo.Load(); i++ {
		if i > 0 && n.failAt.CompareAndSwap(i, 0) {
			return stream.ErrUnavailable
		}
		if err := emit(stream.Record[string]{Value: "n"}, make([]byte, i+1)); err != nil {
			return err
		}
	}
	return nil
}

func TestACustomSourceResumesAndEndsItsJob(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	source := numbers{new(atomic.Int64), new(atomic.Int64)}
	source.upTo.Store(3000)
	source.failAt.Store(2500)
	p := stream.New(r.job)
	count(stream.KeyBy(stream.FromSource(p, "numbers", source), "by-word", same), "count").To(r.out, stream.String())
	w := r.start(p, stream.MaxInFlight(64<<10), stream.CommitInterval(time.Millisecond))
	r.must(w.Wait())
	r.sent["n"] = 3000
	r.wantCounts()
	if state := w.Status().State; state != "finished" {
		t.Errorf("the worker is %s", state)
	}
}
