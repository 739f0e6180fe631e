package storage

import (
	"encoding/json"
	"fmt"
)

// EncodeJSON returns one byte of format version followed by value as JSON.
func EncodeJSON(version byte, value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a type that cannot be JSON fails, whatever its value.
	}
	return append([]byte{version}, encoded...)
}

// DecodeJSON reads what EncodeJSON wrote at up to version. what names the record in errors.
func DecodeJSON(encoded []byte, version byte, what string, into any) error {
	if len(encoded) > 0 && encoded[0] > version {
		return fmt.Errorf("%s is %w: version %d, and this release reads up to %d", what, ErrNewerFormat, encoded[0], version)
	}
	if len(encoded) == 0 || encoded[0] == 0 {
		return fmt.Errorf("%w: %s has no format version", ErrCorrupt, what)
	}
	if err := json.Unmarshal(encoded[1:], into); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrCorrupt, what, err)
	}
	return nil
}

// GetJSON decodes the value of key, and leaves into as it is when there is none.
func (t Table) GetJSON(key string, version byte, into any) error {
	encoded, err := t.Get(key)
	if encoded == nil {
		return err
	}
	return DecodeJSON(encoded, version, "the record "+t.prefix+key, into)
}
