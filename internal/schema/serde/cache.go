package serde

import "sync"

// Limits on a Registry's cache. The bytes are those of the schemas' texts.
const (
	maxCachedSchemas = 1000
	maxCachedBytes   = 32 << 20
)

// cache drops any entry when it is full. Keeping an order of use would have every record take a write lock.
type cache struct {
	mu      sync.RWMutex
	schemas map[int]*Schema
	bytes   int
}

func (c *cache) get(id int) *Schema {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.schemas[id]
}

func (c *cache) add(schema *Schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.schemas[schema.ID] != nil {
		return
	}
	c.bytes += schema.textBytes()
	for id, dropped := range c.schemas {
		if len(c.schemas) < maxCachedSchemas && c.bytes <= maxCachedBytes {
			break
		}
		c.bytes -= dropped.textBytes()
		delete(c.schemas, id)
	}
	c.schemas[schema.ID] = schema
}

func (s *Schema) textBytes() int {
	total := len(s.Source.Text)
	for _, imported := range s.Source.Imports {
		total += len(imported.Text)
	}
	return total
}
