package cluster

import (
	"crypto/rand"
	"fmt"
	"maps"
	"sync"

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
}

// identityStore keeps the identity in the data folder.
type identityStore struct {
	table storage.Table

	mu     sync.Mutex
	stored identity
}

func openIdentity(config Config) (*identityStore, error) {
	s := &identityStore{table: config.Folder.Table(identityTable)}
	if err := s.table.GetJSON(identityKey, identityVersion, &s.stored); err != nil {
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
	return s, nil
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
	return s.table.Put(identityKey, storage.EncodeJSON(identityVersion, s.stored))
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
