// Package offline reads the data folder of a stopped broker. Only Repair and Heal change it.
//
// It is not offered to other programs.
package offline

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// MetadataShard holds the metadata; every other shard holds partitions.
const MetadataShard replication.ShardID = 0

// Folder is what a data folder's last checkpoints hold. Later writes are in the shards' journals.
type Folder struct {
	Shards []*replication.StoredShard
	// Partitions are in order of topic and index. One that is moving may be there twice.
	Partitions []Partition

	folder *storage.Folder
	names  map[[16]byte]string
	image  *metadata.Image
}

// Partition is one replica.
type Partition struct {
	partition.Stored
	Topic string
	Shard replication.ShardID
}

// Open fails on a folder that is in use, or whose database cannot be read. The folder must be closed.
func Open(path string) (*Folder, error) { return openWith(storage.OpenReadOnly, path) }

func openWith(open func(path string) (*storage.Folder, error), path string) (*Folder, error) {
	folder, err := open(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{folder: folder, names: map[[16]byte]string{}}
	if err := f.load(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Folder) load() (err error) {
	if f.Shards, err = replication.StoredShards(f.folder); err != nil {
		return err
	}
	f.image = metadata.NewMachine(storage.Table{}, nil).Image()
	for _, shard := range f.Shards { // The metadata's comes first.
		if shard.ID == MetadataShard {
			if err := f.learnNames(shard); err != nil {
				return err
			}
			continue
		}
		all, err := partition.ReadStored(f.folder.FS, shard.StateDir, shard.Table)
		if err != nil {
			return err
		}
		for _, stored := range all {
			f.Partitions = append(f.Partitions, Partition{stored, f.TopicName(stored.ID.Topic), shard.ID})
		}
	}
	slices.SortStableFunc(f.Partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID.Index, b.ID.Index))
	})
	return nil
}

// learnNames replays the metadata's journal in memory, since its checkpoint may be older than a topic.
func (f *Folder) learnNames(shard *replication.StoredShard) error {
	machine := metadata.NewMachine(shard.Table, func() {})
	if err := machine.Load(); err != nil {
		return err
	}
	learn := func() {
		for topic := range machine.Image().Topics() {
			f.names[topic.ID] = topic.Name
		}
	}
	learn()
	// Damage here only costs some names, and Verify reports it.
	_, _ = shard.ReadJournal(func(entry replication.StoredEntry) (err error) {
		if entry.Index > shard.Checkpointed && entry.Command != nil {
			_, err = machine.Apply(entry.Term, entry.Command)
		}
		return err
	})
	learn()
	f.image = machine.Image()
	return nil
}

// TopicName returns the id, as text, of a topic that the metadata no longer has.
func (f *Folder) TopicName(id [16]byte) string { return cmp.Or(f.names[id], metadata.FormatID(id)) }

// TopicNames lists the topics that the metadata has, or that this folder has a replica of.
func (f *Folder) TopicNames() []string {
	var names []string
	for _, name := range f.names {
		names = append(names, name)
	}
	for _, p := range f.Partitions {
		names = append(names, p.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Close lets a broker start on the folder again.
func (f *Folder) Close() error { return f.folder.Close() }
