package metadata

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// rememberedChanges bounds Cluster.RecentChanges.
const rememberedChanges = 16

// Conditions is what the drafting broker sees of the running cluster.
type Conditions interface {
	Live(broker int32) bool
	// Leadership returns a term that is at most the shard's real one, and whether the shard has a leader.
	Leadership(shard replication.ShardID) (term uint64, led bool)
}

// Draft is a change in the making. Any broker may draft one: it is applied
// whole, and only if no other change came after the image that it started from.
// A method that fails leaves the draft as it was, and its error carries Kafka's code.
type Draft struct {
	// MaxPartitions, unless 0, is max.partitions.
	MaxPartitions int

	image      *Image
	conditions Conditions
	id         uint64
	change     change
	empty      bool
	copied     map[*Topic]bool // whose partitions are the draft's own
	placed     int
}

// NewDraft starts a change to base.
func NewDraft(base *Image, conditions Conditions) *Draft {
	d := &Draft{
		image: base, conditions: conditions, id: rand.Uint64(), copied: map[*Topic]bool{},
		change: change{Base: base.Revision, Brokers: map[int32]*Broker{}, Shards: map[replication.ShardID]*Shard{}, Topics: map[string]*Topic{}},
	}
	d.change.Quotas = quota.Table{}
	d.change.Users = map[string]*User{}
	d.change.GroupConfigs = map[string]*settings.Values{}
	d.change.SQLTables, d.change.SQLJobs = map[string]*catalog.Table{}, map[string]*catalog.Job{}
	d.editCluster(func(c *Cluster) {
		c.Revision++
		kept := c.RecentChanges[max(len(c.RecentChanges)-rememberedChanges+1, 0):]
		c.RecentChanges = append(slices.Clone(kept), d.id)
	})
	d.empty = true
	return d
}

// Image is the metadata as it will be once the draft is applied.
func (d *Draft) Image() *Image { return d.image }

// Empty reports whether the draft changes nothing.
func (d *Draft) Empty() bool { return d.empty }

// Entry encodes the draft for Machine.Apply.
func (d *Draft) Entry() []byte { return storage.EncodeJSON(formatVersion, d.change) }

// Outcome says whether the draft was applied, if image, which is at its revision or later, still tells.
func (d *Draft) Outcome(image *Image) (applied, known bool) {
	return slices.Contains(image.RecentChanges, d.id), image.Revision-d.change.Base <= rememberedChanges
}

func (d *Draft) set(c change) {
	d.image, d.empty = d.image.with(c), false
	if c.Cluster != nil {
		d.change.Cluster = c.Cluster
	}
	maps.Copy(d.change.Brokers, c.Brokers)
	maps.Copy(d.change.GroupConfigs, c.GroupConfigs)
	maps.Copy(d.change.Quotas, c.Quotas)
	maps.Copy(d.change.Shards, c.Shards)
	maps.Copy(d.change.SQLJobs, c.SQLJobs)
	maps.Copy(d.change.SQLTables, c.SQLTables)
	maps.Copy(d.change.Topics, c.Topics)
	maps.Copy(d.change.Users, c.Users)
	d.change.ACLs = append(d.change.ACLs, c.ACLs...)
}

func (d *Draft) editCluster(edit func(*Cluster)) {
	cluster := d.image.Cluster
	edit(&cluster)
	d.set(change{Cluster: &cluster})
}

// NameCluster gives a new cluster its id and its version.
func (d *Draft) NameCluster(id string, version int16) {
	d.editCluster(func(c *Cluster) { c.ID, c.Version = id, version })
}

// SetBrokerConfigs replaces the dynamic configs of one broker, or of AllBrokers.
func (d *Draft) SetBrokerConfigs(broker int32, configs settings.Values) {
	d.editCluster(func(c *Cluster) {
		all := map[int32]settings.Values{}
		maps.Copy(all, c.BrokerConfigs)
		all[broker] = maps.Clone(configs)
		c.BrokerConfigs = all
	})
}

// SetFeature sets the level of one of Kafka's features.
func (d *Draft) SetFeature(name string, level int16) {
	d.editCluster(func(c *Cluster) {
		all := map[string]int16{}
		maps.Copy(all, c.Features)
		all[name] = level
		c.Features = all
	})
}

// ReserveProducerIDs takes count producer ids, and returns the first.
func (d *Draft) ReserveProducerIDs(count int64) int64 {
	first := d.image.NextProducerID
	d.editCluster(func(c *Cluster) { c.NextProducerID += count })
	return first
}
