package share

import (
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Records are Kafka's share snapshots. Each holds the whole state of its key, so compaction keeps
// the topic small, and Kafka's other type of record, the update, is never written.
const (
	snapshotKeyType = 0
	snapshotVersion = 0

	storedAvailable = 0
	storedArchived  = 4
)

// errNewerFormat marks a record of a type or version that this release does not know.
var errNewerFormat = errors.New("written in a newer format than this release reads")

// Key names one group's reading of one partition.
type Key struct {
	Group     string   `json:"group"`
	Topic     [16]byte `json:"topic"`
	Partition int32    `json:"partition"`
}

// Lease is the right to save a key's progress. Each Load and Reset ends the one before.
type Lease struct {
	// CreatedMs tells a key from one that was deleted before it.
	CreatedMs int64 `json:"createdMs"`
	Epoch     int32 `json:"epoch"`
}

// Snapshot is what is stored for a key.
type Snapshot struct {
	Progress
	Lease Lease `json:"lease"`
	// Sequence orders the saves of one lease.
	Sequence    int32 `json:"sequence"`
	LeaderEpoch int32 `json:"leaderEpoch"`
}

func (k Key) encode() []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, snapshotKeyType), k.Group)
	return kbin.AppendInt32(kbin.AppendUuid(key, k.Topic), k.Partition)
}

func decodeKey(encoded []byte) (Key, error) {
	r := kbin.Reader{Src: encoded}
	if keyType := r.Int16(); keyType != snapshotKeyType {
		return Key{}, fmt.Errorf("record of type %d: %w", keyType, errNewerFormat)
	}
	key := Key{Group: r.String(), Topic: r.Uuid(), Partition: r.Int32()}
	if err := r.Complete(); err != nil {
		return Key{}, fmt.Errorf("damaged key: %w", err)
	}
	return key, nil
}

func (s Snapshot) encode(nowMs int64) []byte {
	value := kbin.AppendInt16(nil, snapshotVersion)
	for _, field := range []int32{s.Sequence, s.Lease.Epoch, s.LeaderEpoch} {
		value = kbin.AppendInt32(value, field)
	}
	for _, field := range []int64{s.Start, s.Lease.CreatedMs, nowMs} {
		value = kbin.AppendInt64(value, field)
	}
	value = kbin.AppendCompactArrayLen(value, len(s.Ranges))
	for _, r := range s.Ranges {
		stored := int8(storedAvailable)
		if r.Done {
			stored = storedArchived
		}
		value = kbin.AppendInt64(kbin.AppendInt64(value, r.First), r.Last)
		value = append(kbin.AppendInt16(kbin.AppendInt8(value, stored), r.Deliveries), 0)
	}
	// One tagged field, of tag 0 and 4 bytes: how many offsets after the start are done.
	return kbin.AppendInt32(append(value, 1, 0, 4), int32(min(s.countDone(s.Start, math.MaxInt64), math.MaxInt32)))
}

func decodeSnapshot(encoded []byte) (s Snapshot, _ error) {
	r := kbin.Reader{Src: encoded}
	if version := r.Int16(); version != snapshotVersion {
		return s, fmt.Errorf("value of version %d: %w", version, errNewerFormat)
	}
	s.Sequence, s.Lease.Epoch, s.LeaderEpoch = r.Int32(), r.Int32(), r.Int32()
	s.Start, s.Lease.CreatedMs, _ = r.Int64(), r.Int64(), r.Int64()
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		first, last, stored, deliveries := r.Int64(), r.Int64(), r.Int8(), r.Int16()
		if stored != storedAvailable && stored != storedArchived {
			return s, fmt.Errorf("delivery state %d: %w", stored, errNewerFormat)
		}
		s.Ranges = append(s.Ranges, Range{first, last, stored == storedArchived, deliveries})
		skipTags(&r)
	}
	skipTags(&r)
	err := r.Complete()
	if err == nil {
		err = s.check()
	}
	if err != nil {
		return s, fmt.Errorf("damaged value: %w", err)
	}
	return s, nil
}

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}
