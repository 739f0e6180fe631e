package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/schema/format"
)

const (
	titleHint  = "if lines above the header hold a title, pass --skip-lines"
	renameHint = "name the columns with --columns, and pass over the header with --skip-lines"
)

// table is what a CSV's header says about its rows.
type table struct {
	delimiter byte
	// undivided is set when the header showed no delimiter and none was given.
	undivided  bool
	columns    []column
	header     []byte // its line; nil under --columns
	origin     string // where the names came from, for messages
	keyColumn  int    // -1 for none
	timeColumn int
	rows       int
}

type column struct {
	name   string // empty for a column that must stay empty
	prefix []byte // the name as JSON, and a colon
	number bool
	field  *format.Field // under Options.Fields
}

// readHeader sets r.table. Under --columns the first row is data, so it
// returns that row's first line.
func (r *Reader) readHeader() (firstRow []byte, err error) {
	t := &table{delimiter: r.options.Delimiter}
	line, err := r.firstRowLine()
	if err != nil {
		return nil, err
	}
	if declared, ok := declaredDelimiter(line); ok {
		if t.delimiter == 0 {
			t.delimiter = declared
		}
		if line, err = r.firstRowLine(); err != nil {
			return nil, err
		}
	}
	for len(bytes.Trim(line, knownDelimiters+` "`)) == 0 && r.options.Columns == nil {
		r.skipped++
		if line, err = r.firstRowLine(); err != nil {
			return nil, err
		}
	}
	if err := t.detectDelimiter(line); err != nil {
		return nil, err
	}
	names := r.options.Columns
	if names != nil {
		firstRow, t.origin = line, "--columns"
	} else {
		cells, err := r.readCells(line, t.delimiter)
		if err != nil {
			return nil, err
		}
		for _, cell := range cells {
			names = append(names, strings.TrimSpace(string(cell)))
		}
		t.header, t.origin = line, fmt.Sprintf("the header on line %d", r.start)
	}
	r.table = t
	return firstRow, t.nameColumns(names, r.options)
}

// declaredDelimiter reads the "sep=;" line that spreadsheets understand.
func declaredDelimiter(line []byte) (byte, bool) {
	if len(line) > 2 && line[0] == '"' && line[len(line)-1] == '"' {
		line = line[1 : len(line)-1]
	}
	const prefix = "sep="
	if len(line) != len(prefix)+1 || !bytes.EqualFold(line[:len(prefix)], []byte(prefix)) || line[len(prefix)] == '"' {
		return 0, false
	}
	return line[len(prefix)], true
}

func (t *table) detectDelimiter(line []byte) error {
	if t.delimiter != 0 {
		return nil
	}
	switch found := delimitersIn(line); {
	case len(found) == 0:
		t.delimiter, t.undivided = ',', true
	case len(found) == 1:
		t.delimiter = found[0]
	default:
		return fmt.Errorf("both %q and %q could divide the columns; pass --delimiter", found[0], found[1])
	}
	return nil
}

func (t *table) nameColumns(names []string, options Options) error {
	seen := make(map[string]int, len(names))
	for i, name := range names {
		if earlier, ok := seen[name]; ok && name != "" {
			return fmt.Errorf("columns %d and %d are both named %s; %s", earlier+1, i+1, excerpt(name), renameHint)
		}
		seen[name] = i
		t.columns = append(t.columns, column{name: name, prefix: append(appendJSONString(nil, []byte(name)), ':')})
	}
	var err error
	if t.keyColumn, err = t.findColumn(names, "--key-field", options.KeyField); err != nil {
		return err
	}
	if t.timeColumn, err = t.findColumn(names, "--time-field", options.TimeField); err != nil {
		return err
	}
	for _, name := range options.NumberFields {
		i, err := t.findColumn(names, "--number-fields", name)
		if err != nil {
			return err
		}
		if i >= 0 {
			t.columns[i].number = true
		}
	}
	t.typeColumns(names, options.Fields)
	return nil
}

// findColumn ignores case where that leaves one match. It returns -1 for no name.
func (t *table) findColumn(names []string, flag, name string) (int, error) {
	if name == "" {
		return -1, nil
	}
	if i := slices.Index(names, name); i >= 0 {
		return i, nil
	}
	similar := func(other string) bool { return strings.EqualFold(name, other) }
	if i := slices.IndexFunc(names, similar); i >= 0 && !slices.ContainsFunc(names[i+1:], similar) {
		return i, nil
	}
	err := fmt.Errorf("%s %q is not a column; %s has %s", flag, name, t.origin, listNames(names))
	if len(names) == 1 || slices.Contains(names, "") {
		err = fmt.Errorf("%w; %s", err, titleHint)
	}
	return 0, err
}

func listNames(names []string) string {
	const maxNames = 30
	var quoted []string
	for _, name := range names[:min(len(names), maxNames)] {
		quoted = append(quoted, excerpt(name))
	}
	if len(names) > maxNames {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
