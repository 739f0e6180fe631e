package flow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"

	"github.com/RaduBerinde/btreemap"
)

// Store is a task's committed state. A key is a step's StateName, a zero, a collection's name, a zero, and the
// collection's own key. Callers may keep what Get returns, but not what Scan shows.
type Store interface {
	Get(key []byte) (value []byte, found bool, err error)
	// Scan visits the keys from from up to, not including, to, in order, until visit returns false.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
}

// collection is a part of a step's state, with its changes since the last commit.
type collection interface {
	// flush reports the changes, and returns the bytes that stay cached.
	flush(change func(key, value []byte)) int
	// shrink keeps about this share of the cache.
	shrink(share float64)
}

// Prefix is what every key of one of a node's collections begins with.
func Prefix(node *Node, collection string) []byte {
	return []byte(node.StateName() + "\x00" + collection + "\x00")
}

// Owner returns the StateName in a key of a store.
func Owner(key []byte) []byte {
	owner, _, _ := bytes.Cut(key, []byte{0})
	return owner
}

// After returns the first key that is later than all those that begin with prefix, or nil if there is none.
func After(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) == 0 {
		return nil
	}
	end[len(end)-1]++
	return end
}

// TimeBytes is the length of a time in a key.
const TimeBytes = 8

// AppendTime appends a time so that keys sort by it.
func AppendTime(dst []byte, at int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(at)^1<<63)
}

// TimeOf reads the time that AppendTime put at the start of key.
func TimeOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

// ErrMalformed marks state or a repartition's record that this package cannot have written.
var ErrMalformed = errors.New("malformed data")

func appendInt(dst []byte, n int64) ([]byte, error) { return binary.AppendVarint(dst, n), nil }

func decodeInt(data []byte) (int64, error) {
	r := Reader{Data: data}
	n := r.Int()
	return n, r.Close()
}

const treeDegree = 16

// MemoryStore is a Store for a run that need not survive its process.
type MemoryStore struct {
	tree *btreemap.BTreeMap[string, []byte]
}

// NewMemoryStore returns an empty store.
func NewMemoryStore() *MemoryStore {
	return &MemoryStore{tree: btreemap.New[string, []byte](treeDegree, strings.Compare)}
}

// Apply takes a change from Task.Flush.
func (m *MemoryStore) Apply(key, value []byte) {
	if value == nil {
		m.tree.Delete(string(key))
	} else {
		m.tree.ReplaceOrInsert(string(key), bytes.Clone(value))
	}
}

// Get implements Store.
func (m *MemoryStore) Get(key []byte) ([]byte, bool, error) {
	_, value, found := m.tree.Get(string(key))
	return bytes.Clone(value), found, nil
}

// Scan implements Store.
func (m *MemoryStore) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	m.tree.AscendFunc(btreemap.GE(string(from)), btreemap.LT(string(to)), func(key string, value []byte) bool {
		return visit([]byte(key), value)
	})
	return nil
}

// Len is the number of keys.
func (m *MemoryStore) Len() int { return m.tree.Len() }
