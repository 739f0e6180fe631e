package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	// DatabaseAside names the folders under storage.AsideFolder that hold all that a broker had when it lost its database.
	DatabaseAside = "database"
	// rememberedIncarnations bounds identity.Former.
	rememberedIncarnations = 8
	asideInterval          = time.Second
)

// Losses is a stopped broker's record of the journals that have lost entries.
type Losses struct{ store *identityStore }

// OpenLosses changes nothing.
func OpenLosses(folder *storage.Folder) (Losses, error) {
	store, err := loadIdentity(folder)
	return Losses{store}, err
}

// Node is the broker's id.
func (l Losses) Node() int32 { return l.store.get().Node }

// Brokers counts the brokers of the cluster, this one included. It is 0 if the database names no cluster.
func (l Losses) Brokers() int {
	stored := l.store.get()
	if stored.ClusterID == "" {
		return 0
	}
	return max(len(stored.Addresses), len(stored.Founders), 1)
}

// Pending returns the shards whose loss nothing has made up for, each with the name of the folder that keeps its old journal.
func (l Losses) Pending() map[replication.ShardID]string { return l.store.get().Lost }

// Add records a loss before the journal is cut. A broker with peers gives up its votes in the same step.
func (l Losses) Add(shard replication.ShardID, aside string) error {
	hasPeers := l.Brokers() > 1
	return l.store.edit(func(id *identity) {
		lost := map[replication.ShardID]string{shard: filepath.Base(aside)}
		maps.Copy(lost, id.Lost)
		if id.Lost = lost; hasPeers {
			id.Former = slices.Concat([]string{id.Incarnation}, id.Former[:min(len(id.Former), rememberedIncarnations-1)])
			id.Incarnation = rand.Text()
		}
	})
}

// Settle forgets a loss that has been made up for, or that an operator has accepted.
func (l Losses) Settle(shard replication.ShardID) error {
	return l.store.edit(func(id *identity) {
		id.Lost = maps.Clone(id.Lost)
		delete(id.Lost, shard)
	})
}

func (id identity) hasLost(shard replication.ShardID) bool { return id.Lost[shard] != "" }

// wasOnce reports whether this broker gave up that identity because of damage.
func (id identity) wasOnce(other peer.Identity) bool {
	return other.Node == id.Node && slices.Contains(id.Former, other.Incarnation)
}

// resumeAfterLoss lets the metadata's only voter go on under its new incarnation, which no other broker could admit.
func (m *Member) resumeAfterLoss() error {
	stored, voters := m.identity.get(), m.metadataShard().Voters()
	if len(stored.Lost) > 0 && (Losses{m.identity}).Brokers() == 1 {
		return fmt.Errorf("a repair of %s was interrupted: run 'broker log repair' again", m.config.Folder.Path)
	}
	if len(voters) == 1 && stored.wasOnce(voters[0]) && !stored.hasLost(metadataShard) {
		m.metadataShard().GoAlone(0)
	}
	for shard := range stored.Lost {
		if placed := m.Image().Shard(shard); placed != nil && len(placed.Founders) == 1 {
			m.config.Logger.Error("a journal with no other replica has lost entries; its partitions are offline until 'broker log repair' gives those up", "shard", uint64(shard))
		}
	}
	return nil
}

// resumeFormerSelf is for a recovery, which takes whatever the survivor has for the truth.
func (m *Member) resumeFormerSelf() error {
	stored := m.identity.get()
	members := m.metadataShard().Members()
	place := slices.IndexFunc(members, func(member replication.Member) bool { return stored.wasOnce(member.Identity) })
	if place < 0 || slices.ContainsFunc(members, func(member replication.Member) bool { return member.Identity == m.self }) {
		return nil
	}
	if err := errors.Join(m.host.Close(), m.identity.edit(func(id *identity) { id.Identity = members[place].Identity })); err != nil {
		m.host = nil
		return err
	}
	return m.startMetadata()
}

// replaced reports whether this broker has caught up with other replicas of a shard, so that what it set aside is not the only copy of anything.
func (m *Member) replaced(id replication.ShardID) bool {
	shard := m.host.Shard(id)
	return shard != nil && slices.Contains(shard.Voters(), m.self) && len(shard.Voters()) > 1 ||
		id == metadataShard && shard.HasLeader() && slices.Contains(shard.Members(), replication.Member{Identity: m.self}) && shard.AppliedIndex() >= shard.CommitIndex()
}

// clearAside deletes what a repair has set aside, as the peers replace it. It returns once nothing is left.
func (m *Member) clearAside() {
	for left := true; left && m.ctx.Err() == nil; sleep(m.ctx, asideInterval) {
		var err error
		if left, err = m.clearReplaced(); err != nil {
			m.failStorage(err)
			return
		}
	}
}

func (m *Member) clearReplaced() (left bool, _ error) {
	fsys, root := m.config.Folder.FS, filepath.Join(m.config.Folder.Path, storage.AsideFolder)
	for shard, name := range m.identity.get().Lost {
		if !m.replaced(shard) {
			left = true
			continue
		}
		if err := errors.Join(Losses{m.identity}.Settle(shard), fsys.RemoveAll(filepath.Join(root, name))); err != nil {
			return false, err
		}
		m.config.Logger.Info("the other replicas have made up for a damaged journal", "shard", uint64(shard))
	}
	names, _ := fsys.List(root) // It is usually missing.
	for _, name := range names {
		if strings.HasPrefix(name, DatabaseAside+"-") {
			kept, err := m.clearShardsAside(filepath.Join(root, name))
			if left = left || kept; err != nil {
				return false, err
			}
		}
	}
	return left, nil
}

func (m *Member) clearShardsAside(aside string) (left bool, _ error) {
	fsys, dir := m.config.Folder.FS, filepath.Join(aside, storage.ShardsFolder)
	names, err := fsys.List(dir)
	if err != nil {
		return false, nil // A crash came between the moves, so this database goes with the shards of another folder.
	}
	for _, name := range names {
		number, err := strconv.ParseUint(name, 10, 64)
		id := replication.ShardID(number)
		// With no room for both copies, it is enough that two other replicas are whole.
		if err != nil || !m.replaced(id) && (!m.config.Folder.Disk.Usage().Full || len(m.host.Leadership(id).InSync) < 2) {
			left = true
		} else if err := fsys.RemoveAll(filepath.Join(dir, name)); err != nil {
			return false, err
		}
	}
	if left {
		return true, nil
	}
	m.config.Logger.Info("the other replicas have made up for a damaged database")
	return false, fsys.RemoveAll(aside)
}
