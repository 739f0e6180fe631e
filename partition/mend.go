package partition

import (
	"context"
	"encoding/hex"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Like cleaning, finding damage and mending it is each replica's own affair, and changes nothing that an entry decides.

// Holder returns the partition whose folder has the file at path, or nil.
func (s *Set) Holder(path string) *Partition {
	dir := filepath.Dir(path)
	name, _, _ := strings.Cut(filepath.Base(dir), ".")
	topicHex, number, _ := strings.Cut(name, "-")
	topic, _ := hex.DecodeString(topicHex)
	index, _ := strconv.ParseInt(number, 10, 32)
	id := ID{Index: int32(index)}
	copy(id.Topic[:], topic)
	if p := s.Get(id); p != nil && s.folder(id, p.generation) == dir {
		return p
	}
	return nil
}

// Suspect has a file examined that another replica found damaged. The name is as for ReadFile.
func (s *Set) Suspect(name string) {
	if path := filepath.Join(s.dir, name); s.Holder(path) != nil {
		s.files.Suspect(path)
	}
}

// Scrub is log.Log.Scrub.
func (p *Partition) Scrub(at *log.Bookmark, pace func(bytes int) error) error {
	return p.log.Scrub(at, pace)
}

// Contents returns the batches of a read from offset, once they have been checked. It is for readers inside the broker.
func (p *Partition) Contents(dst []byte, batches log.Range, offset int64) ([]byte, error) {
	data, err := batches.AppendTo(dst)
	if err == nil && batches.Len() > 0 {
		err = p.log.Check(data[len(dst):], offset, batches.Next)
	}
	if err != nil {
		return dst, p.readError(err)
	}
	return data, nil
}

// Check reads the batches from offset up to next, only to see that they are sound.
func (p *Partition) Check(offset, next int64) error {
	const pieceBytes = 256 << 10
	buffer := protocol.NewBuffer(0)
	defer buffer.Release()
	for offset < next {
		batches, err := p.ReadBefore(offset, next, pieceBytes, true)
		if err != nil {
			return err
		}
		buffer.Reserve(batches.Len())
		_, err = p.Contents(buffer.Bytes, batches, offset)
		if batches.Release(); err != nil || batches.Next <= offset {
			return err
		}
		offset = batches.Next
	}
	return nil
}

// Peer is another replica of the shard. Its files are named as for ReadFile.
type Peer struct {
	log.Peer
	// Export returns its Partition.Export.
	Export func() ([]byte, error)
}

// Mender repairs one partition's files.
type Mender struct {
	set       *Set
	partition *Partition
	mending   log.Mending
}

// Mender takes between as Clean does, and room as log.Mending does.
func (s *Set) Mender(p *Partition, between func(change func() error) error, room func(bytes int) error) Mender {
	epochAt := func(offset int64) (int32, bool) {
		p.mu.RLock()
		defer p.mu.RUnlock()
		return p.epochs.at(offset)
	}
	// A sealed partition is mended too: its move may be waiting for that.
	open := func() error { return p.whileOpen(func() error { return nil }) }
	return Mender{s, p, log.Mending{EpochAt: epochAt, Room: room, Guard: p.whileOpen, Swap: s.swapper(p, between, open)}}
}

// Examine is log.Log.Examine.
func (m Mender) Examine(ctx context.Context, path string) ([]log.Damage, error) {
	return m.partition.log.Examine(ctx, filepath.Base(path), m.mending)
}

// Restore is log.Log.Restore.
func (m Mender) Restore(ctx context.Context, found []log.Damage, peers []Peer) error {
	sources := make([]log.Peer, len(peers))
	for i, peer := range peers {
		sources[i] = m.inFolder(peer)
	}
	return m.partition.log.Restore(ctx, found, sources, m.mending)
}

// Replace is log.Log.Replace.
func (m Mender) Replace(path string, peer Peer) error {
	exported, err := peer.Export()
	if err != nil {
		return err
	}
	theirs, err := decodeRecord(exported)
	if err != nil {
		return err
	}
	return m.partition.log.Replace(filepath.Base(path), theirs.log, m.inFolder(peer), m.mending)
}

func (m Mender) inFolder(peer Peer) log.Peer {
	of := record{id: m.partition.id, generation: m.partition.generation}
	return log.Peer{Read: inFolder(of, peer.Read), Blame: func(name string) { peer.Blame(of.path(name)) }}
}

// path is the name of one of the partition's files for ReadFile.
func (r record) path(name string) string { return filepath.Join(folderName(r.id, r.generation), name) }

// fetch copies from the replica that theirs describes, and names a damaged file as that one knows it.
func fetch(into *log.Copy, want log.State, theirs record, read log.Source) error {
	err := into.Fetch(want, inFolder(theirs, read))
	if damaged, ok := errors.AsType[*storage.DamagedSourceError](err); ok {
		damaged.Name = theirs.path(damaged.Name)
	}
	return err
}
