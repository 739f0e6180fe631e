package coordinator

import (
	"cmp"
	"fmt"

	"github.com/sillage-io/sillage/protocol"
)

// replay feeds a batch of its log to a machine that is loading.
func replay(machine Machine, batch protocol.Batch) error {
	if !batch.ChecksumOK() {
		return fmt.Errorf("the batch at offset %d is damaged", batch.BaseOffset())
	}
	if !batch.IsTransactional() {
		return eachRecord(batch, machine.Replay)
	}
	transactional, ok := machine.(TransactionalMachine)
	switch {
	case !batch.IsControl() && !ok:
		return fmt.Errorf("the batch at offset %d is part of a transaction, which this topic cannot hold", batch.BaseOffset())
	case !batch.IsControl():
		return eachRecord(batch, func(record protocol.Record) error {
			return transactional.ReplayInTransaction(batch.ProducerID(), record)
		})
	case !ok || batch.RecordCount() == 0: // Compaction empties a marker only once its transaction has no records left.
		return nil
	}
	marker, err := batch.Marker()
	if err == nil {
		transactional.EndTransaction(marker.ProducerID, marker.Commit)
	}
	return err
}

func eachRecord(batch protocol.Batch, visit func(protocol.Record) error) error {
	var refused error
	err := batch.EachRecord(func(record protocol.Record) bool {
		if err := visit(record); err != nil {
			refused = fmt.Errorf("at offset %d: %w", record.Offset, err)
		}
		return refused == nil
	})
	return cmp.Or(refused, err)
}
