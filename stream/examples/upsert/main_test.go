package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// fakeDatabase is a driver, its one connection and its transaction. It knows only upsertRow.
type fakeDatabase struct {
	driver.Conn
	down          bool
	rows, pending map[string]driver.Value
}

func (f *fakeDatabase) Connect(context.Context) (driver.Conn, error) { return f, nil }
func (f *fakeDatabase) Driver() driver.Driver                        { return nil }
func (f *fakeDatabase) Close() error                                 { return nil }
func (f *fakeDatabase) Rollback() error                              { return nil }
func (f *fakeDatabase) Commit() error                                { f.rows = f.pending; return nil }

func (f *fakeDatabase) Begin() (driver.Tx, error) {
	if f.down {
		return nil, errors.New("connection refused")
	}
	f.pending = maps.Clone(f.rows)
	return f, nil
}

func (f *fakeDatabase) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if query != upsertRow || args[0].Value == "\x00" {
		return nil, errors.New("refused")
	}
	f.pending[fmt.Sprint(args[0].Value, "@", args[1].Value.(time.Time).Unix())] = args[2].Value
	return driver.RowsAffected(1), nil
}

func TestWritingIsAtomicAndCanBeRepeated(t *testing.T) {
	fake := &fakeDatabase{rows: map[string]driver.Value{}}
	db := sql.OpenDB(fake)
	t.Cleanup(func() { _ = db.Close() })
	write := func(totals ...total) error {
		var records []stream.Record[total]
		for _, value := range totals {
			records = append(records, stream.Record[total]{Value: value})
		}
		return table{db}.Write(t.Context(), records)
	}
	of := func(team string, start int64, points int) total {
		return total{Key: team, Start: time.Unix(start, 0), Value: points}
	}

	for range 2 {
		if err := write(of("red", 0, 5), of("o'hare", 0, 1), of("red", 0, 14), of("red", 120, 3)); err != nil {
			t.Fatal(err)
		}
	}
	if err := write(of("red", 0, 99), of("\x00", 0, 1)); err == nil || errors.Is(err, stream.ErrUnavailable) {
		t.Errorf("a refused row gives %v", err)
	}
	fake.down = true
	if err := write(of("red", 0, 99)); !errors.Is(err, stream.ErrUnavailable) {
		t.Errorf("an outage gives %v", err)
	}
	if got, want := fmt.Sprint(fake.rows), "map[o'hare@0:1 red@0:14 red@120:3]"; got != want {
		t.Errorf("the table has %s, want %s", got, want)
	}
}
