package main

import (
	"context"

	sqlplan "github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/stream"
)

const (
	timed = `, ts TIMESTAMP(3) METADATA FROM 'timestamp', WATERMARK FOR ts AS ts - INTERVAL '10' SECOND)
		WITH ('scan.watermark.idle-timeout' = '0s');`

	sourcesSQL = `
		CREATE TABLE persons (id BIGINT, name STRING, email STRING, creditCard STRING, city STRING, state STRING,
			dateTime BIGINT, extra STRING` + timed + `
		CREATE TABLE auctions (id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT,
			dateTime BIGINT, expires BIGINT, seller BIGINT, category BIGINT, extra STRING` + timed + `
		CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, dateTime BIGINT, extra STRING` + timed

	convertCurrencySQL = `
		CREATE TABLE results (auction BIGINT, bidder BIGINT, price BIGINT, dateTime BIGINT, extra STRING);
		INSERT INTO results SELECT auction, bidder, price * 908 / 1000, dateTime, extra FROM bids;`

	localItemsSQL = `
		CREATE TABLE results (name STRING, city STRING, state STRING, auction BIGINT);
		INSERT INTO results SELECT p.name, p.city, p.state, a.id
		FROM auctions a JOIN persons p ON a.seller = p.id AND a.ts BETWEEN p.ts - INTERVAL '6' HOUR AND p.ts + INTERVAL '6' HOUR
		WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');`

	newSellersSQL = `
		CREATE TABLE results (person BIGINT, name STRING, auction BIGINT, reserve BIGINT, start BIGINT);
		INSERT INTO results SELECT p.id, p.name, a.id, a.reserve, p.dateTime / 10000 * 10000
		FROM auctions a JOIN persons p ON a.seller = p.id AND a.ts BETWEEN p.ts - INTERVAL '10' SECOND AND p.ts + INTERVAL '10' SECOND
		WHERE a.dateTime / 10000 = p.dateTime / 10000;`

	sessionsSQL = "CREATE TABLE results (bidder BIGINT, `count` BIGINT, start BIGINT, `last` BIGINT);" + `
		INSERT INTO results SELECT bidder, COUNT(*), TIMESTAMPDIFF(MILLISECOND, DATE '1970-01-01', window_start),
			TIMESTAMPDIFF(MILLISECOND, DATE '1970-01-01', window_end) - 10000
		FROM TABLE(SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND))
		GROUP BY window_start, window_end, bidder;`
)

type catalog map[string]*sqlplan.Table

func (c catalog) Table(name string) (*sqlplan.Table, error) { return c[name], nil }

// declareSQL compiles a script as a hosted job's worker does.
func declareSQL(ctx context.Context, p *stream.Pipeline, script string) error {
	tables := catalog{}
	sources, _ := syntax.Split(sourcesSQL + script)
	for _, source := range sources {
		statement, err := syntax.Parse(source)
		if err != nil {
			return err
		}
		if create, is := statement.(*syntax.CreateTable); is {
			tables[create.Name.Text], err = sqlplan.Define(ctx, create, nil)
		} else {
			_, err = sqlplan.Compile(ctx, p, statement, sqlplan.Options{Catalog: tables, Mode: sqlplan.Append})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
