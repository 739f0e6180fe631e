package replication

import (
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/journal"
	"github.com/sillage-io/sillage/storage"
)

// StoredShard is a shard as the data folder of a stopped broker holds it. Nothing about it runs or changes.
type StoredShard struct {
	ID ShardID
	// Table and StateDir are what its Machine is made with.
	Table                storage.Table
	StateDir, JournalDir string
	// Checkpointed is the last entry that the machine's stored state includes.
	Checkpointed uint64

	shard *Shard
}

// StoredShards lists the shards that a folder's database or its files know of, less those that were removed.
func StoredShards(folder *storage.Folder) ([]*StoredShard, error) {
	host := &Host{config: Config{Folder: folder}}
	ids, err := host.Stored()
	if err != nil {
		return nil, err
	}
	rows, err := folder.Table(shardsTable).Rows()
	if err != nil {
		return nil, err
	}
	removed := map[ShardID]bool{}
	for _, row := range rows {
		number, key, _ := strings.Cut(string(row.Key), "/")
		if id, err := strconv.ParseUint(number, 10, 64); err == nil && !strings.Contains(key, "/") {
			ids, removed[ShardID(id)] = append(ids, ShardID(id)), removed[ShardID(id)] || key == removedKey
		}
	}
	slices.Sort(ids)
	var stored []*StoredShard
	for _, id := range slices.DeleteFunc(slices.Compact(ids), func(id ShardID) bool { return removed[id] }) {
		s := &Shard{host: host, id: id, table: host.table(id)}
		if err := s.loadCheckpoint(); err != nil {
			return nil, err
		}
		stored = append(stored, &StoredShard{id, s.machineTable(), host.stateDir(id), host.journalDir(id), s.checkpoint.Load().Index, s})
	}
	return stored, nil
}

// Replicas is how many brokers held the shard at its last checkpoint.
func (s *StoredShard) Replicas() int { return len(s.shard.checkpoint.Load().Members) }

// StoredEntry is an entry of a journal. The last ones may never have been committed.
type StoredEntry struct {
	Index, Term uint64
	// Command is for the Machine, and nil in Raft's own entries.
	Command []byte
	// ChangesMembers marks the one of Raft's own that does something.
	ChangesMembers bool
}

// ReadJournal checks the part of the journal that a start would need, and visits its entries unless visit is nil.
// torn names the file, if any, whose last write is not whole; a start would cut that write off.
func (s *StoredShard) ReadJournal(visit func(StoredEntry) error) (torn string, err error) {
	if err := s.shard.checkJournalExists(); err != nil {
		return "", err
	}
	j, torn, err := journal.Inspect(journal.Options{FS: s.shard.host.config.Folder.FS, Dir: s.JournalDir, Logger: slog.New(slog.DiscardHandler)}, s.Checkpointed)
	if errors.Is(err, fs.ErrNotExist) {
		return "", s.shard.journalGone()
	} else if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	s.shard.journal = j
	if outdated, err := s.shard.checkJournal(); outdated || err != nil {
		return "", err
	}
	first, last := j.Bounds()
	for index := max(first, 1); index <= last && err == nil && visit != nil; index++ {
		var entry raft.Log
		var command []byte
		if err = j.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			command, err = j.Data(&entry)
		}
		if err == nil {
			err = visit(StoredEntry{index, entry.Term, command, entry.Type == raft.LogConfiguration})
		}
	}
	return torn, err
}

func (h *Host) journalDir(id ShardID) string { return filepath.Join(h.dir(id), "journal") }
