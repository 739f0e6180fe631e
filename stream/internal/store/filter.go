package store

import "hash/maphash"

// Most reads that miss a task's cache are of a key or a window that is new, and Pebble searches its memtables, which
// have no filter, before it says so. A Bloom filter of all the state's keys answers those reads instead.
const (
	keysPerWord   = 5 // with four bits each, about 1% of absent keys pass a full filter
	minFilterKeys = 1 << 15
	// maxFilterKeys is 1.6 MiB. A state with over half as many keys goes without a filter.
	maxFilterKeys = 1 << 20
)

var filterSeed = maphash.MakeSeed()

// filter cannot forget a key, so it is made anew once it has no room.
type filter struct {
	words []uint64
	room  int
}

// newFilter holds the hashes, and has room for at least as many again.
func newFilter(hashes []uint64) *filter {
	keys := min(max(4*len(hashes), minFilterKeys), maxFilterKeys)
	f := &filter{words: make([]uint64, keys/keysPerWord), room: keys}
	for _, hash := range hashes {
		f.add(hash)
	}
	return f
}

func hashKey(key []byte) uint64 { return maphash.Bytes(filterSeed, key) }

func (f *filter) place(hash uint64) (word *uint64, bits uint64) {
	return &f.words[(hash>>32)*uint64(len(f.words))>>32], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *filter) add(hash uint64) {
	if word, bits := f.place(hash); *word&bits != bits {
		*word |= bits
		f.room--
	}
}

func (f *filter) lacks(hash uint64) bool {
	word, bits := f.place(hash)
	return *word&bits != bits
}

// lacks says that the state cannot have a key.
func (s *State) lacks(key []byte) (bool, error) {
	// A scan would miss the keys that wait for Save.
	if s.filter == nil && !s.unfiltered && !s.Unsaved() {
		var hashes []uint64
		err := s.Scan(nil, nil, func(key, _ []byte) bool {
			hashes = append(hashes, hashKey(key))
			s.unfiltered = len(hashes) > maxFilterKeys/2
			return !s.unfiltered
		})
		if err != nil || s.unfiltered {
			return false, err
		}
		s.filter = newFilter(hashes)
	}
	return s.filter != nil && s.filter.lacks(hashKey(key)), nil
}

func (s *State) remember(key []byte) {
	if s.filter == nil {
		return
	}
	if s.filter.add(hashKey(key)); s.filter.room == 0 {
		s.filter = nil
	}
}
