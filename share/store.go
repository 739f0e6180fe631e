package share

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

// Action is what a Request asks of a Store. The numbers are part of the protocol between brokers.
type Action int8

const (
	// Load returns a key's snapshot, with a new lease for the partition's leader in LeaderEpoch.
	Load Action = iota + 1
	// Save stores a snapshot under its lease.
	Save
	// Open gives a group state for the partitions of Topic before Partition, where it has none.
	Open
	// Reset makes a key start afresh at Start.
	Reset
	// DeleteTopic deletes a group's state in one topic, and DeleteGroup in all.
	DeleteTopic
	DeleteGroup
	// Describe returns all of a group's state.
	Describe
)

// Request is one change to a Store, or one question.
type Request struct {
	Action   Action   `json:"action"`
	Key      Key      `json:"key"`
	Snapshot Snapshot `json:"snapshot"`
}

// Entry is a key with its snapshot.
type Entry struct {
	Key      Key      `json:"key"`
	Snapshot Snapshot `json:"snapshot"`
}

// Answer is the outcome of a Request.
type Answer struct {
	ErrorCode int16 `json:"errorCode,omitempty"`
	// Entries are what was loaded, described or deleted.
	Entries []Entry `json:"entries,omitempty"`
}

// Store holds the progress of the groups that hash to one partition of __share_group_state.
// As with group.Coordinator, it runs ahead of its log: an answer must be held back until the
// records taken so far have committed. It is not safe for concurrent use.
type Store struct {
	topics  map[[16]byte]map[string]map[int32]Snapshot // by topic, group and partition
	records []protocol.Record
	failure error
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{topics: map[[16]byte]map[string]map[int32]Snapshot{}} }

// Replay applies one record. A record that it refuses changes nothing.
func (s *Store) Replay(record protocol.Record) error {
	key, err := decodeKey(record.Key)
	if err != nil {
		return err
	}
	groups := s.topics[key.Topic]
	if record.Value == nil {
		if delete(groups[key.Group], key.Partition); len(groups[key.Group]) == 0 {
			delete(groups, key.Group)
		}
		if len(groups) == 0 {
			delete(s.topics, key.Topic)
		}
		return nil
	}
	snapshot, err := decodeSnapshot(record.Value)
	if err != nil {
		return err
	}
	if groups == nil {
		groups = map[string]map[int32]Snapshot{}
		s.topics[key.Topic] = groups
	}
	if groups[key.Group] == nil {
		groups[key.Group] = map[int32]Snapshot{}
	}
	groups[key.Group][key.Partition] = snapshot
	return nil
}

// TakeRecords returns the records written since the last call. An error means that one of them
// could not be replayed: none may be appended, and the store is unusable.
func (s *Store) TakeRecords() ([]protocol.Record, error) {
	records := s.records
	s.records = nil
	return records, s.failure
}

// write stores a snapshot, or deletes the key for nil.
func (s *Store) write(now time.Time, key Key, snapshot *Snapshot) {
	record := protocol.Record{Timestamp: now.UnixMilli(), Key: key.encode()}
	if snapshot != nil {
		record.Value = snapshot.encode(record.Timestamp)
	}
	if err := s.Replay(record); err != nil {
		s.failure = err
	}
	s.records = append(s.records, record)
}

// Apply carries out a request.
func (s *Store) Apply(now time.Time, request Request) Answer {
	key, asked := request.Key, request.Snapshot
	if asked.check() != nil {
		return Answer{ErrorCode: kerr.InvalidRequest.Code}
	}
	switch request.Action {
	case Load:
		return s.load(now, key, asked.LeaderEpoch)
	case Save:
		return s.save(now, key, asked)
	case Open:
		s.open(now, key)
	case Reset:
		s.reset(now, key, asked.Start)
	case DeleteTopic:
		return s.delete(now, s.entries(key.Group, key.Topic))
	case DeleteGroup:
		return s.delete(now, s.entries(key.Group, s.topicIDs()...))
	case Describe:
		return Answer{Entries: s.entries(key.Group, s.topicIDs()...)}
	default:
		return Answer{ErrorCode: kerr.UnsupportedVersion.Code}
	}
	return Answer{}
}

func (s *Store) get(key Key) (Snapshot, bool) {
	snapshot, found := s.topics[key.Topic][key.Group][key.Partition]
	return snapshot, found
}

func (s *Store) load(now time.Time, key Key, leaderEpoch int32) Answer {
	snapshot, found := s.get(key)
	switch {
	case !found:
		return Answer{ErrorCode: kerr.UnknownTopicOrPartition.Code}
	case leaderEpoch < snapshot.LeaderEpoch:
		return Answer{ErrorCode: kerr.FencedLeaderEpoch.Code}
	}
	snapshot.Lease.Epoch++
	snapshot.Sequence, snapshot.LeaderEpoch = 0, leaderEpoch
	s.write(now, key, &snapshot)
	return Answer{Entries: []Entry{{key, snapshot}}}
}

func (s *Store) save(now time.Time, key Key, snapshot Snapshot) Answer {
	stored, found := s.get(key)
	if !found || stored.Lease != snapshot.Lease {
		return Answer{ErrorCode: kerr.FencedStateEpoch.Code}
	}
	// A retry, or a save that was overtaken, changes nothing. Sequences may wrap around.
	if snapshot.Sequence-stored.Sequence > 0 {
		snapshot.LeaderEpoch = stored.LeaderEpoch
		s.write(now, key, &snapshot)
	}
	return Answer{}
}

// open starts the partitions that were added to a topic at their first record, whatever
// share.auto.offset.reset says: all of them were written while the group was subscribed.
func (s *Store) open(now time.Time, upTo Key) {
	start := int64(NoStart)
	if s.topics[upTo.Topic][upTo.Group] != nil {
		start = 0
	}
	for partition := range upTo.Partition {
		key := Key{upTo.Group, upTo.Topic, partition}
		if _, found := s.get(key); !found {
			s.reset(now, key, start)
		}
	}
}

func (s *Store) reset(now time.Time, key Key, start int64) {
	stored, found := s.get(key)
	if !found {
		stored.Lease.CreatedMs = now.UnixMilli()
	}
	stored.Lease.Epoch++
	s.write(now, key, &Snapshot{Progress: Progress{Start: start}, Lease: stored.Lease, LeaderEpoch: stored.LeaderEpoch})
}

func (s *Store) delete(now time.Time, entries []Entry) Answer {
	for _, entry := range entries {
		s.write(now, entry.Key, nil)
	}
	return Answer{Entries: entries}
}

// DropTopics deletes every group's state in the topics that are gone.
func (s *Store) DropTopics(now time.Time, gone func(topic [16]byte) bool) {
	for _, topic := range s.topicIDs() {
		if gone(topic) {
			for _, group := range slices.Sorted(maps.Keys(s.topics[topic])) {
				s.delete(now, s.entries(group, topic))
			}
		}
	}
}

func (s *Store) topicIDs() [][16]byte {
	return slices.SortedFunc(maps.Keys(s.topics), func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) })
}

func (s *Store) entries(group string, topics ...[16]byte) (entries []Entry) {
	for _, topic := range topics {
		partitions := s.topics[topic][group]
		for _, partition := range slices.Sorted(maps.Keys(partitions)) {
			entries = append(entries, Entry{Key{group, topic, partition}, partitions[partition]})
		}
	}
	return entries
}
