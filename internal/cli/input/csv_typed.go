package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// typeColumns ignores case where that leaves one match. A column that is no field stays text, for the schema to take or refuse.
func (t *table) typeColumns(names []string, fields []format.Field) {
	if fields == nil {
		return
	}
	for i := range t.columns {
		t.columns[i].field = &format.Field{Type: format.String, Optional: true}
	}
	for f, field := range fields {
		i, err := t.findColumn(names, "", field.Name)
		if err != nil || i < 0 {
			continue
		}
		if names[i] == field.Name || !slices.ContainsFunc(fields, func(other format.Field) bool { return other.Name == names[i] }) {
			t.columns[i].field, t.columns[i].prefix = &fields[f], append(appendJSONString(nil, []byte(field.Name)), ':')
		}
	}
}

// leftOut reports an empty cell that can be neither null nor an empty string, so that the field's default applies.
func leftOut(field *format.Field, cell []byte) bool {
	return len(cell) == 0 && !field.Nullable && (field.Type != format.String || field.Optional)
}

// paddedNumber is a number as people write it: +5, 007, .5 or 5.
var paddedNumber = regexp.MustCompile(`^(?:\+|(-))?0*([0-9]*)(?:(\.[0-9]+)|\.)?([eE][+-]?[0-9]+)?$`)

// appendTyped writes a cell as its field's type. One that is not of that type goes as a string, for the schema to refuse.
func appendTyped(out []byte, field *format.Field, cell []byte, times TimeFormat) ([]byte, error) {
	if len(cell) == 0 && field.Nullable {
		return append(out, "null"...), nil
	}
	trimmed := bytes.TrimSpace(cell)
	switch field.Type {
	case format.Integer, format.Number:
		if jsonNumber.Match(trimmed) {
			return append(out, trimmed...), nil
		}
		mantissa, _, _ := bytes.Cut(bytes.ToLower(trimmed), []byte("e"))
		if parts := paddedNumber.FindSubmatch(trimmed); parts != nil && bytes.ContainsAny(mantissa, "0123456789") {
			if len(parts[2]) == 0 {
				parts[2] = []byte("0")
			}
			return append(out, bytes.Join(parts[1:], nil)...), nil
		}
	case format.Boolean:
		if truth, err := strconv.ParseBool(strings.ToLower(string(trimmed))); err == nil {
			return strconv.AppendBool(out, truth), nil
		}
	case format.Timestamp:
		// Unlike a record's own time, a field's may be before 1970.
		parsed, err := parseTime(string(trimmed), times)
		if errors.Is(err, ErrAmbiguousDate) {
			return nil, fmt.Errorf("%s %w; pass --time-format dmy or --time-format mdy", excerpt(cell), err)
		} else if err != nil {
			return nil, fmt.Errorf("%s %w", excerpt(cell), err)
		}
		return appendJSONString(out, parsed.AppendFormat(nil, time.RFC3339Nano)), nil
	case format.Array, format.Map, format.Object, format.Any:
		if json.Valid(trimmed) {
			return append(out, trimmed...), nil
		}
	}
	return appendJSONString(out, cell), nil
}
