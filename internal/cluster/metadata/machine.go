package metadata

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// formatVersion opens every entry and stored record of the metadata.
const formatVersion = 1

// errConflict is the result of an entry that was drafted from an image that is no longer the latest.
var errConflict = errors.New("the metadata changed meanwhile")

// change sets some of the metadata's values; a nil value removes one. An entry
// is a change, and a checkpoint stores each value as a change of its own.
type change struct {
	// Base, in an entry, is the only revision that it may be applied to.
	Base    uint64                         `json:"base,omitempty"`
	Cluster *Cluster                       `json:"cluster,omitempty"`
	Brokers map[int32]*Broker              `json:"brokers,omitempty"`
	Shards  map[replication.ShardID]*Shard `json:"shards,omitempty"`
	Topics  map[string]*Topic              `json:"topics,omitempty"`
	Users   map[string]*User               `json:"users,omitempty"`
	ACLs    []acl.Edit                     `json:"acls,omitempty"`
	Quotas  quota.Table                    `json:"quotas,omitempty"`

	GroupConfigs map[string]*settings.Values `json:"groupConfigs,omitempty"`
	SQLTables    map[string]*catalog.Table   `json:"sqlTables,omitempty"`
	SQLJobs      map[string]*catalog.Job     `json:"sqlJobs,omitempty"`
}

func (im *Image) with(c change) *Image {
	next := *im
	if c.Cluster != nil {
		next.Cluster = *c.Cluster
	}
	next.brokers, next.shards = overlay(im.brokers, c.Brokers), overlay(im.shards, c.Shards)
	next.quotas = overlay(im.quotas, c.Quotas)
	next.sqlTables, next.sqlJobs = overlay(im.sqlTables, c.SQLTables), overlay(im.sqlJobs, c.SQLJobs)
	next.setUsers(c.Users)
	next.acls = im.acls.With(c.ACLs)
	next.setGroupConfigs(c.GroupConfigs)
	if len(c.Topics) > 0 {
		next.tally = im.tally.clone()
	}
	for name, topic := range c.Topics {
		if old := next.Topic(name); old != nil {
			next.tally.add(-1, old.Partitions...)
			next.topics, _, _ = next.topics.Delete([]byte(name))
			next.topicsByID, _, _ = next.topicsByID.Delete(old.ID[:])
		}
		if topic != nil {
			next.tally.add(1, topic.Partitions...)
			topic.resolved = new(atomic.Pointer[resolvedSettings])
			next.topics, _, _ = next.topics.Insert([]byte(name), topic)
			next.topicsByID, _, _ = next.topicsByID.Insert(slices.Clone(topic.ID[:]), topic)
		}
	}
	return &next
}

func overlay[K comparable, V any](base, changed map[K]*V) map[K]*V {
	if len(changed) == 0 {
		return base
	}
	next := make(map[K]*V, len(base))
	maps.Copy(next, base)
	maps.Copy(next, changed)
	maps.DeleteFunc(next, func(_ K, value *V) bool { return value == nil })
	return next
}

// Machine is the state of the metadata's shard.
type Machine struct {
	table    storage.Table
	onChange func()
	image    atomic.Pointer[Image]
	changed  map[string]*change // by row since the last Capture; nil removes the row
}

// NewMachine returns empty metadata that is checkpointed in table. onChange must not block.
func NewMachine(table storage.Table, onChange func()) *Machine {
	m := &Machine{table: table, onChange: onChange, changed: map[string]*change{}}
	m.image.Store(emptyImage())
	return m
}

// Image returns the latest metadata that this broker has applied.
func (m *Machine) Image() *Image { return m.image.Load() }

// Load replaces the image with the last checkpoint.
func (m *Machine) Load() error {
	rows, err := m.table.Rows()
	if err != nil {
		return err
	}
	image := emptyImage()
	for _, row := range rows {
		var stored change
		if err := storage.DecodeJSON(row.Value, formatVersion, fmt.Sprintf("the metadata of %q", row.Key), &stored); err != nil {
			return err
		}
		image = image.with(stored)
	}
	m.changed = map[string]*change{}
	m.image.Store(image)
	m.onChange()
	return nil
}

// CheckEntry says why no broker could apply an entry, if none could.
func CheckEntry(entry []byte) error {
	return storage.DecodeJSON(entry, formatVersion, "a metadata entry", new(change))
}

// Apply applies an entry from Draft.Entry. Its result is nil or errConflict.
func (m *Machine) Apply(_ uint64, entry []byte) (any, error) {
	var c change
	if err := storage.DecodeJSON(entry, formatVersion, "a metadata entry", &c); err != nil {
		return nil, err
	}
	if c.Cluster == nil || c.Base != m.Image().Revision {
		return errConflict, nil
	}
	m.changed["cluster"] = &change{Cluster: c.Cluster}
	noteRows(m, "broker", c.Brokers, func(one map[int32]*Broker) *change { return &change{Brokers: one} })
	noteRows(m, "groupConfigs", c.GroupConfigs, func(one map[string]*settings.Values) *change { return &change{GroupConfigs: one} })
	noteRows(m, "quota", c.Quotas, func(one map[quota.Entity]*quota.Rates) *change { return &change{Quotas: one} })
	noteRows(m, "shard", c.Shards, func(one map[replication.ShardID]*Shard) *change { return &change{Shards: one} })
	noteRows(m, "sqlJob", c.SQLJobs, func(one map[string]*catalog.Job) *change { return &change{SQLJobs: one} })
	noteRows(m, "sqlTable", c.SQLTables, func(one map[string]*catalog.Table) *change { return &change{SQLTables: one} })
	noteRows(m, "topic", c.Topics, func(one map[string]*Topic) *change { return &change{Topics: one} })
	noteRows(m, "user", c.Users, func(one map[string]*User) *change { return &change{Users: one} })
	m.noteACLRows(c.ACLs)
	next := m.Image().with(c)
	next.recent = m.Image().recentWith(c)
	m.image.Store(next)
	m.onChange()
	return nil, nil
}

func noteRows[K comparable, V any](m *Machine, kind string, values map[K]*V, asChange func(map[K]*V) *change) {
	for key, value := range values {
		var row *change
		if value != nil {
			row = asChange(map[K]*V{key: value})
		}
		m.changed[fmt.Sprintf("%s/%v", kind, key)] = row
	}
}

// Capture returns the function that adds the rows changed since the last call to a checkpoint.
func (m *Machine) Capture() (func(*storage.Batch) error, error) {
	changed := m.changed
	m.changed = map[string]*change{}
	return func(batch *storage.Batch) error {
		for key, row := range changed {
			if row == nil {
				batch.Delete(m.table, key)
			} else {
				batch.Put(m.table, key, storage.EncodeJSON(formatVersion, row))
			}
		}
		return nil
	}, nil
}

// HasUnneededFiles is false: the metadata has no files.
func (*Machine) HasUnneededFiles() bool { return false }

// Sweep has nothing to remove.
func (*Machine) Sweep() error { return nil }

// ReadFile fails: the metadata has no files.
func (*Machine) ReadFile(string, int64, int) ([]byte, error) { return nil, fs.ErrNotExist }

// Pull returns rows, which are the whole of another replica's checkpoint.
func (*Machine) Pull(rows []storage.Row, _ func(string, int64, int) ([]byte, error)) ([]storage.Row, error) {
	return rows, nil
}
