package storage

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Table is the part of the folder's Pebble database under one key prefix.
type Table struct {
	db      *pebble.DB
	halt    *halt
	commits *commits
	prefix  string
}

// Row is a key of a Table with its value.
type Row struct{ Key, Value []byte }

// Table returns the table called name.
func (f *Folder) Table(name string) Table {
	return Table{db: f.DB, halt: f.halt, commits: &f.commits}.Sub(name)
}

// Sub returns the table called name inside t.
func (t Table) Sub(name string) Table {
	t.prefix += name + "/"
	return t
}

// Get returns the value of key, or nil when there is none.
func (t Table) Get(key string) ([]byte, error) {
	return read(t, func() ([]byte, error) { return t.get(key) })
}

// read returns no result with an error: the call may still be running.
func read[Result any](t Table, call func() (Result, error)) (none Result, _ error) {
	var result Result
	if err := t.halt.call(func() (err error) {
		result, err = call()
		return err
	}); err != nil {
		return none, markCorruption(err)
	}
	return result, nil
}

func (t Table) get(key string) ([]byte, error) {
	value, closer, err := t.db.Get([]byte(t.prefix + key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", t.prefix+key, err)
	}
	return append([]byte{}, value...), closer.Close()
}

// Put sets one key durably.
func (t Table) Put(key string, value []byte) error {
	batch := t.NewBatch()
	batch.Put(t, key, value)
	return batch.Commit()
}

// Rows returns every row in key order, those of inner tables included.
func (t Table) Rows() ([]Row, error) { return read(t, t.rows) }

func (t Table) rows() ([]Row, error) {
	start, end := t.bounds()
	iterator, err := t.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return nil, err
	}
	var rows []Row
	for iterator.First(); iterator.Valid(); iterator.Next() {
		rows = append(rows, Row{bytes.Clone(iterator.Key()[len(start):]), bytes.Clone(iterator.Value())})
	}
	return rows, iterator.Close()
}

func (t Table) bounds() (start, end []byte) {
	start, end = []byte(t.prefix), []byte(t.prefix)
	end[len(end)-1]++
	return start, end
}

// Batch collects changes to any of a folder's tables, which commit together or not at all.
type Batch struct {
	batch   *pebble.Batch
	commits *commits
	err     error
}

// NewBatch returns an empty batch on t's database.
func (t Table) NewBatch() *Batch { return &Batch{batch: t.db.NewBatch(), commits: t.commits} }

// Put sets a key of t.
func (b *Batch) Put(t Table, key string, value []byte) {
	b.err = errors.Join(b.err, b.batch.Set([]byte(t.prefix+key), value, nil))
}

// Delete removes a key of t.
func (b *Batch) Delete(t Table, key string) {
	b.err = errors.Join(b.err, b.batch.Delete([]byte(t.prefix+key), nil))
}

// Clear removes every key of t.
func (b *Batch) Clear(t Table) {
	start, end := t.bounds()
	b.err = errors.Join(b.err, b.batch.DeleteRange(start, end, nil))
}

// Commit makes the changes durable and ends the batch.
func (b *Batch) Commit() error {
	if b.err != nil {
		return errors.Join(b.err, b.batch.Close())
	}
	return b.commits.halt.call(func() error { return errors.Join(b.commits.commit(b.batch), b.batch.Close()) })
}
