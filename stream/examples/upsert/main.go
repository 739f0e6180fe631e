// Command upsert keeps a PostgreSQL table equal to the totals that the scores example writes.
//
//	go run ./stream/examples/upsert -db 'postgres://localhost/game?sslmode=disable'
//
// A sink can be given a record again after a failure. Here that does no harm: the row's key is the team and the
// window, and the replay ends with the latest total.
//
// It is not offered to other programs as a package.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	_ "github.com/lib/pq"

	"github.com/sillage-io/sillage/stream"
)

type total = stream.Pane[string, int]

const (
	createTable = `CREATE TABLE IF NOT EXISTS totals (team TEXT, start TIMESTAMPTZ, points BIGINT NOT NULL, PRIMARY KEY (team, start))`
	upsertRow   = `INSERT INTO totals (team, start, points) VALUES ($1, $2, $3) ON CONFLICT (team, start) DO UPDATE SET points = excluded.points`
)

// table is a [stream.Sink].
type table struct{ db *sql.DB }

func (t table) Write(ctx context.Context, records []stream.Record[total]) error {
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		// The worker then waits for the database, where any other error ends it.
		return fmt.Errorf("the database is %w: %w", stream.ErrUnavailable, err)
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after Commit
	for _, record := range records {
		if _, err := tx.ExecContext(ctx, upsertRow, record.Value.Key, record.Value.Start, record.Value.Value); err != nil {
			return fmt.Errorf("storing the total of team %q: %w", record.Value.Key, err)
		}
	}
	return tx.Commit()
}

func run(ctx context.Context, dataSource string, options ...stream.RunOption) error {
	db, err := sql.Open("postgres", dataSource)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if _, err := db.ExecContext(ctx, createTable); err != nil {
		return fmt.Errorf("creating the table: %w", err)
	}
	p := stream.New("totals-to-sql")
	stream.From(p, "totals", stream.JSON[total]()).ToSink("totals", table{db})
	return p.Run(ctx, options...)
}

func main() {
	brokers := flag.String("b", "localhost:9092", "comma-separated `addresses` of brokers")
	dataSource := flag.String("db", "", "the database's `URL` (default from the variables PGHOST, PGUSER and so on)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *dataSource, stream.Brokers(strings.Split(*brokers, ",")...))
	if stop(); err != nil {
		log.Fatal(err)
	}
}
