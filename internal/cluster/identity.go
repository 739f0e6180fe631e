package cluster

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	identityVersion = 1
	identityTable   = "broker"
	identityKey     = "identity"
)

// storedIdentity ties a data folder to one broker of one cluster.
type storedIdentity struct {
	peer.Identity
	ClusterID string `json:"clusterId"`
}

func loadIdentity(config Config) (storedIdentity, error) {
	table := config.Folder.Table(identityTable)
	var stored storedIdentity
	if err := table.GetJSON(identityKey, identityVersion, &stored); err != nil {
		return stored, err
	}
	switch {
	case stored.Incarnation == "":
		stored.Identity = peer.Identity{Node: config.NodeID, Incarnation: config.Folder.ID}
		stored.ClusterID = cmp.Or(config.ClusterID, metadata.FormatID(metadata.NewID()))
		return stored, table.Put(identityKey, storage.EncodeJSON(identityVersion, stored))
	case stored.Node != config.NodeID:
		return stored, fmt.Errorf("the data folder %s belongs to node %d, and node.id is %d", config.Folder.Path, stored.Node, config.NodeID)
	case config.ClusterID != "" && stored.ClusterID != config.ClusterID:
		return stored, fmt.Errorf("the data folder %s belongs to cluster %q, and the cluster id given is %q", config.Folder.Path, stored.ClusterID, config.ClusterID)
	}
	return stored, nil
}

// register tells the cluster where this broker is.
func (m *Member) register(ctx context.Context, clusterID string) error {
	self := metadata.Broker{ID: m.ID(), Incarnation: m.self.Incarnation, Rack: m.config.Rack, Endpoints: m.config.Endpoints}
	err := m.Update(ctx, func(draft *metadata.Draft) error {
		if draft.Image().ID == "" {
			draft.NameCluster(clusterID)
		}
		if !reflect.DeepEqual(draft.Image().Broker(m.ID()), &self) {
			draft.PutBroker(self)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.awaitSettled(ctx, m.Image().Revision)
}
