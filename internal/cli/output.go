package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// absent fills a table cell that has no value.
const absent = "-"

// printer sends results to standard output and remarks to standard error.
type printer struct {
	stdout, stderr io.Writer
	json           bool
}

func newPrinter(cmd *cobra.Command, asJSON bool) *printer {
	return &printer{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr(), json: asJSON}
}

// result prints value under --format json, and text otherwise.
func (p *printer) result(value any, text string) error {
	if p.json {
		return newJSONEncoder(p.stdout).Encode(value)
	}
	_, err := io.WriteString(p.stdout, text)
	return err
}

func (p *printer) remark(format string, args ...any) {
	_, _ = io.WriteString(p.stderr, sentence(format, args...))
}

func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// sentence formats one line that is safe for a terminal.
func sentence(format string, args ...any) string {
	return printable(fmt.Sprintf(format, args...)) + "\n"
}

// textTable aligns cells by their width on screen, which text/tabwriter gets
// wrong for CJK text.
type textTable [][]string

func newTable(heading ...any) *textTable {
	t := new(textTable)
	t.add(heading...)
	return t
}

func (t *textTable) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = printable(fmt.Sprint(cell)); row[i] == "" {
			row[i] = absent
		}
	}
	*t = append(*t, row)
}

func (t *textTable) String() string {
	const gap = 2
	widths := map[int]int{}
	for _, row := range *t {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var out strings.Builder
	for _, row := range *t {
		last := len(row) - 1
		for i, cell := range row[:last] {
			out.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+gap))
		}
		out.WriteString(row[last] + "\n")
	}
	return out.String()
}

// optional is a table cell for a value that JSON shows as null when missing.
func optional[T any](value *T) string {
	if value == nil {
		return absent
	}
	return fmt.Sprint(*value)
}

func joinIDs(ids []int32) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = strconv.Itoa(int(id))
	}
	return strings.Join(words, ",")
}

func plural[T int | int16 | int32 | int64](count T, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
