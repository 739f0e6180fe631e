package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// readCells splits the row that starts with line, reading on while a quoted
// cell is open. encoding/csv would not do: it rewrites CRLF inside a cell, has
// no size limit, and takes a bare quote (5" disk) only along with broken ones.
func (r *Reader) readCells(line []byte, delimiter byte) ([][]byte, error) {
	cells := make([][]byte, 0, min(bytes.Count(line, []byte{delimiter})+1, maxColumns))
	rowBytes := len(line)
	nextLine := func() ([]byte, error) {
		line, err := r.lines.next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the quote that opens cell %d is never closed", len(cells)+1)
		}
		if err != nil {
			return nil, err
		}
		if rowBytes += len(r.lines.ending) + len(line); rowBytes > maxLineBytes {
			return nil, fmt.Errorf("the row is %w; is the quote that opens cell %d closed?", errLineTooLong, len(cells)+1)
		}
		return line, checkText(line)
	}
	for len(cells) < maxColumns {
		var cell []byte
		if quoted, ok := cutOpeningQuote(line, delimiter); ok {
			var err error
			if cell, line, err = r.readQuoted(quoted, nextLine); err != nil {
				return nil, err
			}
			if line = trimPadding(line, delimiter); len(line) > 0 && line[0] != delimiter {
				return nil, fmt.Errorf(`cell %d has %s after its closing quote; a quote inside a quoted cell is written twice ("")`, len(cells)+1, excerpt(line))
			}
		} else if end := bytes.IndexByte(line, delimiter); end >= 0 {
			cell, line = line[:end], line[end:]
		} else {
			cell, line = line, nil
		}
		cells = append(cells, cell)
		if len(line) == 0 {
			return cells, nil
		}
		line = line[1:]
	}
	return nil, fmt.Errorf("the row has more than the limit of %d cells", maxColumns)
}

// readQuoted returns a quoted cell and what follows its closing quote.
func (r *Reader) readQuoted(line []byte, nextLine func() ([]byte, error)) (cell, rest []byte, err error) {
	for {
		text, after, found := bytes.Cut(line, []byte(`"`))
		cell = append(cell, text...)
		switch {
		case !found:
			if line, err = nextLine(); err != nil {
				return nil, nil, err
			}
			cell = append(cell, r.lines.ending...)
		case len(after) > 0 && after[0] == '"':
			cell, line = append(cell, '"'), after[1:]
		default:
			return cell, after, nil
		}
	}
}

func cutOpeningQuote(line []byte, delimiter byte) ([]byte, bool) {
	return bytes.CutPrefix(trimPadding(line, delimiter), []byte(`"`))
}

// trimPadding drops the spaces that people type outside quotes: a, "b, c".
func trimPadding(line []byte, delimiter byte) []byte {
	if delimiter == ' ' {
		return line
	}
	return bytes.TrimLeft(line, " ")
}

const knownDelimiters = ",;\t|"

// delimitersIn lists the known delimiters that line has outside quotes.
func delimitersIn(line []byte) []byte {
	var found []byte
	quoted, mayOpen := false, true
	for _, c := range line {
		switch {
		case c == '"' && (quoted || mayOpen):
			quoted, mayOpen = !quoted, true
		case quoted, c == ' ':
		case bytes.IndexByte([]byte(knownDelimiters), c) >= 0:
			if mayOpen = true; bytes.IndexByte(found, c) < 0 {
				found = append(found, c)
			}
		default:
			mayOpen = false
		}
	}
	return found
}

func isBlankRow(cells [][]byte) bool {
	for _, cell := range cells {
		if len(cell) > 0 {
			return false
		}
	}
	return true
}
