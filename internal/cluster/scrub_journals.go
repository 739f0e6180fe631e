package cluster

import (
	"errors"

	"github.com/sillage-io/sillage/storage"
)

// scrubJournalsAndDatabase reads all of the data folder but the partitions, and reports whether the pass may go on.
func (s *scrubber) scrubJournalsAndDatabase() bool {
	m, folder := s.member, s.member.config.Folder
	var failures error
	for _, shard := range m.host.Shards() {
		damage, err := shard.ScrubJournal(s.pace)
		if failures = errors.Join(failures, err); damage != nil {
			m.config.Logger.Warn("a journal is damaged; the next checkpoint replaces that part, and nothing is lost", "shard", uint64(shard.ID()), "error", damage)
		}
	}
	switch err := folder.Scrub(s.pace); {
	case !errors.Is(err, storage.ErrDatabase):
		failures = errors.Join(failures, err, m.identity.checkCopy())
	case folder.DatabaseReadable() || m.peersAreWhole():
		m.failStorage(err) // Closing the folder mends it, or else the next start.
		return false
	default:
		m.config.Logger.Error("the database is damaged, and no other broker can replace it now; a single broker will not start again, so back it up", "error", err)
	}
	if errors.Is(failures, errClosed) {
		return false
	}
	if failures != nil {
		m.config.Logger.Error("the scrub cannot read a file", "error", failures)
	}
	return true
}

// peersAreWhole reports whether the cluster could go on while this broker starts over.
func (m *Member) peersAreWhole() bool {
	view := m.View()
	return len(view.Brokers()) > 2 && len(view.LiveBrokers()) == len(view.Brokers())
}
