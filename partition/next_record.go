package partition

import (
	"slices"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

const (
	nextRecordReadBytes = 8 << 10
	maxNextRecordReads  = 32
)

// NextRecord returns the first record that a read_committed consumer would get from offset on, or log.NoMoment.
// Amid a long run of aborted records, it settles for one of those.
func (p *Partition) NextRecord(offset int64) (log.Moment, error) {
	stable := p.LastStable()
	for reads := 1; offset < stable; reads++ {
		batches, aborts, err := p.ReadStable(offset, stable, nextRecordReadBytes, true)
		if err != nil {
			return log.NoMoment, err
		}
		data, err := p.Contents(nil, batches, offset)
		batches.Release()
		if err != nil || batches.Next <= offset {
			return log.NoMoment, err
		}
		if reads >= maxNextRecordReads {
			aborts = nil
		}
		if found, err := firstDelivered(data, offset, aborts); err != nil || found != log.NoMoment {
			return found, err
		}
		offset = batches.Next
	}
	return log.NoMoment, nil
}

func firstDelivered(batches protocol.Batch, offset int64, aborts []log.Abort) (found log.Moment, err error) {
	found = log.NoMoment
	for ; batches.Whole() && found == log.NoMoment && err == nil; batches = batches[batches.Size():] {
		batch := batches[:batches.Size()]
		aborted := batch.IsTransactional() && slices.ContainsFunc(aborts, func(abort log.Abort) bool {
			return abort.ProducerID == batch.ProducerID() && abort.FirstOffset <= batch.LastOffset() && batch.BaseOffset() < abort.MarkerOffset
		})
		if aborted || batch.IsControl() {
			continue
		}
		err = batch.EachRecord(func(record protocol.Record) bool {
			if record.Offset >= offset {
				found = log.Moment{Offset: record.Offset, Timestamp: record.Timestamp, LeaderEpoch: batch.LeaderEpoch()}
			}
			return found == log.NoMoment
		})
	}
	return found, err
}
