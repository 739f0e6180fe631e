package window

import (
	"iter"
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

const journalPage = 256

// journal has the values of open sessions, by key and time. A closing value that comes out of order splits a session,
// and an accumulator cannot be split.
type journal struct {
	sorted *flow.Sorted
	id     []byte
}

func (j *journal) add(key []byte, at, serial int64, value []byte) {
	j.id = flow.AppendTime(appendKeyAndTime(j.id[:0], key, at), serial)
	j.sorted.Add(j.id, value)
}

func timeInJournal(entry flow.Entry) int64 {
	return flow.TimeOf(entry.Key[len(entry.Key)-2*flow.TimeBytes:])
}

func (j *journal) between(key []byte, start, end int64) iter.Seq[flow.Entry] {
	return func(yield func(flow.Entry) bool) {
		from, to := appendKeyAndTime(nil, key, start), appendKeyAndTime(nil, key, end)
		for {
			page := j.sorted.Range(from, to, journalPage)
			for _, entry := range page {
				if !yield(entry) {
					return
				}
			}
			if len(page) < journalPage {
				return
			}
			from = append(slices.Clip(page[journalPage-1].Key), 0)
		}
	}
}

func (j *journal) forget(key []byte, start, end int64) {
	for entry := range j.between(key, start, end) {
		j.sorted.Delete(entry.Key)
	}
}
