package cluster

import (
	"crypto/rand"
	"fmt"
	"maps"
	"sync"

	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	identityVersion = 1
	identityTable   = "broker"
	identityKey     = "identity"
)

// identity ties a data folder to one broker of one cluster.
type identity struct {
	peer.Identity
	peer.Membership
	// Addresses are the peer ports of the brokers, this one included. The metadata has them too,
	// but after a crash its latest entries can be applied only once the peers have been reached.
	Addresses map[int32]string `json:"addresses,omitempty"`
	// Former are the last incarnations that were given up because of damage.
	Former []string `json:"former,omitempty"`
	// Lost has the shards whose journals have lost entries, each with the folder that keeps the original.
	Lost map[replication.ShardID]string `json:"lost,omitempty"`
}

// identityStore keeps the identity in the data folder.
type identityStore struct {
	folder *storage.Folder
	table  storage.Table

	mu     sync.Mutex
	stored identity
}

func loadIdentity(folder *storage.Folder) (*identityStore, error) {
	s := &identityStore{folder: folder, table: folder.Table(identityTable)}
	return s, s.table.GetJSON(identityKey, identityVersion, &s.stored)
}

func openIdentity(config Config) (*identityStore, error) {
	s, err := loadIdentity(config.Folder)
	if err != nil {
		return nil, err
	}
	copied, err := readIdentityCopy(config.Folder.FS, config.Folder.Path)
	if err == nil && s.stored.Incarnation == "" && copied.hasPeers() {
		// The database was lost, and its votes with it.
		err = s.edit(func(id *identity) {
			*id = identity{Identity: peer.Identity{Node: copied.Node, Incarnation: rand.Text()}, Membership: copied.Membership, Addresses: copied.Addresses}
		})
	}
	if err != nil {
		return nil, err
	}
	switch stored := s.stored; {
	case stored.ClusterID == "" && (stored.Incarnation == "" || stored.Node != config.NodeID):
		return s, s.edit(func(id *identity) { id.Identity = peer.Identity{Node: config.NodeID, Incarnation: config.Folder.ID} })
	case stored.Node != config.NodeID:
		return nil, fmt.Errorf("the data folder %s belongs to node %d, and node.id is %d", config.Folder.Path, stored.Node, config.NodeID)
	case config.ClusterID != "" && stored.ClusterID != "" && stored.ClusterID != config.ClusterID:
		return nil, fmt.Errorf("the data folder %s belongs to cluster %q, and the cluster id given is %q", config.Folder.Path, stored.ClusterID, config.ClusterID)
	}
	return s, s.checkCopy()
}

func (s *identityStore) get() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

func (s *identityStore) edit(edit func(*identity)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.stored)
	if err := s.table.Put(identityKey, storage.EncodeJSON(identityVersion, s.stored)); err != nil {
		return err
	}
	return s.keepCopy()
}

// renew gives up the votes of a folder that went back in time. Its data is still a true prefix, and is kept.
func (s *identityStore) renew() error {
	return s.edit(func(id *identity) { id.Incarnation = rand.Text() })
}

func (s *identityStore) keepAddresses(addresses map[int32]string) error {
	if maps.Equal(s.get().Addresses, addresses) {
		return nil
	}
	return s.edit(func(id *identity) { id.Addresses = addresses })
}
