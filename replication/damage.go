package replication

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/journal"
	"github.com/sillage-io/sillage/storage"
)

func (s *Shard) journalGone() error {
	return fmt.Errorf("%w: the journal in %s is gone", storage.ErrCorrupt, s.host.journalDir(s.id))
}

// checkJournalExists relies on a journal's folder having a file before the shard stores anything in the database.
func (s *Shard) checkJournalExists() error {
	names, err := s.host.config.Folder.FS.List(s.host.journalDir(s.id))
	if len(names) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	votes, err := loadVotes(s)
	if err == nil && (votes.stored.Term > 0 || s.checkpoint.Load().Index > 0) {
		return s.journalGone()
	}
	return err
}

// ScrubJournal reads the journal, and calls pace with the size of each read. Damage that it finds needs
// nothing from the caller or from a peer: the next checkpoint covers those entries, and their file goes.
func (s *Shard) ScrubJournal(pace func(bytes int) error) (damage error, _ error) {
	damage, err := s.journal.Scrub(pace)
	if damage != nil {
		s.requestCheckpoint()
	}
	return damage, err
}

// pastDamage returns where to trim the journal to be rid of damaged files, once the checkpoint allows it.
func (s *Shard) pastDamage() uint64 {
	if index := s.journal.DamagedBefore(); index <= s.checkpoint.Load().Index+1 {
		return index
	}
	return 0
}

// Salvage is what is left of a damaged journal. It must be closed.
type Salvage struct {
	Shard *StoredShard
	// Damage is why a start refuses the journal.
	Damage error
	// Lost says that the replica may have acknowledged entries after Kept.
	Lost bool
	Kept uint64
	// Members is the last configuration in what is kept, if there is any.
	Members []Member

	left *journal.Salvaged
}

// Salvage returns nil if the journal is sound. It changes nothing.
func (s *StoredShard) Salvage() (*Salvage, error) {
	_, damage := s.ReadJournal(nil)
	if !errors.Is(damage, storage.ErrCorrupt) {
		return nil, damage
	}
	at := s.shard.checkpoint.Load()
	left, err := journal.Salvage(journal.Options{
		FS: s.shard.host.config.Folder.FS, Dir: s.JournalDir, FileBytes: maxJournalFileBytes, Logger: slog.New(slog.DiscardHandler),
	}, at.Index)
	if err != nil {
		return nil, err
	}
	var entry raft.Log
	if left.GetLog(at.Index, &entry) == nil && entry.Term != at.Term || left.GetLog(at.Index+1, &entry) == nil && entry.Term < at.Term {
		left.DropFrom(0) // They are from before a checkpoint that was copied.
	}
	// A replica's own checkpoint is never ahead of its journal. If it is, the witness is old too, and cannot say what followed.
	lost := left.Lost || !at.Copied && left.LastSeen < at.Index
	found := &Salvage{Shard: s, Damage: damage, Lost: lost, Kept: at.Index, Members: at.Members, left: left}
	for ; left.GetLog(found.Kept+1, &entry) == nil; found.Kept++ {
		if entry.Type == raft.LogConfiguration {
			found.Members = membersOf(raft.DecodeConfiguration(entry.Data))
		}
	}
	return found, nil
}

// Apply replaces the journal with what is left of it, and moves the old one to the folder aside.
// If entries are Lost, the replica must never again vote beside others as who it was.
func (s *Salvage) Apply(aside string) error {
	fsys, dir := s.Shard.shard.host.config.Folder.FS, s.Shard.JournalDir
	if err := s.Shard.shard.makeFolders(dir, s.Shard.StateDir); err != nil {
		return err
	}
	return storage.ReplaceDir(fsys, dir, filepath.Join(aside, filepath.Base(dir)), s.left.CopyTo)
}

// Close closes the old journal's files.
func (s *Salvage) Close() error { return s.left.Close() }
