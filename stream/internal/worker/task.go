package worker

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/member"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// A task's input offsets are part of its state, so the two never disagree, and neither expires as a group's offsets do.
const offsetCollection = "#offset"

// deployedKey holds the Deployed of the manifest that the task last ran under.
var deployedKey = []byte("#task\x00")

const (
	slabRecords = 128
	// maxChangeBytes leaves room for a batch's header.
	maxChangeBytes = kafka.MaxBatchBytes - 1024
)

// task is a flow.Task with its state and its changelog.
type task struct {
	id    member.Task
	stage *flow.Stage
	state *store.State
	// bookmarks are by the stage's Sources, as the restore found them.
	bookmarks map[*flow.Node]bookmark
	// deployed is the value of deployedKey.
	deployed int64

	engine *flow.Task
	inlets []*inlet
	saved  []int64 // each inlet's offset in the state; -1 for none
	// more says that the engine must advance before it is fed.
	more bool

	writeChange func(*kgo.Record)
	slab        []kgo.Record
	lastChange  *kgo.Record // nil if there was none since the last commit
	wrote       bool        // an output, since the last commit
	tooLarge    error
	announced   bool // as finished
}

func (t *task) readInt(key []byte) (int64, error) {
	data, found, err := t.state.Get(key)
	if !found || err != nil {
		return -1, err
	}
	n, size := binary.Varint(data)
	if size != len(data) || size == 0 {
		return 0, fmt.Errorf("%v: key %q: %w", t.id, key, flow.ErrMalformed)
	}
	return n, nil
}

// change sends a change to the changelog. The state shows it once it has been committed.
func (t *task) change(key, value []byte) {
	if bytes := len(key) + len(value); bytes > maxChangeBytes {
		parts := strings.SplitN(string(key), "\x00", 3)
		t.tooLarge = fmt.Errorf("the state of %s for the key %.200q is %d bytes, and must be under 8 MiB", parts[0], parts[len(parts)-1], bytes)
		return
	}
	if len(t.slab) == 0 {
		t.slab = make([]kgo.Record, slabRecords)
	}
	record := &t.slab[0]
	t.slab, t.lastChange = t.slab[1:], record
	record.Topic, record.Partition, record.Key, record.Value = t.id.Topic, t.id.Index, key, value
	t.state.Apply(key, value)
	t.writeChange(record)
}

// sweep deletes up to limit keys, from a key on, of steps that the manifest no longer has here. It returns where to go on,
// or nil at the end.
func (t *task) sweep(d *deployment, from []byte, limit int) ([]byte, error) {
	for from != nil && limit > 0 {
		start := from
		from = nil
		err := t.state.Scan(start, nil, func(key, _ []byte) bool {
			owner := flow.Owner(key)
			step, known := d.Steps[string(owner)]
			if known && step.Changelog == t.id.Topic && step.Since <= t.deployed || bytes.Equal(key, deployedKey) {
				from = slices.Concat(owner, []byte{1})
				return false
			}
			t.change(bytes.Clone(key), nil)
			if limit--; limit == 0 {
				from = slices.Concat(key, []byte{0})
			}
			return limit > 0
		})
		if err != nil {
			return nil, err
		}
	}
	return from, nil
}

func (t *task) busy() bool { return t.more || slices.ContainsFunc(t.inlets, (*inlet).ready) }

// work feeds the task until it has no input, the time is up, or the worker's tasks have used up room.
func (t *task) work(until time.Time, room *atomic.Int64) (err error) {
	counted := t.engine.Uncommitted()
	for {
		now := time.Now()
		for _, in := range t.inlets {
			if t.more {
				in.input.SetQuiet(in.quiet(now)) // records that wait for the timers keep it from going idle
			} else if err := in.feed(now); err != nil {
				return err
			}
		}
		if t.more, err = t.engine.Advance(now.UnixMilli()); err != nil {
			return err
		}
		left := room.Add(int64(counted - t.engine.Uncommitted()))
		if counted = t.engine.Uncommitted(); left <= 0 || !t.busy() || now.After(until) {
			return nil
		}
	}
}

// flush writes all that the task has done since its last commit. If that is anything, there is a lastChange.
func (t *task) flush(ctx context.Context, deployed int64) error {
	if err := t.engine.Flush(ctx, t.change); err != nil {
		return err
	}
	if t.tooLarge != nil {
		return t.tooLarge
	}
	for i, in := range t.inlets {
		if in.pump == nil && in.position() != t.saved[i] {
			t.saved[i] = in.position()
			t.change(flow.Prefix(in.input.Step.Node, offsetCollection), binary.AppendVarint(nil, t.saved[i]))
		}
	}
	// The next owner waits only for the transactions that it sees in the changelog.
	if t.deployed != deployed || t.wrote && t.lastChange == nil {
		t.deployed = deployed
		t.change(deployedKey, binary.AppendVarint(nil, deployed))
	}
	return nil
}

// addOffsets adds the group's copy of the task's input offsets.
func (t *task) addOffsets(offsets map[kafka.Partition]int64) {
	for i, in := range t.inlets {
		if in.pump == nil {
			offsets[in.partition] = t.saved[i]
		}
	}
}

// save follows a commit.
func (t *task) save(now time.Time) error {
	last := t.lastChange
	t.lastChange, t.wrote, t.slab = nil, false, nil
	return t.state.Save(last.Offset+1, now)
}

func (t *task) close() { stopPumps(t.inlets) }

func stopPumps(inlets []*inlet) {
	for _, in := range inlets {
		if in.pump != nil {
			in.pump.stop()
		}
	}
}
