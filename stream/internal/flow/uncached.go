package flow

import "hash/maphash"

// maxUncached keeps a collection's uncached to about a megabyte.
const maxUncached = 1 << 16

// uncached counts, by hash, the keys of a Cells that are stored and not cached. Most keys that miss the cache are new,
// and it spares those a read. It may count a key too many, but never too few. Past maxUncached it gives up.
type uncached struct {
	seed   maphash.Seed
	counts map[uint32]uint32 // nil once it has given up
}

func findUncached(store Store, prefix []byte) uncached {
	u := uncached{seed: maphash.MakeSeed(), counts: map[uint32]uint32{}}
	visited := 0
	err := store.Scan(prefix, After(prefix), func(key, _ []byte) bool {
		u.add(string(key[len(prefix):]))
		visited++
		return visited <= maxUncached
	})
	if err != nil || visited > maxUncached { // a read of the key will report the error
		u.counts = nil
	}
	return u
}

func (u *uncached) hash(key string) uint32 { return uint32(maphash.String(u.seed, key)) }

func (u *uncached) mayHave(key string) bool { return u.counts == nil || u.counts[u.hash(key)] > 0 }

func (u *uncached) add(key string) {
	if len(u.counts) >= maxUncached {
		u.counts = nil
	}
	if u.counts != nil {
		hash := u.hash(key)
		u.counts[hash] = max(u.counts[hash], u.counts[hash]+1) // it must not wrap around
	}
}

// remove is only for a key that was found in the store.
func (u *uncached) remove(key string) {
	if hash := u.hash(key); u.counts[hash] > 1 {
		u.counts[hash]--
	} else {
		delete(u.counts, hash)
	}
}
