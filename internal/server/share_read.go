package server

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

// maxShareReads is how often one acquisition reads on past offsets that are never delivered.
// Skipping them is a change, so a parked fetch then looks again.
const maxShareReads = 16

// bounds returns the log's start, and the end of what the group may read.
func (p *sharePartition) bounds(group settings.Group) (start, end int64) {
	if start, end = p.replica.Bounds(); group.ShareReadCommitted {
		end = p.replica.LastStable()
	}
	return start, end
}

// availableBytes measures what could be acquired, up to most. What cannot be read counts in
// full, so that acquire reports why.
func (p *sharePartition) availableBytes(group settings.Group, most int) (size int) {
	_, _ = p.change(group, func(d *share.Delivery, _ time.Time, rules share.Rules) error { // A failed partition has nothing.
		logStart, logEnd := p.bounds(group)
		d.Trim(logStart)
		if first, end := d.Wanted(1, rules); first < min(end, logEnd) {
			batches, err := p.replica.ReadBefore(first, logEnd, most, true)
			defer batches.Release()
			if size = batches.Len(); err != nil || batches.More {
				size = most
			}
		}
		return nil
	})
	return size
}

// acquire locks records for a member, and returns the batches that hold them.
func (p *sharePartition) acquire(group settings.Group, claim share.Claim, room int, atLeastOne bool) (records []byte, runs []share.Run, err error) {
	// If the partition has failed, its holders have been woken and will load another.
	_, _ = p.change(group, func(d *share.Delivery, now time.Time, rules share.Rules) error {
		for range maxShareReads {
			logStart, logEnd := p.bounds(group)
			d.Trim(logStart)
			first, end := d.Wanted(claim.MaxRecords, rules)
			if end = min(end, logEnd); first >= end {
				break
			}
			stretch := share.Stretch{First: first}
			var batches []protocol.Batch
			records, batches, stretch.End, err = p.read(first, end, room, atLeastOne, group.ShareReadCommitted)
			if errors.Is(err, kerr.OffsetOutOfRange) { // The log was trimmed meanwhile.
				err = nil
				continue
			}
			if err != nil || stretch.End <= first {
				break
			}
			for _, batch := range batches {
				stretch.Batches = append(stretch.Batches, share.Batch{First: batch.BaseOffset(), End: batch.LastOffset() + 1})
			}
			if runs = d.Acquire(now, claim, stretch, rules); len(runs) > 0 {
				records = keepAcquired(records, batches, runs)
				break
			}
		}
		return nil
	})
	if len(runs) == 0 {
		return nil, nil, err
	}
	return records, runs, nil
}

// read returns the batches that hold offsets from first up to end, less those that no consumer
// should get, and where the next one begins. They lie in buffer.
func (p *sharePartition) read(first, end int64, room int, atLeastOne, committed bool) (buffer []byte, batches []protocol.Batch, next int64, err error) {
	var found log.Range
	var aborts []log.Abort
	if committed {
		found, aborts, err = p.replica.ReadStable(first, end, room, atLeastOne)
	} else {
		found, err = p.replica.ReadBefore(first, end, room, atLeastOne)
	}
	if err != nil {
		return nil, nil, 0, err
	}
	defer found.Release()
	if buffer, err = p.replica.Contents(nil, found, first); err != nil {
		return nil, nil, 0, err
	}
	batches, err = deliverable(buffer, first, found.Next, aborts)
	return buffer, batches, found.Next, err
}

// deliverable splits records into batches, and leaves out markers, empty batches and aborted ones.
func deliverable(records []byte, first, end int64, aborts []log.Abort) (batches []protocol.Batch, _ error) {
	for rest := protocol.Batch(records); len(rest) > 0; rest = rest[rest.Size():] {
		if len(rest) < protocol.BatchHeaderSize || rest.Size() < protocol.BatchHeaderSize || rest.Size() > len(rest) ||
			rest.LastOffset() < max(first, rest.BaseOffset()) || rest.LastOffset() >= end {
			return nil, protocol.Errorf(kerr.KafkaStorageError, "the log has no whole batch at offset %d", first)
		}
		batch := rest[:rest.Size()]
		first = batch.LastOffset() + 1
		aborted := batch.IsTransactional() && slices.ContainsFunc(aborts, func(a log.Abort) bool {
			return a.ProducerID == batch.ProducerID() && a.FirstOffset <= batch.LastOffset() && batch.BaseOffset() < a.MarkerOffset
		})
		if !aborted && !batch.IsControl() && batch.RecordCount() > 0 {
			batches = append(batches, batch)
		}
	}
	return batches, nil
}

// keepAcquired returns the batches that hold any of the runs, and overwrites the buffer that they lie in.
func keepAcquired(buffer []byte, batches []protocol.Batch, runs []share.Run) []byte {
	kept := buffer[:0]
	for _, batch := range batches {
		for len(runs) > 0 && runs[0].Last < batch.BaseOffset() {
			runs = runs[1:]
		}
		if len(runs) > 0 && runs[0].First <= batch.LastOffset() {
			kept = append(kept, batch...)
		}
	}
	// A reply is charged for what it sends, so it must not hold on to all that was read.
	if len(kept) < len(buffer)/2 {
		return slices.Clone(kept)
	}
	return kept
}
