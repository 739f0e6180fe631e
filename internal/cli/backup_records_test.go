package cli

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/protocol"
)

func TestBackupReachesWhatReplacedACompactedRecord(t *testing.T) {
	at := func(offset int64) protocol.Batch {
		batch := protocol.NewBatch([]protocol.Record{{Key: []byte("k"), Value: []byte("v")}})
		batch.SetBaseOffset(offset)
		return batch
	}
	for name, c := range map[string]struct {
		batches              []protocol.Batch
		wantEnd, wantRecords int64
	}{
		"nothing removed":    {[]protocol.Batch{at(0), at(1), at(2), at(3)}, 2, 2},
		"a batch removed":    {[]protocol.Batch{at(1), at(2), at(3)}, 4, 3},
		"a batch emptied":    {[]protocol.Batch{at(0), at(1).Emptied(), at(2), at(3)}, 4, 3},
		"all removed":        {[]protocol.Batch{at(2), at(3)}, 4, 2},
		"a gap past the end": {[]protocol.Batch{at(0), at(1), at(3)}, 2, 2},
	} {
		fetched := kmsg.FetchResponseTopicPartition{LastStableOffset: 4}
		for _, batch := range c.batches {
			fetched.RecordBatches = append(fetched.RecordBatches, batch...)
		}
		partition := backup.Partition{End: 2}
		file := backup.NewWriter(t.TempDir(), 0, 0, &partition)
		next, err := saveCommitted(fetched, 0, &partition, file)
		if err = errors.Join(err, file.Close()); err != nil || next != c.wantEnd || partition.End != c.wantEnd || partition.Records != c.wantRecords {
			t.Errorf("%s: went on to %d with %+v, error %v", name, next, partition, err)
		}
	}
}
