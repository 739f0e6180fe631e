package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sillage-io/sillage/stream"
)

// csvFile is a [stream.Source] of a file's rows. Its position is the number of rows read, so the file may only grow.
type csvFile[T any] struct {
	path    string
	columns []string
	// parse is given the cells of those columns.
	parse func(cells []string) (T, error)
}

func (c csvFile[T]) Read(_ context.Context, position []byte, emit func(stream.Record[T], []byte) error) error {
	done := 0
	if position != nil {
		var err error
		if done, err = strconv.Atoi(string(position)); err != nil {
			return fmt.Errorf("the position in %s: %w", c.path, err)
		}
	}
	file, err := os.Open(c.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	reader := csv.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	reader.FieldsPerRecord = -1

	header, err := nextRow(reader)
	if err != nil {
		return fmt.Errorf("%s has no header: %w", c.path, err)
	}
	places := make([]int, len(c.columns))
	for i, column := range c.columns {
		if places[i] = slices.IndexFunc(header, func(name string) bool { return strings.EqualFold(name, column) }); places[i] < 0 {
			return fmt.Errorf("%s has no column %q: its first row, split at commas, is %q", c.path, column, header)
		}
	}
	for count := 1; ; count++ {
		row, err := nextRow(reader)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", c.path, err)
		case count <= done:
			continue
		}
		line, _ := reader.FieldPos(0)
		if len(row) != len(header) {
			return fmt.Errorf("%s, line %d: it has %d cells, and the header %d", c.path, line, len(row), len(header))
		}
		cells := make([]string, len(places))
		for i, place := range places {
			cells[i] = row[place]
		}
		value, err := c.parse(cells)
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", c.path, line, err)
		}
		if err := emit(stream.Record[T]{Value: value}, []byte(strconv.Itoa(count))); err != nil {
			return err
		}
	}
}

// nextRow trims the cells, and passes over rows in which all are blank.
func nextRow(reader *csv.Reader) ([]string, error) {
	for {
		row, err := reader.Read()
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		if err != nil || strings.Join(row, "") != "" {
			return row, err
		}
	}
}
