package log

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

const (
	keySlotBytes = 24
	// keyMapGrowth is large so that a table and the one before it, which coexist briefly, waste little of the budget.
	keyMapGrowth  = 8
	firstKeySlots = 1 << 10
	minKeySlots   = 2
)

// keyMap holds the latest offset of each key within a fixed budget of memory, however long the keys are.
// It knows a key by 128 bits of a hash with a secret prefix, so no client can make two keys collide.
type keyMap struct {
	slots    []keySlot
	used     int
	maxSlots int

	secret [16]byte
	hasher hash.Hash
	sum    [sha256.Size]byte
}

type keySlot struct {
	digest [2]uint64
	next   int64 // the offset plus one, and 0 in a free slot
}

func newKeyMap(budgetBytes int64) *keyMap {
	m := &keyMap{hasher: sha256.New(), maxSlots: int(max(budgetBytes/keySlotBytes/(keyMapGrowth+1)*keyMapGrowth, minKeySlots))}
	rand.Read(m.secret[:])
	slots := m.maxSlots
	for slots/keyMapGrowth >= firstKeySlots {
		slots /= keyMapGrowth
	}
	m.slots = make([]keySlot, slots)
	return m
}

func (m *keyMap) digest(key []byte) [2]uint64 {
	m.hasher.Reset()
	m.hasher.Write(m.secret[:])
	m.hasher.Write(key)
	sum := m.hasher.Sum(m.sum[:0])
	return [2]uint64{binary.LittleEndian.Uint64(sum), binary.LittleEndian.Uint64(sum[8:])}
}

// slot returns the place that holds digest, or else the free one where it belongs.
func (m *keyMap) slot(digest [2]uint64) *keySlot {
	for i := int(digest[0] % uint64(len(m.slots))); ; i++ {
		if i == len(m.slots) {
			i = 0
		}
		if slot := &m.slots[i]; slot.next == 0 || slot.digest == digest {
			return slot
		}
	}
}

// put reports false when the key is new and the map is full.
func (m *keyMap) put(key []byte, offset int64) bool {
	digest := m.digest(key)
	slot := m.slot(digest)
	if slot.next == 0 {
		if m.used >= len(m.slots)*4/5 {
			if !m.grow() {
				return false
			}
			slot = m.slot(digest)
		}
		m.used++
	}
	*slot = keySlot{digest, offset + 1}
	return true
}

func (m *keyMap) grow() bool {
	old := m.slots
	if len(old)*keyMapGrowth > m.maxSlots {
		return false
	}
	m.slots = make([]keySlot, len(old)*keyMapGrowth)
	for _, slot := range old {
		if slot.next != 0 {
			*m.slot(slot.digest) = slot
		}
	}
	return true
}

// supersedes reports whether the map holds a later offset for key.
func (m *keyMap) supersedes(key []byte, offset int64) bool {
	return m.used > 0 && m.slot(m.digest(key)).next > offset+1
}
