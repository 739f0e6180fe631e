package input

import (
	"bytes"
	"fmt"
	"regexp"
)

func (r *Reader) nextRow() (Record, error) {
	var line []byte
	var err error
	if r.table == nil {
		if line, err = r.readHeader(); err != nil {
			return Record{}, err
		}
	}
	for ; ; line = nil {
		if line == nil {
			if line, err = r.firstRowLine(); err != nil {
				return Record{}, err
			}
		}
		if err := r.table.checkUndivided(line); err != nil {
			return Record{}, err
		}
		cells, err := r.readCells(line, r.table.delimiter)
		if err != nil {
			return Record{}, err
		}
		if !isBlankRow(cells) && !r.table.repeatsHeader(line) {
			return r.rowRecord(cells, len(line))
		}
		r.skipped++
	}
}

// firstRowLine returns the next line that is not blank.
func (r *Reader) firstRowLine() ([]byte, error) {
	for {
		line, err := r.firstLine()
		if err != nil {
			return nil, err
		}
		// 0x1a is the end-of-file mark that DOS programs write.
		if len(bytes.Trim(line, " \t\x1a")) > 0 {
			return line, checkText(line)
		}
		r.skipped++
	}
}

// repeatsHeader recognises the seam between files joined with cat. With one
// column, a value could well be the same as the name.
func (t *table) repeatsHeader(line []byte) bool {
	return len(t.columns) > 1 && bytes.Equal(bytes.TrimPrefix(line, []byte(utf8Mark)), t.header)
}

// checkUndivided stops a title from passing for the header of a single column.
func (t *table) checkUndivided(line []byte) error {
	if !t.undivided {
		return nil
	}
	if found := delimitersIn(line); len(found) > 0 {
		return fmt.Errorf("the row is divided by %q but %s is not; %s, and if there is only one column, a --delimiter that it does not contain", found[0], t.origin, titleHint)
	}
	return nil
}

func (r *Reader) rowRecord(cells [][]byte, lineBytes int) (Record, error) {
	t := r.table
	if len(cells) != len(t.columns) {
		return Record{}, t.raggedError(len(cells))
	}
	value, err := t.object(cells, lineBytes, r.options.TimeFormat)
	if err != nil {
		return Record{}, err
	}
	t.rows++
	record := Record{Value: value}
	if t.keyColumn >= 0 && len(cells[t.keyColumn]) > 0 {
		record.Key = bytes.Clone(cells[t.keyColumn])
	}
	if t.timeColumn >= 0 {
		record.Time, err = r.recordTime(cells[t.timeColumn])
	}
	return record, err
}

func (t *table) raggedError(cells int) error {
	hint := "give every row a cell for each column, even an empty one"
	switch {
	case cells > len(t.columns) && t.rows == 0:
		hint = fmt.Sprintf("put a value that contains %q in quotes, or, %s", t.delimiter, titleHint)
	case cells > len(t.columns):
		hint = fmt.Sprintf("put a value that contains %q in quotes", t.delimiter)
	}
	return fmt.Errorf("the row's cell count is %d but %s has %d; %s", cells, t.origin, len(t.columns), hint)
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// object writes a row as JSON. Cells are strings unless their whole column was
// declared numeric: judging each by its looks would make 02134 a string and
// 10001 a number in one column, and many readers round long numbers.
func (t *table) object(cells [][]byte, lineBytes int, times TimeFormat) ([]byte, error) {
	size := lineBytes + len("{}")
	for _, c := range t.columns {
		size += len(c.prefix) + len("null")
	}
	out := append(make([]byte, 0, size), '{')
	for i, cell := range cells {
		c := t.columns[i]
		if c.name == "" {
			if len(cell) > 0 {
				return nil, fmt.Errorf("column %d holds %s but has no name in %s; %s; otherwise %s", i+1, excerpt(cell), t.origin, titleHint, renameHint)
			}
			continue
		}
		if c.field != nil && leftOut(c.field, cell) {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(out, c.prefix...)
		switch {
		case c.field != nil:
			var err error
			if out, err = appendTyped(out, c.field, cell, times); err != nil {
				return nil, fmt.Errorf("field %q: %w", c.name, err)
			}
		case len(cell) == 0:
			out = append(out, "null"...)
		case !c.number:
			out = appendJSONString(out, cell)
		case jsonNumber.Match(cell):
			out = append(out, cell...)
		default:
			return nil, fmt.Errorf("%s in column %q is not a JSON number; correct it, or take the column out of --number-fields", excerpt(cell), c.name)
		}
	}
	if out = append(out, '}'); len(out) > maxLineBytes {
		return nil, fmt.Errorf("as JSON the row is %w", errLineTooLong)
	}
	return out, nil
}

// appendJSONString escapes only what JSON requires, so that text stays
// readable and can be found with grep.
func appendJSONString(out, text []byte) []byte {
	out = append(out, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c >= ' ':
			out = append(out, c)
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\r':
			out = append(out, `\r`...)
		case c == '\t':
			out = append(out, `\t`...)
		default:
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(out, '"')
}
