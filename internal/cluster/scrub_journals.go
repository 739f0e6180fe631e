package cluster

import (
	"errors"

	"github.com/sillage-io/sillage/storage"
)

// scrubJournalsAndDatabase reads all of the data folder but the partitions, and returns how many files were damaged.
// pace is called with the size of each read, and its error ends the pass.
func (m *Member) scrubJournalsAndDatabase(pace func(bytes int) error) (damaged int, _ error) {
	for _, shard := range m.host.Shards() {
		damage, err := shard.ScrubJournal(pace)
		if damage != nil {
			damaged++
			m.config.Logger.Warn("a journal is damaged; the next checkpoint replaces that part, and nothing is lost", "shard", uint64(shard.ID()), "error", damage)
		}
		if err != nil {
			return damaged, err
		}
	}
	folder := m.config.Folder
	err := folder.Scrub(pace)
	switch {
	case !errors.Is(err, storage.ErrDatabase):
		return damaged, errors.Join(err, m.identity.checkCopy())
	case folder.DatabaseReadable() || m.peersAreWhole():
		m.failStorage(err) // The next start mends it.
	default:
		m.config.Logger.Error("the database is damaged, and no other broker can replace it now; a single broker will not start again, so back it up", "error", err)
	}
	return damaged + 1, nil
}

// peersAreWhole reports whether the cluster could go on while this broker starts over.
func (m *Member) peersAreWhole() bool {
	view := m.View()
	return len(view.Brokers()) > 2 && len(view.LiveBrokers()) == len(view.Brokers())
}
