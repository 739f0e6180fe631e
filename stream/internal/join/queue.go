package join

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// recordsPerDrain keeps a transaction small when millions of records have waited.
const recordsPerDrain = 2048

// queue holds records in the state, in order of a position, then right before left, then arrival.
type queue struct {
	step    *flow.Step
	entries *flow.Sorted
	stored  *flow.Cells[queueCounts]
	counts  queueCounts
	// floor is a key that no entry comes before, so that a drain does not read through those that it deleted.
	floor []byte

	meta      flow.Meta
	key, data []byte // scratch
}

type queueCounts struct{ pushed, drained uint64 }

func appendQueueCounts(dst []byte, c queueCounts) ([]byte, error) {
	return binary.AppendUvarint(binary.AppendUvarint(dst, c.pushed), c.drained), nil
}

func decodeQueueCounts(data []byte) (queueCounts, error) {
	r := flow.Reader{Data: data}
	c := queueCounts{r.Uint(), r.Uint()}
	return c, r.Close()
}

func newQueue(step *flow.Step) *queue {
	q := &queue{
		step: step, entries: flow.NewSorted(step, "waiting"), floor: flow.AppendTime(nil, flow.Never),
		stored: flow.NewCells(step, "counts", appendQueueCounts, decodeQueueCounts),
	}
	q.counts, _ = q.stored.Get(nil)
	return q
}

func (q *queue) empty() bool { return q.counts.pushed == q.counts.drained }

func (q *queue) push(position int64, side Side, meta *flow.Meta, value []byte) {
	q.key = binary.BigEndian.AppendUint64(appendFlag(flow.AppendTime(q.key[:0], position), side == Left), q.counts.pushed)
	q.data = binary.AppendVarint(appendFlag(q.data[:0], meta.Retraction), meta.Time)
	q.data = append(flow.AppendHeaders(flow.AppendBytes(q.data, meta.Key), meta.Headers), value...)
	q.entries.Add(q.key, q.data)
	if q.empty() || bytes.Compare(q.key, q.floor) < 0 {
		q.floor = append(q.floor[:0], q.key...)
	}
	q.counts.pushed++
	q.stored.Put(nil, q.counts)
}

// drain removes and visits some of the records whose position is before end, and says whether more may be.
func (q *queue) drain(end int64, visit func(side Side, meta *flow.Meta, value []byte)) (more bool) {
	if q.empty() || flow.TimeOf(q.floor) >= end {
		return false
	}
	endKey := flow.AppendTime(nil, end)
	page := q.entries.Range(q.floor, endKey, recordsPerDrain)
	for _, entry := range page {
		r, side := flow.Reader{Data: entry.Value}, Right
		if entry.Key[flow.TimeBytes] == 1 {
			side = Left
		}
		q.meta = flow.Meta{Retraction: r.Byte() == 1, Time: r.Int(), Key: r.Bytes(), Headers: r.Headers()}
		if r.Failed() {
			q.step.Fail(fmt.Errorf("reading a waiting record: %w", flow.ErrMalformed))
		}
		if q.step.Failed() {
			return false
		}
		q.entries.Delete(entry.Key)
		q.step.Blame(&q.meta, r.Data)
		visit(side, &q.meta, r.Data)
	}
	q.step.Blame(nil, nil)
	if q.counts.drained += uint64(len(page)); q.empty() {
		q.counts = queueCounts{}
		q.stored.Delete(nil)
	} else if len(page) > 0 {
		q.stored.Put(nil, q.counts)
	}
	if len(page) < recordsPerDrain {
		q.floor = endKey
		return false
	}
	q.floor = page[len(page)-1].Key
	return true
}
