// Package metadata is what a cluster knows about itself: its brokers, topics,
// configs and shards, and the rules for changing them. It has no sockets or clock.
//
// It is not offered to other programs.
package metadata

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

// AllBrokers stands for a broker's id in the configs that apply to every broker.
const AllBrokers = -1

// Cluster is what there is one of.
type Cluster struct {
	ID      string `json:"id"`
	Version int16  `json:"version"`
	// Revision rises with each change that is applied.
	Revision       uint64                    `json:"revision"`
	LastShard      replication.ShardID       `json:"lastShard"`
	NextProducerID int64                     `json:"nextProducerId"`
	BrokerConfigs  map[int32]settings.Values `json:"brokerConfigs,omitempty"`
	// Features holds the levels of Kafka's features that an operator has changed.
	Features map[string]int16 `json:"features,omitempty"`
	// Retired lists the brokers that were last removed.
	Retired []peer.Identity `json:"retired,omitempty"`
	// RebalanceDue says that a broker has joined since the partitions were placed.
	RebalanceDue bool `json:"rebalanceDue,omitempty"`
	// RecentChanges lets a proposer that lost its answer find out whether its change was applied.
	RecentChanges []uint64 `json:"recentChanges,omitempty"`
}

// Endpoint is where the clients of one listener reach a broker.
type Endpoint struct {
	Listener string `json:"listener"`
	Host     string `json:"host"`
	Port     int32  `json:"port"`
}

// Broker is a registered broker, running or not.
type Broker struct {
	ID          int32      `json:"id"`
	Incarnation string     `json:"incarnation"`
	Rack        string     `json:"rack,omitempty"`
	Endpoints   []Endpoint `json:"endpoints"`
	PeerAddress string     `json:"peerAddress,omitempty"`
	// MaxVersion is the newest cluster version that its release supports.
	MaxVersion int16 `json:"maxVersion"`
	// Draining brokers are being emptied, to be unregistered.
	Draining bool `json:"draining,omitempty"`
}

// Identity is the broker's name in Raft.
func (b *Broker) Identity() peer.Identity {
	return peer.Identity{Node: b.ID, Incarnation: b.Incarnation}
}

// Endpoint returns the broker's address for a listener.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// Shard is a set of brokers that replicate partitions together.
type Shard struct {
	ID replication.ShardID `json:"id"`
	// Founders are the first voters, the preferred leader first.
	Founders []peer.Identity `json:"founders"`
}

// Replicas returns the ids of the shard's brokers, the preferred leader first.
func (s *Shard) Replicas() []int32 {
	replicas := make([]int32, len(s.Founders))
	for i, founder := range s.Founders {
		replicas[i] = founder.Node
	}
	return replicas
}

// Topic is a topic and the places of its partitions.
type Topic struct {
	Name       string          `json:"name"`
	ID         [16]byte        `json:"id"`
	Partitions []Partition     `json:"partitions"`
	Configs    settings.Values `json:"configs,omitempty"`

	resolved *atomic.Pointer[resolvedSettings]
}

type resolvedSettings struct {
	broker *settings.Broker
	topic  *settings.Topic
}

// Settings returns the topic's configs over a broker's defaults. It is cheap enough to call for every request.
func (t *Topic) Settings(broker *settings.Broker) *settings.Topic {
	resolved := t.resolved.Load()
	if resolved == nil || resolved.broker != broker {
		resolved = &resolvedSettings{broker, broker.Topic(t.Configs)}
		t.resolved.Store(resolved)
	}
	return resolved.topic
}

// Partition says which shard holds a partition.
type Partition struct {
	Shard replication.ShardID `json:"shard"`
	// Generation is the revision that gave the partition to the shard.
	Generation uint64 `json:"generation"`
	// EpochBase plus the shard's term is the partition's leader epoch.
	EpochBase int32 `json:"epochBase"`
	Move      *Move `json:"move,omitempty"`
}

// Image is the metadata at one revision. Neither it nor anything that it points to ever changes.
type Image struct {
	Cluster
	brokers    map[int32]*Broker
	shards     map[replication.ShardID]*Shard
	topics     *iradix.Tree[*Topic]
	topicsByID *iradix.Tree[*Topic]
	acls       *acl.Set
	quotas     quota.Table
	tally      tally
	recent     []topicChanges
	users      *iradix.Tree[User]

	groupConfigs *iradix.Tree[settings.Values]
	sqlTables    map[string]*catalog.Table
	sqlJobs      map[string]*catalog.Job
}

func emptyImage() *Image {
	return &Image{
		brokers: map[int32]*Broker{}, shards: map[replication.ShardID]*Shard{},
		topics: iradix.New[*Topic](), topicsByID: iradix.New[*Topic](),
		acls:         acl.NewSet(),
		users:        iradix.New[User](),
		groupConfigs: iradix.New[settings.Values](),
	}
}

// Broker returns a registered broker, or nil.
func (im *Image) Broker(id int32) *Broker { return im.brokers[id] }

// Brokers returns the registered brokers in the order of their ids.
func (im *Image) Brokers() []*Broker {
	return slices.SortedFunc(maps.Values(im.brokers), func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
}

// Shard returns a shard, or nil.
func (im *Image) Shard(id replication.ShardID) *Shard { return im.shards[id] }

// Shards returns the shards in the order of their ids.
func (im *Image) Shards() []*Shard {
	return slices.SortedFunc(maps.Values(im.shards), func(a, b *Shard) int { return cmp.Compare(a.ID, b.ID) })
}

// Topic returns a topic, or nil.
func (im *Image) Topic(name string) *Topic {
	topic, _ := im.topics.Get([]byte(name))
	return topic
}

// TopicByID returns a topic, or nil.
func (im *Image) TopicByID(id [16]byte) *Topic {
	topic, _ := im.topicsByID.Get(id[:])
	return topic
}

// Partition returns a partition of the topic with the given id.
func (im *Image) Partition(topicID [16]byte, index int32) (Partition, bool) {
	if topic := im.TopicByID(topicID); topic != nil && index >= 0 && int(index) < len(topic.Partitions) {
		return topic.Partitions[index], true
	}
	return Partition{}, false
}

// PartitionCount counts the partitions of all topics.
func (im *Image) PartitionCount() int { return im.tally.partitions }

// Topics yields the topics in the order of their names.
func (im *Image) Topics() iter.Seq[*Topic] { return im.topicsWithPrefix("") }

func (im *Image) topicsWithPrefix(prefix string) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		im.topics.Root().WalkPrefix([]byte(prefix), func(_ []byte, topic *Topic) bool { return !yield(topic) })
	}
}
