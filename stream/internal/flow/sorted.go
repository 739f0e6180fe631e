package flow

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/RaduBerinde/btreemap"
)

// Sorted is a step's map of bytes that can be read in the order of its keys. Only its uncommitted changes are in memory.
type Sorted struct {
	step    *Step
	prefix  []byte
	changes *btreemap.BTreeMap[string, pending]
}

type pending struct {
	value []byte // nil deletes
	fresh bool   // the store lacks the key, so deleting it leaves no trace
}

// Entry is a key of a Sorted, with its value.
type Entry struct{ Key, Value []byte }

// NewSorted declares a collection in a step's Build.
func NewSorted(step *Step, name string) *Sorted {
	s := &Sorted{step: step, prefix: Prefix(step.Node, name), changes: btreemap.New[string, pending](treeDegree, strings.Compare)}
	step.task.collections = append(step.task.collections, s)
	return s
}

// Put sets a key's value, and copies both.
func (s *Sorted) Put(key, value []byte) { s.set(key, value, false) }

// Add is Put for a key that is known not to be set. It is cheaper if the key is deleted before the next commit.
func (s *Sorted) Add(key, value []byte) { s.set(key, value, true) }

func (s *Sorted) set(key, value []byte, fresh bool) {
	s.step.task.uncommitted += len(key) + len(value) + cellOverheadBytes
	change, name := pending{value: append([]byte{}, value...), fresh: fresh}, string(key)
	if _, before, replaced := s.changes.ReplaceOrInsert(name, change); replaced && before.fresh != fresh {
		change.fresh = before.fresh
		s.changes.ReplaceOrInsert(name, change)
	}
}

// Delete removes a key.
func (s *Sorted) Delete(key []byte) {
	s.step.task.uncommitted += len(key) + cellOverheadBytes
	name := string(key)
	if _, before, _ := s.changes.ReplaceOrInsert(name, pending{}); before.fresh {
		s.changes.Delete(name)
	}
}

// Range returns the first entries from from up to, not including, to: at most limit, in order. A nil to is the end.
// It is slow over many keys that were deleted, so a caller that consumes a range moves from along.
func (s *Sorted) Range(from, to []byte, limit int) []Entry {
	if to != nil && bytes.Compare(from, to) >= 0 {
		return nil
	}
	upper, storedUpper := btreemap.Max[string](), After(s.prefix)
	if to != nil {
		upper, storedUpper = btreemap.LT(string(to)), slices.Concat(s.prefix, to)
	}
	var entries []Entry
	err := s.step.task.config.Store.Scan(slices.Concat(s.prefix, from), storedUpper, func(key, value []byte) bool {
		if key = key[len(s.prefix):]; !s.changes.Has(string(key)) {
			both := slices.Concat(key, value)
			entries = append(entries, Entry{both[:len(key):len(key)], both[len(key):]})
		}
		return len(entries) < limit
	})
	if err != nil {
		s.step.Fail(fmt.Errorf("reading the state: %w", err))
		return nil
	}
	stored := len(entries)
	if stored == limit {
		upper = btreemap.LT(string(entries[stored-1].Key))
	}
	s.changes.AscendFunc(btreemap.GE(string(from)), upper, func(key string, change pending) bool {
		if change.value != nil {
			entries = append(entries, Entry{[]byte(key), change.value})
		}
		return len(entries)-stored < limit
	})
	if stored > 0 && len(entries) > stored {
		slices.SortFunc(entries, func(a, b Entry) int { return bytes.Compare(a.Key, b.Key) })
	}
	return entries[:min(len(entries), limit)]
}

func (s *Sorted) flush(change func(key, value []byte)) int {
	key := slices.Clone(s.prefix)
	for name, changed := range s.changes.Ascend(btreemap.Min[string](), btreemap.Max[string]()) {
		key = append(key[:len(s.prefix)], name...)
		change(s.step.task.keep(key), changed.value)
	}
	s.changes.Clear(true)
	return 0
}

func (s *Sorted) shrink(float64) {}
