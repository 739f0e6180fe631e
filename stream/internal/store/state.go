package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Every key of the database begins with a slot of four bytes. Slot 0 holds a checkpoint for each ID, which names the
// slot of that state's keys.
const (
	slotBytes       = 4
	checkpointBytes = slotBytes + 8 + 8
)

// ID is a changelog's partition. No other cluster, job or reset of this one has the topic's id.
type ID struct {
	Topic     [16]byte
	Partition int32
}

func (id ID) key() []byte {
	return binary.BigEndian.AppendUint32(append(slotPrefix(0), id.Topic[:]...), uint32(id.Partition))
}

func slotPrefix(slot uint32) []byte { return binary.BigEndian.AppendUint32(nil, slot) }

type checkpoint struct {
	slot    uint32
	offset  int64
	savedAt time.Time
}

func (c checkpoint) encode() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(slotPrefix(c.slot), uint64(c.offset)), uint64(c.savedAt.UnixMilli()))
}

func decodeCheckpoint(data []byte) (checkpoint, error) {
	if len(data) != checkpointBytes {
		return checkpoint{}, fmt.Errorf("a checkpoint has %d bytes", len(data))
	}
	return checkpoint{
		slot:    binary.BigEndian.Uint32(data),
		offset:  int64(binary.BigEndian.Uint64(data[slotBytes:])),
		savedAt: time.UnixMilli(int64(binary.BigEndian.Uint64(data[slotBytes+8:]))),
	}, nil
}

func (f *Folder) eachCheckpoint(visit func(ID, checkpoint)) error {
	var failure error
	err := f.scan(slotPrefix(0), slotPrefix(1), func(key, value []byte) bool {
		var id ID
		var found checkpoint
		if _, failure = binary.Decode(key, binary.BigEndian, &id); failure != nil {
			return false
		}
		if found, failure = decodeCheckpoint(value); failure == nil {
			visit(id, found)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

func (f *Folder) get(key []byte) ([]byte, bool, error) {
	value, closer, err := f.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return append([]byte{}, value...), true, closer.Close()
}

// scan shows keys without their slot.
func (f *Folder) scan(from, to []byte, visit func(key, value []byte) bool) error {
	iter, err := f.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for valid := iter.First(); valid; valid = iter.Next() {
		value, err := iter.ValueAndErr()
		if err != nil || !visit(iter.Key()[slotBytes:], value) {
			break
		}
	}
	return iter.Close()
}

// Prune removes the states that keep declines, none of which may be in use, and returns the others.
func (f *Folder) Prune(keep func(id ID, savedAt time.Time) bool) (kept []ID, err error) {
	dropped := map[ID]uint32{}
	err = f.eachCheckpoint(func(id ID, c checkpoint) {
		if keep(id, c.savedAt) {
			kept = append(kept, id)
		} else {
			dropped[id] = c.slot
		}
	})
	for id, slot := range dropped {
		err = errors.Join(err, f.drop(id, slot))
	}
	return kept, err
}

func (f *Folder) drop(id ID, slot uint32) error {
	batch := f.db.NewBatch()
	return errors.Join(
		batch.Delete(id.key(), nil), batch.DeleteRange(slotPrefix(slot), slotPrefix(slot+1), nil),
		batch.Commit(pebble.NoSync), batch.Close())
}

// State is one task's keys, as of an offset of its changelog. It implements flow.Store, for one goroutine at a time.
type State struct {
	folder     *Folder
	id         ID
	checkpoint checkpoint
	prefix     []byte
	batch      *pebble.Batch // nil if nothing has been applied since the last Save
	scratch    []byte
	filter     *filter // nil until a read needs it
	unfiltered bool    // for having too many keys
}

// State returns the state of a changelog's partition, which is empty if the folder has none.
func (f *Folder) State(id ID) (*State, error) {
	s := &State{folder: f, id: id}
	data, found, err := f.get(id.key())
	if !found {
		s.startAfresh()
		return s, err
	}
	s.checkpoint, err = decodeCheckpoint(data)
	s.prefix = slotPrefix(s.checkpoint.slot)
	return s, err
}

func (s *State) startAfresh() {
	s.folder.mu.Lock()
	defer s.folder.mu.Unlock()
	s.folder.lastSlot++
	s.checkpoint, s.prefix = checkpoint{slot: s.folder.lastSlot}, slotPrefix(s.folder.lastSlot)
}

// Checkpoint returns the changelog's first offset that the state lacks, and when it was saved.
func (s *State) Checkpoint() (offset int64, savedAt time.Time) {
	return s.checkpoint.offset, s.checkpoint.savedAt
}

// Clear empties the state.
func (s *State) Clear() error {
	slot := s.checkpoint.slot
	s.startAfresh()
	return s.folder.drop(s.id, slot)
}

// Get implements flow.Store.
func (s *State) Get(key []byte) ([]byte, bool, error) {
	if lacks, err := s.lacks(key); lacks || err != nil {
		return nil, false, err
	}
	s.scratch = append(append(s.scratch[:0], s.prefix...), key...)
	return s.folder.get(s.scratch)
}

// Lookup is Get for any other goroutine.
func (s *State) Lookup(key []byte) ([]byte, bool, error) {
	return s.folder.get(slices.Concat(s.prefix, key))
}

// Scan implements flow.Store. A nil to is the end.
func (s *State) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	end := slotPrefix(s.checkpoint.slot + 1)
	if to != nil {
		if bytes.Compare(from, to) >= 0 {
			return nil
		}
		end = slices.Concat(s.prefix, to)
	}
	return s.folder.scan(slices.Concat(s.prefix, from), end, visit)
}

// Apply notes a change, which reads see only after Save. A nil value deletes.
func (s *State) Apply(key, value []byte) {
	if s.batch == nil {
		s.batch = s.folder.db.NewBatch()
	}
	var op *pebble.DeferredBatchOp
	if value == nil {
		op = s.batch.DeleteDeferred(slotBytes + len(key))
	} else {
		op = s.batch.SetDeferred(slotBytes+len(key), len(value))
		copy(op.Value, value)
		s.remember(key)
	}
	copy(op.Key[copy(op.Key, s.prefix):], key)
	_ = op.Finish() // only an indexed batch can fail
}

// Unsaved says that changes wait for Save.
func (s *State) Unsaved() bool { return s.batch != nil }

// Save writes the changes, together with the changelog's offset after them.
func (s *State) Save(offset int64, now time.Time) error {
	batch := s.batch
	if s.batch = nil; batch == nil {
		batch = s.folder.db.NewBatch()
	}
	s.checkpoint.offset, s.checkpoint.savedAt = max(s.checkpoint.offset, offset), now
	if err := errors.Join(batch.Set(s.id.key(), s.checkpoint.encode(), nil), batch.Commit(pebble.NoSync), batch.Close()); err != nil {
		return fmt.Errorf("writing to the state folder %s: %w", s.folder.dir, err)
	}
	return nil
}
