package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Lookup returns a key's value as of the job's last commit. It waits while the key's task is being restored or moved,
// and returns [ErrOtherWorker] if another worker has that task.
func (t Table[K, V]) Lookup(ctx context.Context, job *Job, key K) (value V, found bool, err error) {
	return t.lookup(key, func(key []byte) ([]byte, bool, error) { return job.committed(ctx, t.node(), tableCollection, key) })
}

// Lookup is [Table.Lookup] for a pipeline under test.
func Lookup[K, V any](d *Driver, table Table[K, V], key K) (value V, found bool) {
	d.t.Helper()
	value, found, err := table.lookup(key, func(key []byte) ([]byte, bool, error) {
		stores := d.local.Stores(table.node())
		if len(stores) == 0 {
			return nil, false, fmt.Errorf("%v is of another pipeline", table.node())
		}
		for _, store := range stores {
			if data, found, err := store.Get(slices.Concat(flow.Prefix(table.node(), tableCollection), key)); found || err != nil {
				return data, found, err
			}
		}
		return nil, false, nil
	})
	d.check(err)
	return value, found
}

func (t Table[K, V]) lookup(key K, get func(key []byte) ([]byte, bool, error)) (value V, found bool, err error) {
	encoded, err := t.changes.keys.Append([]byte{}, key)
	if err != nil {
		return value, false, fmt.Errorf("%v: encoding the key: %w", t.node(), err)
	}
	data, found, err := get(encoded)
	if !found || err != nil {
		return value, false, err
	}
	stored, err := decodeVersion(t.changes.values, data)
	if err != nil {
		return value, false, fmt.Errorf("%v: reading the state of key %q: %w", t.node(), encoded, err)
	}
	return stored.value, true, nil
}
