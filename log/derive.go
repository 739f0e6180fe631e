package log

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

func errNeedsBatches(damage Damage) error {
	return fmt.Errorf("%w: it cannot be derived without offsets %d to %d, in %s", storage.ErrCorrupt, damage.FirstOffset, damage.LastOffset, damage.Path)
}

func (s StoredSegment) deriveIndex(ctx context.Context) (encoded []byte, missing error) {
	rebuilt := newSegment(s.BaseOffset, 0)
	var entries []indexEntry
	err := s.Walk(ctx, func(batch protocol.Batch, _ int64) error {
		if rebuilt.add(batch, batch.BaseOffset(), batch.LeaderEpoch()) {
			entries = append(entries, rebuilt.lastEntry)
		}
		return nil
	}, func(damage Damage) { missing = errNeedsBatches(damage) })
	if missing == nil && rebuilt.digest != s.segment.digest {
		missing = errBadDigest
	}
	return encodeIndex(entries), cmp.Or(err, missing)
}

// derivedAborts is what the batches, and the entries that are still sound, say of one segment's aborts.
type derivedAborts struct {
	needed []Abort
	// spare are for the markers of which no record is left. Listing one changes nothing for a consumer.
	spare []Abort
	// missing says that damaged batches could have changed the result.
	missing error
}

// deriveAborts reads all of segments, to tell where the transactions began that the last one aborts.
func deriveAborts(ctx context.Context, segments []StoredSegment) (d derivedAborts, _ error) {
	last := segments[len(segments)-1]
	d.needed = last.Aborts(func(Damage) {})
	listed := make(map[int64]bool, len(d.needed))
	for _, abort := range d.needed {
		listed[abort.MarkerOffset] = true
	}
	open := openTransactions{}
	for _, s := range segments {
		err := s.Walk(ctx, func(batch protocol.Batch, _ int64) error {
			m, isMarker := open.follow(batch)
			switch {
			case !isMarker || m.offset < last.BaseOffset || listed[m.offset] || !m.mayAbort || batch.RecordCount() == 0:
			case m.aborts:
				d.needed = append(d.needed, Abort{m.producerID, max(m.first, last.segment.firstAborted), m.offset, m.stable})
			default:
				d.spare = append(d.spare, Abort{m.producerID, m.offset, m.offset, m.stable})
			}
			return nil
		}, func(damage Damage) {
			if damage.LastOffset >= min(last.segment.firstAborted, last.BaseOffset) {
				d.missing = errNeedsBatches(damage)
			}
		})
		if err != nil {
			return d, err
		}
	}
	return d, nil
}

func inMarkerOrder(aborts []Abort) []Abort {
	slices.SortFunc(aborts, func(a, b Abort) int { return cmp.Compare(a.MarkerOffset, b.MarkerOffset) })
	return aborts
}

// deriveAbortsFile has as many entries as the state counts.
func deriveAbortsFile(ctx context.Context, segments []StoredSegment) (encoded []byte, _ error) {
	d, err := deriveAborts(ctx, segments)
	lacking := int(segments[len(segments)-1].AbortCount) - len(d.needed)
	for _, abort := range inMarkerOrder(append(d.needed, d.spare[:max(0, min(lacking, len(d.spare)))]...)) {
		encoded = abort.appendTo(encoded)
	}
	return encoded, cmp.Or(err, d.missing)
}
