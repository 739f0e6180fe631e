package flow

import "fmt"

// cellOverheadBytes is about what a cached cell costs beside its key and its encoded value.
const cellOverheadBytes = 128

// Cells is a step's map from keys to values. A value stays decoded while it is cached, and is encoded once for each
// commit that changed it.
type Cells[V any] struct {
	step    *Step
	prefix  []byte
	encode  func([]byte, V) ([]byte, error)
	decode  func([]byte) (V, error)
	cache   map[string]*cell[V]
	dirty   []*cell[V]
	bytes   int
	scratch []byte
}

type cell[V any] struct {
	key    string
	value  V
	bytes  int
	exists bool
	stored bool // false only if the store is known to lack the key
	dirty  bool
}

// NewCells declares a collection in a step's Build. Names that begin with '#' are this package's.
func NewCells[V any](step *Step, name string, encode func([]byte, V) ([]byte, error), decode func([]byte) (V, error)) *Cells[V] {
	c := &Cells[V]{step: step, prefix: Prefix(step.Node, name), encode: encode, decode: decode, cache: map[string]*cell[V]{}}
	step.task.collections = append(step.task.collections, c)
	return c
}

// Get returns a key's value. Whoever changes what it points to must Put it.
func (c *Cells[V]) Get(key []byte) (value V, found bool) {
	entry := c.cache[string(key)]
	if entry == nil {
		entry = c.load(key)
	}
	return entry.value, entry.exists
}

// Put sets a key's value, and keeps it.
func (c *Cells[V]) Put(key []byte, value V) {
	entry := c.change(key)
	entry.value, entry.exists = value, true
}

// Delete removes a key.
func (c *Cells[V]) Delete(key []byte) {
	entry := c.change(key)
	var none V
	entry.value, entry.exists = none, false
}

func (c *Cells[V]) change(key []byte) *cell[V] {
	entry := c.cache[string(key)]
	if entry == nil {
		entry = c.add(key, 0)
		entry.stored = true
	}
	if !entry.dirty {
		entry.dirty = true
		c.dirty = append(c.dirty, entry)
		c.step.task.uncommitted += entry.bytes
	}
	return entry
}

func (c *Cells[V]) add(key []byte, valueBytes int) *cell[V] {
	entry := &cell[V]{key: string(key), bytes: len(key) + valueBytes + cellOverheadBytes}
	c.cache[entry.key] = entry
	c.bytes += entry.bytes
	return entry
}

func (c *Cells[V]) load(key []byte) *cell[V] {
	c.scratch = append(append(c.scratch[:0], c.prefix...), key...)
	data, found, err := c.step.task.config.Store.Get(c.scratch)
	entry := c.add(key, len(data))
	// Reads count too, as the cache only shrinks at a commit.
	c.step.task.uncommitted += entry.bytes
	if found {
		entry.value, err = c.decode(data)
		entry.exists, entry.stored = err == nil, true
	}
	if err != nil {
		c.step.Fail(fmt.Errorf("reading the state of key %q: %w", key, err))
	}
	return entry
}

func (c *Cells[V]) flush(change func(key, value []byte)) int {
	for _, entry := range c.dirty {
		entry.dirty = false
		c.scratch = append(append(c.scratch[:0], c.prefix...), entry.key...)
		keyBytes := len(c.scratch)
		if !entry.exists {
			if entry.stored {
				change(c.step.task.keep(c.scratch), nil)
			}
			c.forget(entry)
			continue
		}
		var err error
		if c.scratch, err = c.encode(c.scratch, entry.value); err != nil {
			c.step.Fail(fmt.Errorf("encoding the state of key %q: %w", entry.key, err))
			return 0
		}
		both := c.step.task.keep(c.scratch)
		change(both[:keyBytes:keyBytes], both[keyBytes:])
		bytes := len(both) - len(c.prefix) + cellOverheadBytes
		c.bytes += bytes - entry.bytes
		entry.bytes, entry.stored = bytes, true
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
	return c.bytes
}

func (c *Cells[V]) forget(entry *cell[V]) {
	delete(c.cache, entry.key)
	c.bytes -= entry.bytes
}

// shrink evicts at random, which costs a hit nothing; a hot key is soon back.
func (c *Cells[V]) shrink(share float64) {
	target := int(float64(c.bytes) * share)
	for _, entry := range c.cache {
		if c.bytes <= target {
			return
		}
		c.forget(entry)
	}
}
