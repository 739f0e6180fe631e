package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/protocol"
)

// recordFormat is in every key and value. A key keeps the format in which its type first appeared, or compaction would not match it.
const recordFormat = 1

// The types of records. Each key's last record stands alone, so the log replays the same after any compaction.
const (
	definitionRecord = "schema"
	versionRecord    = "version"
	settingsRecord   = "settings"
	// lastIDRecord is written with each deletion of a definition, which would otherwise free its id.
	lastIDRecord = "lastId"
)

type recordKey struct {
	Format  int    `json:"format"`
	Type    string `json:"type"`
	ID      int32  `json:"id,omitempty"`
	Subject string `json:"subject,omitempty"`
	Version int32  `json:"version,omitempty"`
}

type recordValue[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func (d *definition) recordKey() recordKey { return recordKey{Type: definitionRecord, ID: d.ID} }

func (v version) recordKey() recordKey {
	return recordKey{Type: versionRecord, Subject: v.Subject, Version: v.Number}
}

func tombstone(key recordKey) protocol.Record {
	key.Format = recordFormat
	return protocol.Record{Key: encode(key)}
}

func newRecord(key recordKey, value any) protocol.Record {
	record := tombstone(key)
	record.Value = encode(recordValue[any]{recordFormat, value})
	return record
}

func settingsRecordOf(subject string, own settings) protocol.Record {
	key := recordKey{Type: settingsRecord, Subject: subject}
	if own == (settings{}) {
		return tombstone(key)
	}
	return newRecord(key, own)
}

func encode(value any) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // This package's types have nothing that JSON lacks.
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
}

// With returns the state after a record.
func (s *State) With(record protocol.Record) (*State, error) {
	next := *s
	if err := next.apply(record); err != nil {
		return nil, StoreError("The registry cannot read the record at offset %d of its topic: %v", record.Offset, err)
	}
	return &next, nil
}

func (s *State) apply(record protocol.Record) error {
	var key recordKey
	if err := json.Unmarshal(record.Key, &key); err != nil || key.Format != recordFormat {
		return formatError(key.Format, err)
	}
	switch key.Type {
	case definitionRecord:
		return applyValue(record, func(d *definition) { s.setDefinition(key.ID, d) })
	case versionRecord:
		return applyValue(record, func(v *version) { s.setVersion(key.Subject, key.Version, v) })
	case settingsRecord:
		return applyValue(record, func(own *settings) { s.setSettings(key.Subject, own) })
	case lastIDRecord:
		return applyValue(record, func(id *int32) {
			if id != nil {
				s.lastID = max(s.lastID, *id)
			}
		})
	}
	return fmt.Errorf("its type %.40q is unknown to this release", key.Type)
}

// applyValue calls set with nil for a tombstone.
func applyValue[T any](record protocol.Record, set func(*T)) error {
	var decoded recordValue[*T]
	if record.Value != nil {
		if err := json.Unmarshal(record.Value, &decoded); err != nil || decoded.Format != recordFormat || decoded.Value == nil {
			return formatError(decoded.Format, err)
		}
	}
	set(decoded.Value)
	return nil
}

func formatError(format int, cause error) error {
	if format > recordFormat {
		return fmt.Errorf("it has format %d, and this release reads up to %d", format, recordFormat)
	}
	return errors.Join(errors.New("it is not one of the registry's"), cause)
}

func (s *State) setDefinition(id int32, d *definition) {
	if old := s.definition(id); old != nil {
		s.storedBytes -= old.size()
		s.definitions, _, _ = s.definitions.Delete(idKey(id))
	}
	if d != nil {
		d.ID, d.References = id, slices.Clip(d.References)
		s.storedBytes, s.lastID = s.storedBytes+d.size(), max(s.lastID, id)
		s.definitions, _, _ = s.definitions.Insert(idKey(id), d)
	}
}

func (s *State) setVersion(subject string, number int32, v *version) {
	if old, exists := s.version(subject, number); exists {
		s.versions, _, _ = s.versions.Delete(old.key())
		s.uses, _, _ = s.uses.Delete(old.useKey())
	}
	if v != nil {
		v.Subject, v.Number = subject, number
		s.versions, _, _ = s.versions.Insert(v.key(), *v)
		s.uses, _, _ = s.uses.Insert(v.useKey(), *v)
	}
}

func (s *State) setSettings(subject string, own *settings) {
	if own == nil {
		s.settings, _, _ = s.settings.Delete([]byte(subject))
	} else {
		s.settings, _, _ = s.settings.Insert([]byte(subject), *own)
	}
}
