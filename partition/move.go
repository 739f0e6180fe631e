package partition

import (
	"fmt"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// A partition moves from one shard to another by these entries:
//
//	target: open, as arriving   its replicas copy the files in the background
//	source: seal                the log and the producers are final
//	target: adopt               it takes the sealed state, and serves
//	source: close
//
// Before adopt, a seal with generation 0 reopens the source, and a close drops the arrival.

// arrivedFile holds the sealed record, once a replica of the target has synced the files behind it.
const arrivedFile = "arrived"

// Seal stops a partition's writes for the move of a generation, or lets them go on when that is 0.
type Seal struct {
	ID         ID
	Generation uint64
}

// Adoption starts to serve an arriving partition.
type Adoption struct {
	ID         ID
	Generation uint64
	// LeaderEpoch is the least epoch to go on with.
	LeaderEpoch int32
	// Sealed comes from Set.Arrived.
	Sealed []byte
}

// SealEntry encodes seals that the metadata called for at revision.
func SealEntry(revision uint64, seals []Seal) []byte {
	return encodeEntry(kindSeal, int64(revision), seals, func(dst []byte, seal Seal) []byte {
		return kbin.AppendInt64(appendID(dst, seal.ID), int64(seal.Generation))
	})
}

func readSeal(r *kbin.Reader) Seal { return Seal{ID: readID(r), Generation: uint64(r.Int64())} }

// AdoptEntry encodes adoptions that the metadata called for at revision.
func AdoptEntry(revision uint64, adoptions []Adoption) []byte {
	return encodeEntry(kindAdopt, int64(revision), adoptions, func(dst []byte, adoption Adoption) []byte {
		dst = kbin.AppendInt32(kbin.AppendInt64(appendID(dst, adoption.ID), int64(adoption.Generation)), adoption.LeaderEpoch)
		return kbin.AppendBytes(dst, adoption.Sealed)
	})
}

func readAdoption(r *kbin.Reader) Adoption {
	return Adoption{ID: readID(r), Generation: uint64(r.Int64()), LeaderEpoch: r.Int32(), Sealed: r.Bytes()}
}

// SealedBy is the generation of the move that has stopped the partition's writes, or 0.
func (p *Partition) SealedBy() uint64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.sealedBy
}

// Arriving reports whether the partition is only a place for a move's files.
func (p *Partition) Arriving() bool { return p.arriving }

func (s *Set) seal(seal Seal, revision uint64) (Result, error) {
	p := s.partitions[seal.ID]
	if !s.observe(revision) || p == nil || p.arriving {
		return Refused(errStale), nil
	}
	if err := p.log.FlushIndex(); err != nil {
		return Result{}, err
	}
	s.changed[seal.ID] = struct{}{}
	p.change(func() { p.sealedBy = seal.Generation })
	return Result{}, nil
}

func (s *Set) adopt(adoption Adoption, term, revision uint64) (Result, error) {
	p := s.partitions[adoption.ID]
	if !s.observe(revision) || p == nil || !p.arriving || p.generation != adoption.Generation {
		return Refused(errStale), nil
	}
	sealed, err := decodeRecord(adoption.Sealed)
	if err != nil {
		return Result{}, err
	}
	switch arrived, err := s.Arrived(p); {
	case err != nil:
		return Result{}, err
	case arrived == nil && !s.AcceptLoss:
		return Result{}, fmt.Errorf("partition %s: %w", p.id, storage.ErrNotHere)
	case arrived == nil:
		sealed.log = log.State{Start: sealed.log.End, End: sealed.log.End}
	default:
		if sealed.log, err = s.arrivedLog(p, arrived, sealed.log); err != nil {
			return Result{}, err
		}
	}
	epoch := adoption.LeaderEpoch
	if n := len(sealed.epochs); n > 0 {
		epoch = max(epoch, sealed.epochs[n-1].epoch+1)
	}
	sealed.id, sealed.generation, sealed.sealedBy, sealed.epochBase = p.id, p.generation, 0, epoch-int32(term)
	s.put(s.newPartition(sealed))
	p.close()
	return Result{}, nil
}

// arrivedLog returns the segments that this replica copied, and gives up the other files. The entry lists those
// of the leader, whose source may have cleaned differently.
func (s *Set) arrivedLog(p *Partition, arrived []byte, sealed log.State) (log.State, error) {
	own, err := decodeRecord(arrived)
	if err != nil {
		return log.State{}, err
	}
	if own.log.Start != sealed.Start || own.log.End != sealed.End {
		return log.State{}, fmt.Errorf("partition %s arrived with other offsets than were sealed: %w", p.id, storage.ErrNotHere)
	}
	strays, err := s.files.Strays(s.folder(p.id, p.generation), own.log)
	s.giveUp(p, strays)
	return own.log, err
}

// Export describes a partition for Arrival.Pass. It is exact once the partition is sealed.
func (p *Partition) Export() []byte {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.encode(p.log.State())
}

// Arrived returns the sealed record of an arriving partition once this replica has all of it on disk, and else nil.
func (s *Set) Arrived(p *Partition) ([]byte, error) {
	return s.files.Published(filepath.Join(s.folder(p.id, p.generation), arrivedFile))
}

// Arrival copies an arriving partition's files from the shard that it leaves.
type Arrival struct {
	set       *Set
	partition *Partition
	copy      *log.Copy
}

// Receive starts the copy for an arriving partition. It ends with an error once that is adopted or closed.
func (s *Set) Receive(p *Partition) *Arrival {
	a := &Arrival{set: s, partition: p, copy: log.NewCopy(s.files, s.folder(p.id, p.generation), log.State{})}
	a.copy.Guard = p.whileOpen
	return a
}

// Link shares what it can of the files of from, the partition in a shard of this broker that it leaves.
func (a *Arrival) Link(set *Set, from *Partition, pace func(bytes int) error) error {
	stored, err := set.storedLog(from.id, from.generation)
	if err != nil {
		return err
	}
	return a.copy.Link(set.folder(from.id, from.generation), stored, pace)
}

// Pass copies what is missing of an exported partition. When that is sealed for this move, it finishes the arrival.
func (a *Arrival) Pass(exported []byte, read log.Source) (arrived bool, _ error) {
	theirs, err := decodeRecord(exported)
	if err != nil {
		return false, err
	}
	if err := fetch(a.copy, theirs.log, theirs, read); err != nil || theirs.sealedBy != a.partition.generation {
		return false, err
	}
	files, dir := a.set.files, a.set.folder(a.partition.id, a.partition.generation)
	var unsynced log.Unsynced
	a.copy.Flush(theirs.log, &unsynced)
	if err = files.Sync(&unsynced); err == nil {
		err = a.partition.whileOpen(func() error { return files.Publish(filepath.Join(dir, arrivedFile), exported) })
	}
	return err == nil, err
}

func inFolder(of record, read log.Source) log.Source {
	return func(name string, position int64, length int) ([]byte, error) {
		return read(of.path(name), position, length)
	}
}
