// Package input turns lines, JSON lines and CSV into records for the produce
// command. It is not offered to other programs.
package input

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// Format says how input is divided into records.
type Format string

// The formats, under the names that --input takes.
const (
	Lines Format = "lines"
	JSONL Format = "jsonl"
	CSV   Format = "csv"
)

const (
	// maxLineBytes bounds a line, a CSV row and the JSON object made from a row.
	maxLineBytes = 16 << 20
	// maxColumns bounds a CSV row. It is the width of a spreadsheet.
	maxColumns = 16384
)

// Options mirror the flags of the produce command, which errors name.
type Options struct {
	Format     Format
	SkipLines  int
	KeyField   string
	TimeField  string
	TimeFormat TimeFormat

	Delimiter    byte     // 0 detects it
	Columns      []string // set when the CSV has no header
	NumberFields []string
	// Fields, if set, gives the columns their types in place of NumberFields.
	Fields []format.Field
}

// Record is one line or row. The caller owns its bytes.
type Record struct {
	Line  int // where it starts, counting from 1
	Key   []byte
	Value []byte
	Time  time.Time // zero without Options.TimeField
}

// Error is a fault in the input, or a failure to read it.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Reader yields each record as soon as its last byte has arrived.
type Reader struct {
	options Options
	lines   *lineReader
	table   *table // nil until a CSV's header has been read
	start   int    // the first line of the record being read
	skipped int
}

// NewReader reads nothing until Next is called.
func NewReader(source io.Reader, options Options) *Reader {
	return &Reader{options: options, lines: newLineReader(source, options.Format != Lines)}
}

// Skipped counts the blank lines and repeated headers passed over so far.
func (r *Reader) Skipped() int { return r.skipped }

// Next returns the next record, io.EOF at the end, or an *Error, after which
// the Reader must not be used.
func (r *Reader) Next() (Record, error) {
	record, err := r.next()
	if errors.Is(err, io.EOF) {
		return Record{}, io.EOF
	}
	if err != nil {
		return Record{}, &Error{Line: r.start, Err: err}
	}
	record.Line = r.start
	return record, nil
}

func (r *Reader) next() (Record, error) {
	for r.lines.count < r.options.SkipLines {
		if _, err := r.firstLine(); err != nil {
			return Record{}, err
		}
	}
	switch r.options.Format {
	case CSV:
		return r.nextRow()
	case JSONL:
		return r.nextJSON()
	default:
		line, err := r.firstLine()
		return Record{Value: line}, err
	}
}

// firstLine reads the line that a record starts on.
func (r *Reader) firstLine() ([]byte, error) {
	r.start = r.lines.count + 1
	return r.lines.next()
}

// recordTime reads the value of the time field, which is nil when null.
func (r *Reader) recordTime(value []byte) (time.Time, error) {
	if len(value) == 0 {
		return time.Time{}, fmt.Errorf("--time-field %q is empty", r.options.TimeField)
	}
	parsed, err := ParseTime(string(value), r.options.TimeFormat)
	if errors.Is(err, ErrAmbiguousDate) {
		err = fmt.Errorf("%w; pass --time-format dmy or --time-format mdy", err)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("--time-field %q: %w", r.options.TimeField, err)
	}
	return parsed, nil
}

// excerpt quotes the start of a value for a message.
func excerpt[T string | []byte](value T) string {
	const maxBytes = 60
	if len(value) > maxBytes {
		return fmt.Sprintf("%q...", value[:maxBytes])
	}
	return fmt.Sprintf("%q", value)
}
