// Package logtest reads a log as a consumer would, for tests.
//
// It is not offered to other programs.
package logtest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

// Partition is what a consumer fetches from.
type Partition interface {
	Bounds() (start, end int64)
	LastStable() int64
	ReadStable(offset, limit int64, maxBytes int, atLeastOne bool) (log.Range, []log.Abort, error)
}

// Contents is what a read_committed consumer gets, with the batches that it came in.
type Contents struct {
	Records []protocol.Record
	Batches []protocol.Batch
}

// Read consumes all of a partition that is stable, in fetches of maxBytes.
func Read(p Partition, maxBytes int) (contents Contents, _ error) {
	offset, _ := p.Bounds()
	for stable := p.LastStable(); offset < stable; {
		limit := p.LastStable()
		found, aborts, err := p.ReadStable(offset, limit, maxBytes, true)
		if err != nil {
			return Contents{}, err
		}
		data, err := found.AppendTo(nil)
		if found.Release(); err != nil {
			return Contents{}, err
		}
		batches := batchtest.Split(data)
		if len(batches) == 0 && p.LastStable() > limit {
			continue // All before the limit has been cleaned away since.
		}
		if len(batches) == 0 || batches[0].LastOffset() < offset {
			return Contents{}, fmt.Errorf("a consumer is stuck at offset %d, before the end at %d", offset, stable)
		}
		if err := contents.consume(batches, aborts, offset); err != nil {
			return Contents{}, err
		}
		offset = batches[len(batches)-1].LastOffset() + 1
	}
	return contents, nil
}

// consume knows of an abort only what a fetch response says: its producer and its first offset.
func (c *Contents) consume(batches []protocol.Batch, aborts []log.Abort, from int64) error {
	aborting := map[int64]bool{}
	for _, batch := range batches {
		if !batch.ChecksumOK() {
			return fmt.Errorf("the batch at offset %d fails its checksum", batch.BaseOffset())
		}
		c.Batches = append(c.Batches, batch)
		aborts = slices.DeleteFunc(aborts, func(abort log.Abort) bool {
			begun := abort.FirstOffset <= batch.LastOffset()
			aborting[abort.ProducerID] = aborting[abort.ProducerID] || begun
			return begun
		})
		if marker, err := batch.Marker(); err == nil && !marker.Commit {
			delete(aborting, marker.ProducerID)
		}
		if batch.IsControl() || batch.IsTransactional() && aborting[batch.ProducerID()] {
			continue
		}
		if err := batch.EachRecord(func(record protocol.Record) bool {
			if record.Key, record.Value = bytes.Clone(record.Key), bytes.Clone(record.Value); record.Offset >= from {
				c.Records = append(c.Records, record)
			}
			return true
		}); err != nil {
			return err
		}
	}
	return nil
}

// Markers counts the transaction markers that have not been emptied.
func (c Contents) Markers() (count int) {
	for _, batch := range c.Batches {
		if batch.IsControl() {
			count += int(batch.RecordCount())
		}
	}
	return count
}

// Table returns the last value of each key that no tombstone follows, after its offset.
func Table(records []protocol.Record) map[string]string {
	table := map[string]string{}
	for _, record := range records {
		if table[string(record.Key)] = fmt.Sprintf("%d:%s", record.Offset, record.Value); record.Value == nil {
			delete(table, string(record.Key))
		}
	}
	return table
}
