package cli

import (
	"strings"

	"github.com/rivo/uniseg"

	"github.com/sillage-io/sillage/internal/sql/value"
)

// maxColumnWidth keeps one long value from padding every row. It is still printed whole.
const maxColumnWidth = 80

// A grid is a table that can be printed in parts, with numbers to the right. Its columns only grow.
type grid struct {
	columns []value.Field
	marked  bool // each row begins with + or -
	widths  []int
	pending [][]string
	marks   []string
	bytes   int
}

func newGrid(columns []value.Field, marked bool) *grid {
	g := &grid{columns: columns, marked: marked, widths: make([]int, len(columns))}
	g.addCells(" ", func(i int) string { return columns[i].Name })
	return g
}

func tableText(columns []value.Field, rows []value.Row) string {
	g := newGrid(columns, false)
	for _, row := range rows {
		g.add(row, false)
	}
	return g.take()
}

func (g *grid) add(row value.Row, withdrawn bool) {
	g.addCells(changeMark(withdrawn), func(i int) string { return row[i].Text(g.columns[i].Type) })
}

func (g *grid) addCells(mark string, cell func(int) string) {
	cells := make([]string, len(g.columns))
	for i := range cells {
		cells[i] = printable(cell(i))
		g.widths[i] = max(g.widths[i], min(uniseg.StringWidth(cells[i]), maxColumnWidth))
		g.bytes += max(len(cells[i]), g.widths[i]) + 1
	}
	g.pending, g.marks = append(g.pending, cells), append(g.marks, mark)
}

// take returns the lines that were added since the last call.
func (g *grid) take() string {
	var out strings.Builder
	for r, cells := range g.pending {
		if g.marked {
			out.WriteString(g.marks[r] + " ")
		}
		for i, cell := range cells {
			padding := strings.Repeat(" ", max(0, g.widths[i]-uniseg.StringWidth(cell)))
			if i > 0 {
				out.WriteString("  ")
			}
			switch {
			case g.columns[i].Type.Numeric():
				cell = padding + cell
			case i < len(cells)-1:
				cell += padding
			}
			out.WriteString(cell)
		}
		out.WriteByte('\n')
	}
	g.pending, g.marks, g.bytes = nil, nil, 0
	return out.String()
}
