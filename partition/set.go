package partition

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// errStale refuses an entry made from older metadata than the shard has already seen.
var errStale = errors.New("the entry comes from outdated metadata")

// Set is the partitions of one shard. Apply, Capture and Load run one at a time.
type Set struct {
	// AcceptLoss adopts a partition whose files never arrived as an empty one. It is for a sole survivor.
	AcceptLoss bool

	files *log.Files
	dir   string
	table storage.Table

	// mu guards partitions and revision against readers; apply reads them without it.
	mu         sync.RWMutex
	partitions map[ID]*Partition
	revision   uint64 // the newest metadata revision in any applied entry

	changed  map[ID]struct{}      // since the last Capture
	unneeded []string             // files and folders under dir, given up since the last Capture
	pulls    map[string]*log.Copy // by folder, since the last Load
}

// NewSet returns an empty set that keeps its files in dir and its checkpoint in table.
func NewSet(files *log.Files, dir string, table storage.Table) *Set {
	return &Set{files: files, dir: dir, table: table, partitions: map[ID]*Partition{}, changed: map[ID]struct{}{}, pulls: map[string]*log.Copy{}}
}

// Get returns a partition, or nil when the shard does not hold it.
func (s *Set) Get(id ID) *Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.partitions[id]
}

// All returns the partitions, and the metadata revision that they follow.
func (s *Set) All() ([]*Partition, uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.partitions)), s.revision
}

// Revision returns the metadata revision that the partitions follow.
func (s *Set) Revision() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.revision
}

func (s *Set) folder(id ID, generation uint64) string {
	return filepath.Join(s.dir, folderName(id, generation))
}

func (s *Set) newPartition(from record) *Partition {
	return &Partition{
		id: from.id, generation: from.generation, epochBase: from.epochBase, arriving: from.arriving, sealedBy: from.sealedBy,
		producers: from.producers, open: from.producers.transactionStarts(), epochs: from.epochs,
		log: log.Open(s.files, s.folder(from.id, from.generation), from.log),
	}
}

// writable returns a partition that entries may change, and marks it as changed.
func (s *Set) writable(id ID) (*Partition, error) {
	p := s.partitions[id]
	if p == nil {
		return nil, errNotHere
	}
	s.changed[id] = struct{}{}
	return p, p.Err()
}

func (s *Set) write(write Write, term uint64, nowMs int64) (Result, error) {
	p, err := s.writable(write.ID)
	switch {
	case err != nil:
		return Refused(err), nil
	case write.LeaderEpoch != p.Epoch(term):
		return Refused(errNotHere), nil
	case len(write.Batch) < protocol.BatchHeaderSize || write.Batch.Size() != len(write.Batch) || write.Batch.LastOffsetDelta() < 0:
		return Refused(protocol.Errorf(kerr.CorruptMessage, "the batch is malformed")), nil
	}
	return p.append(write.Batch, write.Guard, log.Placement{
		LeaderEpoch: write.LeaderEpoch, NowMs: nowMs, SegmentBytes: write.SegmentBytes, SegmentMs: write.SegmentMs,
	})
}

// observe notes an entry's metadata revision, and reports whether it is as new as any before.
func (s *Set) observe(revision uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision = max(s.revision, revision)
	return s.revision == revision
}

func (s *Set) open(opening Opening, revision uint64) Result {
	if !s.observe(revision) {
		return Refused(errStale)
	}
	if s.partitions[opening.ID] == nil {
		s.put(s.newPartition(record{id: opening.ID, generation: opening.Generation, epochBase: opening.EpochBase, arriving: opening.Arriving}))
	}
	return Result{}
}

func (s *Set) put(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions[p.id] = p
	s.changed[p.id] = struct{}{}
}

func (s *Set) close(id ID, revision uint64) Result {
	if !s.observe(revision) {
		return Refused(errStale)
	}
	if p := s.partitions[id]; p != nil {
		s.mu.Lock()
		delete(s.partitions, id)
		s.mu.Unlock()
		p.close()
		s.changed[id] = struct{}{}
		s.unneeded = append(s.unneeded, folderName(id, p.generation))
	}
	return Result{}
}

func (s *Set) trim(trim Trim) Result {
	p, err := s.writable(trim.ID)
	if err != nil {
		return Refused(err)
	}
	if _, end := p.Bounds(); trim.Offset < 0 || trim.Offset > end {
		return Refused(protocol.Errorf(kerr.OffsetOutOfRange, "offset %d is outside the log, which ends at %d", trim.Offset, end))
	}
	s.giveUp(p, p.log.Trim(trim.Offset))
	start, _ := p.Bounds()
	p.change(func() { p.epochs.trim(start) })
	return Result{LogStart: start}
}

// giveUp has files of a partition removed once the next checkpoint has committed.
func (s *Set) giveUp(p *Partition, names []string) {
	for _, name := range names {
		s.unneeded = append(s.unneeded, filepath.Join(folderName(p.id, p.generation), name))
	}
}

func (s *Set) expireProducers(id ID, beforeMs int64) Result {
	p, err := s.writable(id)
	if err != nil {
		return Refused(err)
	}
	p.change(func() { p.producers.expire(beforeMs) })
	return Result{}
}
