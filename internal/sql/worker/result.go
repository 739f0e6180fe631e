package worker

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/value"
)

const (
	maxShownRows = 1000
	maxCellBytes = 4 << 10
	// maxShownBytes keeps a result within the broker's limit on a report, though JSON may spell a byte with six.
	maxShownBytes = 1 << 20
	maxShownNotes = 20
	// cellOverheadBytes counts for a cell's quotes and comma.
	cellOverheadBytes = 4
)

var errEnoughRows = errors.New("the console shows no more rows")

// A result is what the console shows of one statement. It is sent whole whenever it changes.
type result struct {
	Statement int      `json:"statement"`
	Columns   []column `json:"columns"`
	// Cells has the rows as text, with nil for NULL.
	Cells [][]*string `json:"rows"`
	// Partial says that there are more rows: earlier ones in a followed result that grows, and otherwise later ones.
	Partial bool     `json:"partial"`
	Plan    string   `json:"plan"`
	Notes   []string `json:"notes"`

	follows bool
	mu      sync.Mutex
	bytes   int
	changed bool
}

type column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Numeric bool   `json:"numeric"`
}

func (r *result) change() (unlock func()) {
	r.mu.Lock()
	r.changed = true
	return r.mu.Unlock
}

func (r *result) Text(text string) error {
	defer r.change()()
	r.Plan = clip(text, maxShownBytes)
	return nil
}

func (r *result) Note(text string) {
	defer r.change()()
	r.Notes = append(r.Notes[max(0, len(r.Notes)-maxShownNotes+1):], clip(text, maxCellBytes))
}

func (r *result) Rows(batch session.Batch) error {
	defer r.change()()
	if r.Columns == nil {
		for _, field := range batch.Columns {
			r.Columns = append(r.Columns, column{clip(field.Name, maxCellBytes), clip(field.Type.String(), maxCellBytes), field.Type.Numeric()})
		}
	}
	if batch.Kind == session.Redrawn {
		r.Cells, r.bytes, r.Partial = nil, 0, false
	}
	keepsLatest := r.follows && batch.Kind == session.Appended
	for _, row := range batch.Rows {
		cells := cellsOf(row, batch.Columns)
		for len(r.Cells) == maxShownRows || r.bytes+sizeOf(cells) > maxShownBytes {
			r.Partial = true
			switch {
			case !r.follows:
				return errEnoughRows
			case !keepsLatest || len(r.Cells) == 0:
				return nil
			}
			r.bytes, r.Cells = r.bytes-sizeOf(r.Cells[0]), r.Cells[1:]
		}
		r.bytes, r.Cells = r.bytes+sizeOf(cells), append(r.Cells, cells)
	}
	return nil
}

// finish leaves out the rows of a bounded statement that failed, which would pass for an answer.
func (r *result) finish(err error) {
	defer r.change()()
	if err != nil && !r.follows {
		r.Columns, r.Cells = nil, nil
	}
}

// takeChange returns nil if nothing has changed since its last call.
func (r *result) takeChange() (json.RawMessage, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.changed {
		return nil, nil
	}
	r.changed = false
	return json.Marshal(r)
}

func cellsOf(row value.Row, columns []value.Field) []*string {
	cells := make([]*string, len(columns))
	for i, field := range columns {
		if !row[i].Absent() {
			cells[i] = new(clip(row[i].Text(field.Type), maxCellBytes))
		}
	}
	return cells
}

func sizeOf(cells []*string) (bytes int) {
	for _, cell := range cells {
		if bytes += cellOverheadBytes; cell != nil {
			bytes += len(*cell)
		}
	}
	return bytes
}

// clip returns a copy, since a row's text may lie in a buffer that is used again.
func clip(text string, maxBytes int) string {
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + "…"
	}
	return strings.Clone(text)
}
