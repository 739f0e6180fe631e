package partition

import (
	"fmt"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Stored is a partition at its shard's last checkpoint, for looking at while no broker runs.
type Stored struct {
	ID         ID
	Dir        string
	Start, End int64
	Segments   []log.StoredSegment
	Producers  []Producer
	// Arriving and Sealed are the two ends of a move.
	Arriving, Sealed bool

	epochs epochs
}

// ReadStored returns the partitions of the Set that would be made with dir and table.
func ReadStored(fsys storage.FS, dir string, table storage.Table) ([]Stored, error) {
	rows, err := table.Sub(partitionTable).Rows()
	if err != nil {
		return nil, err
	}
	all := make([]Stored, len(rows))
	for i, row := range rows {
		r, err := decodeRecord(row.Value)
		if err != nil {
			return nil, fmt.Errorf("partition %s: %w", row.Key, err)
		}
		folder := filepath.Join(dir, folderName(r.id, r.generation))
		all[i] = Stored{
			ID: r.id, Dir: folder, Start: r.log.Start, End: r.log.End, Segments: r.log.Stored(fsys, folder),
			Producers: (&Partition{producers: r.producers}).Producers(), Arriving: r.arriving, Sealed: r.sealedBy != 0, epochs: r.epochs,
		}
	}
	return all, nil
}

// EpochAt returns the leader epoch in which an offset was written, unless that has been forgotten.
func (s Stored) EpochAt(offset int64) (epoch int32, known bool) { return s.epochs.at(offset) }

// Action is what an entry asks of one partition.
type Action struct {
	Kind string
	ID   ID
	// Batch is what a write asks for, with no offsets yet. Offset is where a trim moves the start.
	Batch  protocol.Batch
	Offset int64
}

// Actions decodes an entry without applying it.
func Actions(entry []byte) (actions []Action, _ error) {
	r, err := openVersioned(entry, "an entry")
	if err != nil {
		return nil, err
	}
	kind, _ := entryKind(r.Int8()), r.Int64()
	read, known := actionReaders[kind]
	if !known {
		return nil, fmt.Errorf("%w: an entry has the unknown kind %d", storage.ErrCorrupt, kind)
	}
	_, err = applyItems(r, read, func(action Action) (Result, error) {
		actions = append(actions, action)
		return Result{}, nil
	})
	return actions, err
}

var actionReaders = map[entryKind]func(*kbin.Reader) Action{
	kindWrite: func(r *kbin.Reader) Action {
		write := readWrite(r)
		return Action{Kind: "write", ID: write.ID, Batch: write.Batch}
	},
	kindTrim: func(r *kbin.Reader) Action {
		trim := readTrim(r)
		return Action{Kind: "trim", ID: trim.ID, Offset: trim.Offset}
	},
	kindOpen:            func(r *kbin.Reader) Action { return Action{Kind: "open", ID: readOpening(r).ID} },
	kindClose:           func(r *kbin.Reader) Action { return Action{Kind: "close", ID: readID(r)} },
	kindExpireProducers: func(r *kbin.Reader) Action { return Action{Kind: "expire-producers", ID: readID(r)} },
	kindSeal:            func(r *kbin.Reader) Action { return Action{Kind: "seal", ID: readSeal(r).ID} },
	kindAdopt:           func(r *kbin.Reader) Action { return Action{Kind: "adopt", ID: readAdoption(r).ID} },
	kindRoll:            func(r *kbin.Reader) Action { return Action{Kind: "roll", ID: readID(r)} },
}
