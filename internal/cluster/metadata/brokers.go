package metadata

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

// LatestVersion is the newest cluster version that this release supports. A cluster's version says which
// entries, records and peer messages its brokers may write, so every one of them must be able to read those.
const LatestVersion = 1

// VersionFeature is the cluster version's name among Kafka's feature levels.
const VersionFeature = "sillage.version"

// rememberedRetirements bounds Cluster.Retired.
const rememberedRetirements = 256

// Register adds a broker, or replaces the registration of its id. Its error is a peer.Refusal.
func (d *Draft) Register(broker Broker) error {
	known := d.image.Broker(broker.ID)
	switch {
	case slices.Contains(d.image.Retired, broker.Identity()):
		return peer.Refuse(peer.Removed, "node %d was removed from the cluster; to add it again, start it with an empty data folder", broker.ID)
	case broker.MaxVersion < d.image.Version:
		return peer.Refuse(peer.Unsupported, "the cluster is at version %d, and the release on node %d supports up to %d", d.image.Version, broker.ID, broker.MaxVersion)
	case known != nil:
		broker.Draining = known.Draining
	case d.image.topics.Len() > 0:
		d.editCluster(func(c *Cluster) { c.RebalanceDue = true })
	}
	if !reflect.DeepEqual(known, &broker) {
		d.putBroker(broker)
	}
	return nil
}

func (d *Draft) putBroker(broker Broker) {
	d.set(change{Brokers: map[int32]*Broker{broker.ID: &broker}})
}

// SetVersion raises the cluster's version, once every registered broker supports the new one.
func (d *Draft) SetVersion(version int16) error {
	if version < d.image.Version {
		return protocol.Errorf(kerr.InvalidUpdateVersion, "the cluster is at version %d, which cannot be lowered", d.image.Version)
	}
	for _, broker := range d.image.Brokers() {
		if broker.MaxVersion < version {
			return protocol.Errorf(kerr.InvalidUpdateVersion, "broker %d supports up to version %d, not %d", broker.ID, broker.MaxVersion, version)
		}
	}
	if version > d.image.Version {
		d.editCluster(func(c *Cluster) { c.Version = version })
	}
	return nil
}

// Active returns the brokers that may be given partitions.
func (im *Image) Active() []*Broker {
	return slices.DeleteFunc(im.Brokers(), func(b *Broker) bool { return b.Draining })
}

// Decommission starts to empty a broker, which is unregistered once it holds nothing.
func (d *Draft) Decommission(id int32) error {
	known := d.image.Broker(id)
	if known == nil {
		return protocol.Errorf(kerr.BrokerIDNotRegistered, "broker %d is not registered", id)
	}
	if known.Draining {
		return nil
	}
	remaining := len(d.image.Active()) - 1
	if remaining == 0 {
		return protocol.Errorf(kerr.InvalidRequest, "broker %d is the last one", id)
	}
	for topic := range d.image.Topics() {
		for _, partition := range topic.Partitions {
			if factor := len(d.image.Shard(partition.Destination()).Founders); factor > remaining && !IsInternal(topic.Name) {
				return protocol.Errorf(kerr.InvalidReplicationFactor,
					"topic %q has %d replicas, and %d brokers would remain: add a broker or lower its replication factor first", topic.Name, factor, remaining)
			}
		}
	}
	draining := *known
	draining.Draining = true
	d.putBroker(draining)
	return nil
}

// Unregister removes a broker that is in no shard, and shuts out its data folder.
func (d *Draft) Unregister(broker *Broker) {
	d.set(change{Brokers: map[int32]*Broker{broker.ID: nil}})
	d.editCluster(func(c *Cluster) {
		kept := c.Retired[max(len(c.Retired)-rememberedRetirements+1, 0):]
		c.Retired = append(slices.Clone(kept), broker.Identity())
	})
}

// EmptyShards returns the shards that neither hold nor await a partition.
func (d *Draft) EmptyShards() []*Shard {
	t := d.image.tally
	return slices.DeleteFunc(d.image.Shards(), func(shard *Shard) bool { return t.bound[shard.ID] > 0 || t.leaving[shard.ID] > 0 })
}

// RemoveShard removes an empty shard.
func (d *Draft) RemoveShard(id replication.ShardID) {
	d.set(change{Shards: map[replication.ShardID]*Shard{id: nil}})
}
