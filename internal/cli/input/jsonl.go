package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

func (r *Reader) nextJSON() (Record, error) {
	for {
		line, err := r.firstLine()
		if err != nil {
			return Record{}, err
		}
		// Files joined with cat keep their byte-order marks.
		line = bytes.Trim(bytes.TrimPrefix(line, []byte(utf8Mark)), " \t")
		if len(line) > 0 {
			return r.jsonRecord(line)
		}
		r.skipped++
	}
}

func (r *Reader) jsonRecord(line []byte) (Record, error) {
	if err := checkText(line); err != nil {
		return Record{}, err
	}
	if !json.Valid(line) {
		cause := json.Unmarshal(line, new(json.RawMessage))
		return Record{}, fmt.Errorf("%s is not JSON: %w; jsonl has one whole value on each line, as 'jq -c' writes", excerpt(line), cause)
	}
	record := Record{Value: line}
	var err error
	if name := r.options.KeyField; name != "" {
		if record.Key, err = jsonField(line, "--key-field", name); err != nil {
			return Record{}, err
		}
	}
	if name := r.options.TimeField; name != "" {
		value, err := jsonField(line, "--time-field", name)
		if err != nil {
			return Record{}, err
		}
		if record.Time, err = r.recordTime(value); err != nil {
			return Record{}, err
		}
	}
	return record, nil
}

// jsonField returns a string's contents, nil for null, and any other value as
// it is written.
func jsonField(object []byte, flag, name string) ([]byte, error) {
	value := findField(object, name)
	switch {
	case value == nil:
		return nil, fmt.Errorf("%s %q is not a field of %s", flag, name, excerpt(object))
	case string(value) == "null":
		return nil, nil
	case value[0] == '"':
		var text string
		err := json.Unmarshal(value, &text)
		return []byte(text), err
	}
	return value, nil
}

// findField takes name as it stands, and failing that as a path such as user.id.
func findField(object []byte, name string) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil
	}
	if value, ok := fields[name]; ok {
		return value
	}
	if outer, rest, nested := strings.Cut(name, "."); nested {
		return findField(fields[outer], rest)
	}
	return nil
}
