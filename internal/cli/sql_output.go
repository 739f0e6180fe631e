package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/value"
)

const (
	// maxGatheredTableBytes is how much of a table waits, so that its columns can be measured.
	maxGatheredTableBytes = 1 << 20
	maxRecentNotes        = 3
	clearScreen           = "\x1b[H\x1b[2J"
)

// sqlOutput prints the result of one statement.
type sqlOutput struct {
	*printer
	// live prints rows as they come.
	live  bool
	table *grid
	// notes wait for the table, below which they are noticed.
	notes []string
	// recent notes are shown again on a screen that has been cleared.
	recent []string
}

func (o *sqlOutput) Note(text string) {
	if o.table != nil && !o.live {
		o.notes = append(o.notes, text)
		return
	}
	o.remark("%s", text)
	o.recent = append(o.recent[max(0, len(o.recent)-maxRecentNotes+1):], sentence("%s", text))
}

func (o *sqlOutput) Text(text string) error {
	return o.result(map[string]string{"plan": text}, printableLines(strings.TrimRight(text, "\n"))+"\n")
}

func (o *sqlOutput) Rows(batch session.Batch) error {
	switch {
	case o.json:
		_, err := o.stdout.Write(batchJSON(batch))
		return err
	case batch.Kind == session.Record:
		return o.write(recordText(batch.Columns, batch.Rows[0]))
	case batch.Kind == session.Redrawn:
		return o.redraw(batch)
	case o.table == nil:
		o.table = newGrid(batch.Columns, batch.Kind == session.Changed)
	}
	for i, row := range batch.Rows {
		o.table.add(row, batch.Kind == session.Changed && batch.Withdrawn[i])
	}
	if o.live && len(batch.Rows) > 0 || o.table.bytes > maxGatheredTableBytes {
		return o.write(o.table.take())
	}
	return nil
}

func (o *sqlOutput) write(text string) error {
	_, err := io.WriteString(o.stdout, text)
	return err
}

func (o *sqlOutput) finish() (err error) {
	if o.table != nil {
		err = o.write(o.table.take())
	}
	o.abandon()
	return err
}

// abandon leaves out the rows that wait, which would pass for an answer.
func (o *sqlOutput) abandon() {
	for _, note := range o.notes {
		o.remark("%s", note)
	}
}

// redraw replaces the screen with as much as fits. Elsewhere, it prints each version after the last.
func (o *sqlOutput) redraw(batch session.Batch) error {
	shown, before, after := batch.Rows, "", "\n"
	if file, isFile := o.stdout.(*os.File); isFile && isTerminal(file) {
		otherLines := 3 + 2*len(o.recent) // A note may wrap.
		if _, height, err := term.GetSize(int(file.Fd())); err == nil && height > otherLines {
			shown = shown[:min(len(shown), height-otherLines)]
		}
		before, after = clearScreen, fmt.Sprintf("(%d of %s; Ctrl-C stops)\n", len(shown), plural(len(batch.Rows), "row"))
		after += strings.Join(o.recent, "")
	}
	return o.write(before + tableText(batch.Columns, shown) + after)
}

// batchJSON has a line for each row or change. A whole result that replaces another is one line.
func batchJSON(batch session.Batch) (lines []byte) {
	writer := value.NewJSONWriter(batch.Columns, value.SQLTime)
	if batch.Kind == session.Redrawn {
		lines = append(lines, `{"rows":[`...)
		for i, row := range batch.Rows {
			if i > 0 {
				lines = append(lines, ',')
			}
			lines = writer.Append(lines, row)
		}
		return append(lines, "]}\n"...)
	}
	for i, row := range batch.Rows {
		if batch.Kind != session.Changed {
			lines = append(writer.Append(lines, row), '\n')
			continue
		}
		lines = fmt.Appendf(lines, `{"op":"%s","row":`, changeMark(batch.Withdrawn[i]))
		lines = append(writer.Append(lines, row), "}\n"...)
	}
	return lines
}

func changeMark(withdrawn bool) string {
	if withdrawn {
		return "-"
	}
	return "+"
}

// recordText puts each column that has a value on a line, and an array of rows in a table below.
func recordText(columns []value.Field, row value.Row) string {
	var lines, tables strings.Builder
	width := 0
	for _, column := range columns {
		width = max(width, len(column.Name))
	}
	for i, column := range columns {
		if element := column.Type.Element; element != nil && element.Kind == value.Struct {
			tables.WriteString("\n" + tableText(element.Fields, rowsOf(row[i])))
		} else if !row[i].Absent() {
			text := printableLines(strings.ReplaceAll(row[i].Text(column.Type), "\t", " "))
			fmt.Fprintf(&lines, "%-*s  %s\n", width, column.Name, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", width+2)))
		}
	}
	return lines.String() + tables.String()
}

func rowsOf(array value.Value) (rows []value.Row) {
	for _, element := range array.Parts() {
		var row value.Row
		for _, field := range element.Parts() {
			row = append(row, field)
		}
		rows = append(rows, row)
	}
	return rows
}
