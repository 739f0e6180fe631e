package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	commitTimeout = 5 * time.Second
	atomicBytes   = 8 << 20
)

// diary is a machine that remembers words, and writes "alarm" when its deadline passes.
type diary struct {
	words    []string
	unsaved  []protocol.Record
	deadline time.Time
	ticks    int
	parked   func(string)
}

func (d *diary) Replay(record protocol.Record) error {
	if string(record.Value) == "unreadable" {
		return errors.New("unreadable")
	}
	d.words = append(d.words, string(record.Value))
	return nil
}

func (d *diary) Start(context.Context) error {
	d.deadline = time.Now().Add(time.Hour)
	return nil
}

func (d *diary) Tick(now time.Time) {
	d.ticks++
	if !now.Before(d.deadline) {
		d.deadline = now.Add(time.Hour)
		d.parked("rung")
		d.write("alarm")
	}
}

func (d *diary) Deadline() time.Time { return d.deadline }

func (d *diary) TakeRecords() ([]protocol.Record, error) {
	records := d.unsaved
	d.unsaved = nil
	return records, nil
}

func (d *diary) write(words ...string) {
	for _, word := range words {
		d.words = append(d.words, word)
		d.unsaved = append(d.unsaved, protocol.Record{Value: []byte(word)})
	}
}

// world is a topic of one partition, whose appends finish when the test says so.
type world struct {
	t        *testing.T
	runtime  *Runtime[*diary]
	outcomes chan error
	stopping chan struct{}

	mu       sync.Mutex
	epoch    int32
	leads    bool
	deposed  bool // another broker leads, and this one has not heard
	batches  []protocol.Batch
	doubtful []protocol.Batch // their append failed, and the next barrier will find them committed
	readTime time.Duration
}

type epochLog struct {
	*world
	epoch int32
}

func inWorld(t *testing.T, story func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, leads: true, outcomes: make(chan error), stopping: make(chan struct{})}
		w.runtime = New(Config[*diary]{
			Topic: w, NewMachine: func(Log) *diary { return new(diary) }, CommitTimeout: commitTimeout,
			AtomicBytes: atomicBytes, Stopping: w.stopping, Logger: slog.New(slog.DiscardHandler),
		})
		defer w.runtime.Close()
		story(w)
	})
}

func (w *world) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
}

func (w *world) Partitions() int32 { return 1 }

func (w *world) Led(partition int32) (Log, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return epochLog{w, w.epoch}, w.leads && partition == 0
}

func (l epochLog) Leadership() Leadership { return Leadership{Epoch: l.epoch} }

func (l epochLog) Barrier(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deposed || l.epoch != l.world.epoch {
		return kerr.NotLeaderForPartition
	}
	if l.doubtful != nil {
		l.batches, l.doubtful = append(l.batches, l.doubtful...), nil
	}
	return nil
}

func (l epochLog) Read(_ context.Context, visit func(protocol.Batch) error) error {
	l.mu.Lock()
	batches, readTime := l.batches, l.readTime
	l.mu.Unlock()
	time.Sleep(readTime)
	for _, batch := range batches {
		if err := visit(batch); err != nil {
			return err
		}
	}
	return nil
}

func (l epochLog) Append(ctx context.Context, batches []Batch) (err error) {
	select {
	case err = <-l.outcomes:
	case <-ctx.Done():
		return ctx.Err()
	}
	l.change(func() {
		for _, batch := range batches {
			if err != nil {
				l.doubtful = append(l.doubtful, batch.Batch)
			} else {
				l.batches = append(l.batches, batch.Batch)
			}
		}
	})
	return err
}

func batchOf(word string) protocol.Batch {
	return protocol.NewBatch([]protocol.Record{{Value: []byte(word)}})
}

// request is a call that runs in the background.
type request struct {
	t      *testing.T
	done   chan struct{}
	answer string
}

func (w *world) request(call func(context.Context, *Partition[*diary]) (string, error)) *request {
	r := &request{t: w.t, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		p, err := w.runtime.Partition(w.t.Context(), 0)
		if err == nil {
			r.answer, err = call(w.t.Context(), p)
		}
		if code, ok := errors.AsType[*kerr.Error](err); ok {
			r.answer = code.Message
		}
	}()
	synctest.Wait()
	return r
}

// write answers with all the words that the machine has, so with none given it is a read.
func (w *world) write(words ...string) *request {
	return w.request(func(ctx context.Context, p *Partition[*diary]) (answer string, err error) {
		err = p.Do(ctx, func(d *diary, _ time.Time) {
			d.write(words...)
			answer = strings.Join(d.words, " ")
		})
		return answer, err
	})
}

func (w *world) parkForAMinute() *request {
	return w.request(func(ctx context.Context, p *Partition[*diary]) (string, error) {
		return Park(ctx, p, func(d *diary, now time.Time, reply func(string)) {
			d.parked, d.deadline = reply, now.Add(time.Minute)
		})
	})
}

func (r *request) expect(want string) {
	r.t.Helper()
	synctest.Wait()
	got := "waiting"
	if isClosed(r.done) {
		got = r.answer
	}
	if got != want {
		r.t.Fatalf("got %.80q, want %q", got, want)
	}
}

func (w *world) expectBatchSizes(want ...int32) {
	w.t.Helper()
	synctest.Wait()
	var got []int32
	for _, batch := range w.batches {
		got = append(got, batch.RecordCount())
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("got batches of %v records, want %v", got, want)
	}
}

func TestRepliesWaitForWhatTheySawAndWritesShareABatch(t *testing.T) {
	inWorld(t, func(w *world) {
		first, read, second, third := w.write("a"), w.write(), w.write("b"), w.write("c")
		first.expect("waiting")
		read.expect("waiting")
		w.outcomes <- nil
		first.expect("a")
		read.expect("a")
		second.expect("waiting")
		w.outcomes <- nil
		second.expect("a b")
		third.expect("a b c")
		w.expectBatchSizes(1, 2)
	})
}

func TestFailedAppendReloadsFromTheLog(t *testing.T) {
	inWorld(t, func(w *world) {
		parked, doubtful, queued := w.parkForAMinute(), w.write("a"), w.write("b")
		w.outcomes <- errors.New("outcome unknown")
		for _, r := range []*request{parked, doubtful, queued} {
			r.expect("NOT_COORDINATOR")
		}
		time.Sleep(firstRetryDelay)
		synctest.Wait()
		w.write().expect("a")
	})
}

func TestLeadershipMovesAwayAndBack(t *testing.T) {
	inWorld(t, func(w *world) {
		parked, lost := w.parkForAMinute(), w.write("lost")
		w.change(func() { w.leads = false })
		w.runtime.Reconcile()
		parked.expect("NOT_COORDINATOR")
		lost.expect("NOT_COORDINATOR")
		w.write().expect("NOT_COORDINATOR")

		w.change(func() { w.leads, w.epoch, w.batches = true, 2, []protocol.Batch{batchOf("theirs")} })
		w.write().expect("theirs")
		// Away and back again before any notice.
		w.change(func() { w.epoch, w.batches = 4, append(w.batches, batchOf("too")) })
		w.write().expect("theirs too")
	})
}

func TestBarrierStopsAReadFromADeposedLeader(t *testing.T) {
	inWorld(t, func(w *world) {
		barrier := func(ctx context.Context, p *Partition[*diary]) (string, error) { return "passed", p.Barrier(ctx) }
		w.request(barrier).expect("passed")
		w.change(func() { w.deposed = true })
		w.request(barrier).expect("NOT_COORDINATOR")
	})
}

func TestTimerAnswersAParkedRequestOnceItsRecordsCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		parked := w.parkForAMinute()
		time.Sleep(time.Minute)
		parked.expect("waiting")
		w.outcomes <- nil
		parked.expect("rung")
	})
}

func TestStoppingSendsParkedRequestsAway(t *testing.T) {
	inWorld(t, func(w *world) {
		parked := w.parkForAMinute()
		close(w.stopping)
		parked.expect("NOT_COORDINATOR")
	})
}

func TestStalledLogTimesRequestsOutAndBoundsTheBacklog(t *testing.T) {
	inWorld(t, func(w *world) {
		w.write("in flight")
		big, held := w.write(strings.Repeat("x", maxQueuedBytes)), w.write("never runs")
		time.Sleep(commitTimeout)
		big.expect("COORDINATOR_NOT_AVAILABLE")
		held.expect("COORDINATOR_NOT_AVAILABLE")
		w.outcomes <- nil
		w.outcomes <- nil
		if read := w.write(); !isClosed(read.done) || strings.Contains(read.answer, "never runs") {
			t.Fatal("a request ran although the backlog was full")
		}
	})
}

func TestOnlyAStepBeyondAtomicBytesIsSplit(t *testing.T) {
	inWorld(t, func(w *world) {
		quarter := strings.Repeat("x", atomicBytes/4)
		w.write("in flight")
		w.write("queued")
		w.write(slices.Repeat([]string{quarter}, 5)...)
		close(w.outcomes)
		w.expectBatchSizes(1, 1, 4, 1)
	})
}

func TestSlowLoad(t *testing.T) {
	inWorld(t, func(w *world) {
		w.batches, w.readTime = []protocol.Batch{batchOf("a")}, loadPatience*3/2
		early := w.write()
		time.Sleep(loadPatience)
		early.expect("COORDINATOR_LOAD_IN_PROGRESS")
		later := w.write()
		time.Sleep(loadPatience / 2)
		later.expect("a")
	})
}

func TestUnreadableLogIsNeitherServedNorWritten(t *testing.T) {
	damaged := batchOf("word")
	damaged[len(damaged)-2]++
	for _, batch := range []protocol.Batch{batchOf("unreadable"), damaged} {
		inWorld(t, func(w *world) {
			w.batches = []protocol.Batch{batchOf("a"), batch}
			close(w.outcomes)
			w.write("b").expect("COORDINATOR_NOT_AVAILABLE")
			time.Sleep(time.Minute)
			w.write("b").expect("COORDINATOR_NOT_AVAILABLE")
			w.expectBatchSizes(1, 1)
		})
	}
}

func TestPanicCostsOnlyAReload(t *testing.T) {
	inWorld(t, func(w *world) {
		w.batches = []protocol.Batch{batchOf("a")}
		w.request(func(ctx context.Context, p *Partition[*diary]) (string, error) {
			return Park(ctx, p, func(d *diary, _ time.Time, reply func(string)) {
				d.write("half done")
				reply("too early")
				panic("bug")
			})
		}).expect("NOT_COORDINATOR")
		time.Sleep(firstRetryDelay)
		synctest.Wait()
		w.write().expect("a")
	})
}

func TestIdlePartitionSleeps(t *testing.T) {
	inWorld(t, func(w *world) {
		w.runtime.Reconcile()
		time.Sleep(59 * time.Minute)
		w.request(func(ctx context.Context, p *Partition[*diary]) (answer string, err error) {
			err = p.Do(ctx, func(d *diary, _ time.Time) {
				if d.ticks <= 3 { // at loading, for Reconcile, and for this request
					answer = "slept"
				}
			})
			return answer, err
		}).expect("slept")
	})
}

func TestATransactionsRecordsGetTheirOwnBatchInTheSameAppend(t *testing.T) {
	inWorld(t, func(w *world) {
		w.write("a")
		w.write("b")
		inTransaction := w.request(func(ctx context.Context, p *Partition[*diary]) (string, error) {
			return "done", p.DoInTransaction(ctx, &Transaction{ProducerID: 7}, func(d *diary, _ time.Time) { d.write("c", "d") })
		})
		w.write("e")
		w.outcomes <- nil
		inTransaction.expect("waiting")
		w.outcomes <- nil
		inTransaction.expect("done")
		w.expectBatchSizes(1, 1, 2, 1)
		for i, batch := range w.batches {
			if batch.IsTransactional() != (i == 2) || !batch.ChecksumOK() {
				t.Errorf("batch %d is %x", i, batch)
			}
		}
	})
}
