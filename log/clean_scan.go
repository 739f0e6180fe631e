package log

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// CleaningChunkBytes is how much a cleaning reads or writes at a time, unless one batch is larger.
const CleaningChunkBytes = 1 << 20

// scan visits the batches of segment i, each with its position, and with the abort that it belongs to or is the marker of.
// A damaged offset may show only at the end, so errMapFull ends the visits but not the reading.
func (c *cleaner) scan(i int, visit func(batch protocol.Batch, position int64, abort *Abort) error) error {
	seg, end := c.state.segments[i], c.state.segmentEnd(i)
	file, err := c.pin(seg)
	if err != nil {
		return err
	}
	defer file.release()
	var batches []protocol.Batch
	var digest int64
	var stopped error
	for position, offset := int64(0), seg.baseOffset; position < seg.sizeBytes; {
		if batches, err = c.readBatches(batches[:0], file, position, seg); err != nil {
			return err
		}
		aborts, err := c.abortsAmong(batches)
		if err != nil {
			return err
		}
		for _, batch := range batches {
			// Rewriting a damaged batch would give it a sound checksum.
			if !batch.ChecksumOK() || batch.BaseOffset() < offset || batch.LastOffset() >= end {
				return c.log.files.corrupt(file.path, "the batch at byte %d fails its checksum or is out of place", position)
			}
			digest = digestWith(digest, batch, batch.BaseOffset(), batch.LeaderEpoch())
			if stopped == nil {
				stopped = visit(batch, position, aborts.of(batch))
			}
			if stopped != nil && !errors.Is(stopped, errMapFull) {
				return stopped
			}
			position, offset = position+int64(len(batch)), batch.LastOffset()+1
		}
	}
	if digest != seg.digest {
		return c.log.files.corrupt(file.path, "%v", errBadDigest)
	}
	return stopped
}

// pin opens the batches of a segment that no trim has dropped.
func (c *cleaner) pin(seg segment) (*handle, error) {
	l := c.log
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.state.segments) == 0 || l.state.segments[0].baseOffset > seg.baseOffset {
		return nil, ErrOutOfRange
	}
	if found, listed := l.damageOf(seg); listed && len(found) == 0 {
		return nil, ErrUnexamined
	} else if listed {
		return nil, fmt.Errorf("%w: %s awaits repair", storage.ErrCorrupt, l.path(seg, batchesSuffix))
	}
	file, err := l.files.acquire(l.path(seg, batchesSuffix), storage.Existing)
	return file, l.files.suspectAfter(l.path(seg, batchesSuffix), err)
}

// readBatches appends at least one whole batch from position on. They are valid until the next call.
func (c *cleaner) readBatches(batches []protocol.Batch, file *handle, position int64, seg segment) ([]protocol.Batch, error) {
	sizeBytes := seg.sizeBytes
	for length := int(min(CleaningChunkBytes, sizeBytes-position)); len(batches) == 0; {
		if err := c.Pace(length, false); err != nil {
			return nil, err
		}
		c.window = slices.Grow(c.window[:0], length)[:length]
		if err := readFull(file, file.path, c.window, position); err != nil {
			return nil, err
		}
		rest := protocol.Batch(c.window)
		for len(rest) >= protocol.BatchHeaderSize && rest.Size() >= protocol.BatchHeaderSize && rest.Size() <= len(rest) {
			batches, rest = append(batches, rest[:rest.Size()]), rest[rest.Size():]
		}
		if len(batches) == 0 && (length < protocol.BatchHeaderSize || rest.Size() < length || int64(rest.Size()) > min(sizeBytes-position, seg.largestBatch)) {
			return nil, c.log.files.corrupt(file.path, "no batch is at byte %d", position)
		}
		length = protocol.Batch(c.window).Size()
	}
	return batches, nil
}

// abortQueues holds aborts by producer, in order.
type abortQueues map[int64][]Abort

func (c *cleaner) abortsAmong(batches []protocol.Batch) (abortQueues, error) {
	if !slices.ContainsFunc(batches, protocol.Batch.IsTransactional) {
		return nil, nil
	}
	for {
		// What is before the start can replace nothing after it, so it need not be known as aborted.
		start, _ := c.log.Bounds()
		aborts, err := c.log.Aborted(max(start, batches[0].BaseOffset()), batches[len(batches)-1].LastOffset()+1)
		if errors.Is(err, ErrOutOfRange) {
			continue
		}
		queues := abortQueues{}
		for _, abort := range aborts {
			queues[abort.ProducerID] = append(queues[abort.ProducerID], abort)
		}
		return queues, err
	}
}

// of must be called in the order of the batches.
func (q abortQueues) of(batch protocol.Batch) *Abort {
	queue := q[batch.ProducerID()]
	for len(queue) > 0 && queue[0].MarkerOffset < batch.BaseOffset() {
		queue = queue[1:]
		q[batch.ProducerID()] = queue
	}
	if !batch.IsTransactional() || len(queue) == 0 || queue[0].FirstOffset > batch.BaseOffset() {
		return nil
	}
	return &queue[0]
}
