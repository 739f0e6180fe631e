package group

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// Records are in Kafka's formats. A key starts with the record's type, a value with its version.
const (
	legacyOffsetKeyType = 0
	offsetKeyType       = 1
	classicKeyType      = 2

	// expiringOffsetVersion is the only one that can hold a client's own retention time.
	expiringOffsetVersion = 1
	offsetVersion         = 4
	classicVersion        = 3
	newestClassicVersion  = 4
)

// errNewerFormat marks a record of a type or version that this release does not know.
var errNewerFormat = errors.New("written in a newer format than this release reads")

// Replay applies one record. A record that it refuses changes nothing.
func (c *Coordinator) Replay(record protocol.Record) error {
	if len(record.Key) < 2 {
		return errors.New("record key has no type")
	}
	switch keyType := binary.BigEndian.Uint16(record.Key); keyType {
	case legacyOffsetKeyType, offsetKeyType:
		var key kmsg.OffsetCommitKey
		value, err := decode[kmsg.OffsetCommitValue](record, &key, offsetVersion)
		if err != nil {
			return fmt.Errorf("offset record: %w", err)
		}
		c.replayOffset(key, value)
	case classicKeyType:
		var key kmsg.GroupMetadataKey
		value, err := decode[kmsg.GroupMetadataValue](record, &key, newestClassicVersion)
		if err == nil {
			err = c.replayClassic(key.Group, value)
		}
		if err != nil {
			return fmt.Errorf("group record: %w", err)
		}
	case consumerEpochKeyType, consumerTopicsKeyType, consumerProfileKeyType, consumerTargetEpochKeyType,
		consumerTargetKeyType, consumerProgressKeyType, consumerPatternKeyType:
		if err := c.replayConsumer(keyType, record); err != nil {
			return fmt.Errorf("consumer group record: %w", err)
		}
	case shareMemberKeyType, shareGroupKeyType, shareAssignmentKeyType, shareTargetKeyType, shareCurrentKeyType:
		return c.replayShare(keyType, record)
	default:
		return fmt.Errorf("record of type %d: %w", keyType, errNewerFormat)
	}
	return nil
}

type readable interface{ ReadFrom(src []byte) error }

// decode reads the record's key into key and returns its value, or nil for a tombstone.
func decode[V any, P interface {
	*V
	readable
}](record protocol.Record, key readable, newestVersion uint16) (*V, error) {
	if err := key.ReadFrom(record.Key); err != nil {
		return nil, fmt.Errorf("damaged key: %w", err)
	}
	if record.Value == nil {
		return nil, nil
	}
	if len(record.Value) < 2 {
		return nil, errors.New("value has no version")
	}
	if version := binary.BigEndian.Uint16(record.Value); version > newestVersion {
		return nil, fmt.Errorf("value of version %d: %w", version, errNewerFormat)
	}
	value := new(V)
	if err := P(value).ReadFrom(record.Value); err != nil {
		return nil, fmt.Errorf("damaged value: %w", err)
	}
	return value, nil
}

func keyOfOffset(groupID, topic string, partition int32) kmsg.OffsetCommitKey {
	return kmsg.OffsetCommitKey{Version: offsetKeyType, Group: groupID, Topic: topic, Partition: partition}
}

func offsetKey(groupID, topic string, partition int32) []byte {
	key := keyOfOffset(groupID, topic, partition)
	return key.AppendTo(nil)
}

func classicKey(groupID string) []byte {
	key := kmsg.GroupMetadataKey{Version: classicKeyType, Group: groupID}
	return key.AppendTo(nil)
}
