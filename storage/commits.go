package storage

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble takes damage at the end of its log or of its manifest for a torn write, and opens without those commits.
// So commits are numbered. Each adds a row with its number and deletes the row of the one before, unless that was
// the first: a gap leaves a row too many, or takes the first. A witness has the last number, which shows a lost end.
const (
	commitsPrefix   = "commit/"
	commitsFileName = "sillage.commits"
)

// Lock order: numbering and witnessing are never held together.
type commits struct {
	db   *pebble.DB
	halt *halt

	numbering sync.Mutex
	last      uint64

	witnessing sync.Mutex
	witness    Witness
	witnessed  uint64
}

func commitKey(number uint64) []byte { return fmt.Appendf(nil, "%s%020d", commitsPrefix, number) }

// commit returns once the witness is synced too, so no vote or checkpoint that was acted on can vanish unnoticed.
func (c *commits) commit(batch *pebble.Batch) error {
	number, err := c.apply(batch)
	if err == nil {
		err = batch.SyncWait()
	}
	if err != nil {
		return err
	}
	c.witnessing.Lock()
	defer c.witnessing.Unlock()
	if number <= c.witnessed {
		return nil
	}
	c.witnessed = number
	return c.halt.change(nil, func() error { return c.record(number) })
}

func (c *commits) record(number uint64) error {
	if err := c.witness.Record(Testimony{number}); err != nil {
		return err
	}
	return c.witness.Sync()
}

func (c *commits) apply(batch *pebble.Batch) (uint64, error) {
	c.numbering.Lock()
	defer c.numbering.Unlock()
	err := batch.Set(commitKey(c.last+1), nil, nil)
	if c.last > 1 {
		err = errors.Join(err, batch.Delete(commitKey(c.last), nil))
	}
	if err == nil {
		err = c.db.ApplyNoSyncWait(batch, pebble.Sync)
	}
	if err == nil {
		c.last++
	}
	return c.last, err
}

// lastCommit fails if an earlier one is missing.
func lastCommit(db *pebble.DB) (uint64, error) {
	rows, err := Table{db: db, prefix: commitsPrefix}.rows()
	if len(rows) == 0 {
		return 0, err
	}
	if len(rows) > 2 || commitsPrefix+string(rows[0].Key) != string(commitKey(1)) {
		return 0, errors.New("it lacks commits that later ones follow, as when its MANIFEST has lost its end")
	}
	return strconv.ParseUint(string(rows[len(rows)-1].Key), 10, 64)
}
