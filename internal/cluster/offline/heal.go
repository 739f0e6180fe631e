package offline

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// maxNamedPartitions bounds the partitions that a refused start names.
const maxNamedPartitions = 10

const (
	repairAdvice = "see what 'broker log repair --dry-run' would do"
	dumpAdvice   = "restore the folder from a copy, or a backup into a new one; 'broker log dump records --without-database' prints what the segments hold"
)

// Heal prepares a folder that a start has found damaged for another start, as far as that needs nobody's consent: where
// nothing is lost, or where other brokers have what is. It reports whether it changed anything, or says what to do.
func Heal(fsys storage.FS, path string, logger *slog.Logger) (changed bool, _ error) {
	hasPeers, err := cluster.HasPeers(fsys, path)
	if err != nil {
		return false, err
	}
	f, damage := openWith(func(path string) (*storage.Folder, error) { return storage.OpenFolder(fsys, path, logger) }, path)
	switch {
	case damage == nil:
		changed, err = f.healJournals(logger)
		return changed, errors.Join(err, f.Close())
	case errors.Is(damage, storage.ErrFormatFile) && hasPeers:
		logger.Warn("writing the format file anew", "error", damage)
		return true, storage.WhileStopped(fsys, path, storage.Stopped.RewriteFormat)
	case errors.Is(damage, storage.ErrDatabase) && hasPeers:
		return true, storage.WhileStopped(fsys, path, func(stopped storage.Stopped) error {
			aside, err := storage.NewAside(fsys, path, cluster.DatabaseAside)
			if err != nil {
				return err
			}
			logger.Warn("the database is damaged; this broker rejoins without a vote, and copies its partitions anew", "error", damage, "originals", aside)
			return stopped.SetAside(aside)
		})
	case errors.Is(damage, storage.ErrFormatFile), errors.Is(damage, storage.ErrDatabaseBehind):
		return false, fmt.Errorf("%w; %s", damage, repairAdvice)
	case errors.Is(damage, storage.ErrDatabase):
		return false, fmt.Errorf("%w; %s", damage, dumpAdvice)
	}
	return false, damage
}

func (f *Folder) healJournals(logger *slog.Logger) (changed bool, _ error) {
	losses, err := cluster.OpenLosses(f.folder)
	if err != nil {
		return false, err
	}
	err = f.eachSalvage(true, func(found *replication.Salvage) error {
		if err := f.checkPeersCanHelp(found, losses); err != nil {
			return err
		}
		aside, err := f.cutJournal(found, losses)
		if changed = true; err != nil {
			return err
		}
		if !found.Lost {
			logger.Warn("a journal was damaged where its checkpoint covers it; nothing is lost", "shard", uint64(found.Shard.ID), "error", found.Damage)
			return f.folder.FS.RemoveAll(aside)
		}
		logger.Warn("a journal has lost entries; this broker rejoins without a vote until it has caught up", "shard", uint64(found.Shard.ID), "error", found.Damage, "originals", aside)
		return nil
	})
	return changed, err
}

func (f *Folder) checkPeersCanHelp(found *replication.Salvage, losses cluster.Losses) error {
	otherVoter := func(member replication.Member) bool { return member.Voter && member.Node != losses.Node() }
	switch {
	case !found.Lost:
	case losses.Brokers() <= 1:
		return fmt.Errorf("%w; at risk: %s; %s", found.Damage, describeRisk(found.Shard.ID, f.placedIn(found.Shard.ID)), repairAdvice)
	case losses.Brokers() == 2 && found.Shard.ID == MetadataShard && len(found.Members) > 0 && !slices.ContainsFunc(found.Members, otherVoter):
		return fmt.Errorf("%w; no other broker votes on the metadata: run 'broker cluster recover' on the other one", found.Damage)
	}
	return nil
}

// describeRisk names what the entries that a shard has lost may have been about.
func describeRisk(shard replication.ShardID, placed []Partition) string {
	if shard == MetadataShard {
		return "the last changes to topics, configs, users and ACLs"
	}
	var names []string
	for _, p := range placed[:min(len(placed), maxNamedPartitions)] {
		names = append(names, fmt.Sprintf("%s/%d from offset %d on", p.Topic, p.ID.Index, p.End))
	}
	if more := len(placed) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more partitions", more))
	}
	return cmp.Or(strings.Join(names, ", "), "no partition")
}
