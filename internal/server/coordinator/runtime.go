// Package coordinator runs a state machine over each partition of an internal topic that this
// broker leads. It is not offered to other programs.
//
// A machine changes its state as it writes records, so it runs ahead of its log. Three rules
// keep that from showing:
//
//   - A reply is released only once every record written before it has committed.
//   - A partition has one append in flight, so its log has no holes. What is written meanwhile
//     gathers into the next batch, and shares one fsync.
//   - When an append fails, the machine is thrown away and the partition is loaded afresh.
package coordinator

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// loadPatience is how long a request waits for a partition that is loading.
	loadPatience    = time.Second
	firstRetryDelay = 50 * time.Millisecond
	lastRetryDelay  = 30 * time.Second
)

// Machine is the state of one partition. Its methods are never called concurrently.
type Machine interface {
	Replay(record protocol.Record) error
	// Start follows the last Replay of loading. It may block.
	Start(ctx context.Context) error
	// Tick is called at Deadline, after Reconcile, and before each request.
	Tick(now time.Time)
	Deadline() time.Time
	// TakeRecords returns what was written since the last call. An error discards the machine.
	TakeRecords() ([]protocol.Record, error)
}

// TransactionalMachine is a Machine whose log may hold producers' transactions.
type TransactionalMachine interface {
	// ReplayInTransaction is Replay for a record that counts only if its producer's next marker commits it.
	ReplayInTransaction(producerID int64, record protocol.Record) error
	EndTransaction(producerID int64, commit bool)
}

// Transaction is a producer's open transaction.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Guard is partition.Write.Guard.
	Guard int64
}

// Batch is a batch for a Log, with its Transaction's guard if it has one.
type Batch struct {
	protocol.Batch
	Guard int64
}

// Leadership tells one spell of leading a partition from every other.
type Leadership struct {
	// Replica is comparable, and differs once the partition has been deleted, moved or restored.
	Replica any
	Epoch   int32
}

// Log is a partition during one epoch of this broker's leadership. In any other epoch its
// Barrier and Append fail.
type Log interface {
	Leadership() Leadership
	// Barrier confirms the leadership, and settles the outcome of every earlier append.
	Barrier(ctx context.Context) error
	// Read visits every committed batch, in order.
	Read(ctx context.Context, visit func(protocol.Batch) error) error
	// Append returns once the batches have committed. After an error they may still commit. Several
	// are small enough for one entry, so only a transaction's can be left out, if its marker came first.
	Append(ctx context.Context, batches []Batch) error
}

// Topic is an internal topic as this broker sees it now.
type Topic interface {
	// Partitions is 0 while the topic does not exist.
	Partitions() int32
	// Led returns a partition's log, or false if this broker does not lead it.
	Led(partition int32) (Log, bool)
}

// Config is what a Runtime needs. Every field but Attend is required.
type Config[M Machine] struct {
	Topic      Topic
	NewMachine func(Log) M
	// Attend runs beside each loaded partition, for work outside the log. It must return when ctx ends.
	Attend func(ctx context.Context, p *Partition[M], machine M)
	// CommitTimeout bounds a request's wait for the log.
	CommitTimeout time.Duration
	// AtomicBytes is how many bytes of keys and values one step may write and be sure that they
	// commit together.
	AtomicBytes int
	// Stopping is closed when parked requests should be sent away.
	Stopping <-chan struct{}
	Logger   *slog.Logger
}

// Runtime keeps a machine loaded for each partition that this broker leads.
type Runtime[M Machine] struct {
	config  Config[M]
	running sync.WaitGroup

	// mu is taken before a tenure's or a Partition's, never after.
	mu      sync.Mutex
	tenures map[int32]*tenure[M]
	// turns keeps a tenure from loading while the one before it may still append.
	turns  map[int32]*sync.Mutex
	closed bool
}

// New returns a runtime with nothing loaded. It must be closed.
func New[M Machine](config Config[M]) *Runtime[M] {
	return &Runtime[M]{config: config, tenures: map[int32]*tenure[M]{}, turns: map[int32]*sync.Mutex{}}
}

// Close unloads every partition.
func (r *Runtime[M]) Close() {
	r.mu.Lock()
	r.closed = true
	for _, t := range r.tenures {
		t.end()
	}
	clear(r.tenures)
	r.mu.Unlock()
	r.running.Wait()
}

// Reconcile loads and unloads partitions to match who leads them, and ticks those that stay.
// Call it when leadership or metadata has changed.
func (r *Runtime[M]) Reconcile() {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.config.Topic.Partitions()
	for index := range r.tenures {
		count = max(count, index+1)
	}
	for index := range count {
		if t := r.reconcile(index); t != nil {
			signal(t.wake)
		}
	}
}

func (r *Runtime[M]) reconcile(index int32) *tenure[M] {
	log, leads := r.config.Topic.Led(index)
	if t := r.tenures[index]; t != nil {
		if leads && log.Leadership() == t.log.Leadership() {
			return t
		}
		t.end()
		delete(r.tenures, index)
	}
	if !leads || r.closed {
		return nil
	}
	ctx, end := context.WithCancel(context.Background())
	t := &tenure[M]{
		config: &r.config,
		log:    log,
		logger: r.config.Logger.With("partition", index, "epoch", log.Leadership().Epoch),
		end:    end,
		wake:   make(chan struct{}, 1),
	}
	t.current = newPartition(t)
	r.tenures[index] = t
	turn := cmp.Or(r.turns[index], new(sync.Mutex))
	r.turns[index] = turn
	r.running.Go(func() {
		turn.Lock()
		defer turn.Unlock()
		t.run(ctx)
	})
	return t
}

// Wake ticks a partition's machine soon, if it is loaded.
func (r *Runtime[M]) Wake(index int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tenures[index]; t != nil {
		signal(t.wake)
	}
}

// Partition returns a loaded partition, or NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS or
// COORDINATOR_NOT_AVAILABLE. It asks who leads, so a request never outruns Reconcile.
func (r *Runtime[M]) Partition(ctx context.Context, index int32) (*Partition[M], error) {
	r.mu.Lock()
	t := r.reconcile(index)
	r.mu.Unlock()
	if t == nil {
		return nil, kerr.NotCoordinator
	}
	p := t.partition()
	if !isClosed(p.loaded) {
		select {
		case <-p.loaded:
		case <-p.unloaded:
			return nil, p.refusal
		case <-ctx.Done():
			return nil, kerr.NotCoordinator
		case <-time.After(loadPatience):
			return nil, kerr.CoordinatorLoadInProgress
		}
	}
	return p, nil
}

// tenure is one epoch of leading one partition, in which it may be loaded several times.
type tenure[M Machine] struct {
	config *Config[M]
	log    Log
	logger *slog.Logger
	end    context.CancelFunc
	wake   chan struct{}

	mu      sync.Mutex
	current *Partition[M]
}

func (t *tenure[M]) partition() *Partition[M] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current
}

func (t *tenure[M]) run(ctx context.Context) {
	for delay := firstRetryDelay; ; delay = min(2*delay, lastRetryDelay) {
		p := t.partition()
		refusal := kerr.CoordinatorNotAvailable
		err := p.load(ctx)
		if err == nil {
			delay, refusal = firstRetryDelay, kerr.NotCoordinator
			err = p.serveAttended(ctx)
		}
		if ctx.Err() != nil {
			p.unload(kerr.NotCoordinator)
			return
		}
		p.unload(refusal)
		// Losing the leadership also shows as an error here, a moment before it ends the tenure.
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		t.logger.Warn("loading a coordinator's partition again", "error", err)
		t.mu.Lock()
		t.current = newPartition(t)
		t.mu.Unlock()
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
