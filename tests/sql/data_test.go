//go:build clients

package sql_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

const eventTable = `(id BIGINT, k STRING, g INT, x BIGINT, d DOUBLE, s STRING, f BOOLEAN, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '20' SECOND)
	WITH ('scan.watermark.idle-timeout' = '0s');`

const tables = "CREATE TABLE a " + eventTable + "CREATE TABLE b " + eventTable + `
	CREATE TABLE dims (g INT, label STRING, weight DOUBLE, ts TIMESTAMP, PRIMARY KEY (g) NOT ENFORCED, WATERMARK FOR ts AS ts)
	WITH ('scan.watermark.idle-timeout' = '0s');`

var (
	eventColumns = []column{{"id", integer}, {"k", str}, {"g", integer}, {"x", integer}, {"d", double}, {"s", str}, {"f", boolean}, {"ts", moment}}
	dimColumns   = []column{{"g", integer}, {"label", str}, {"weight", double}, {"ts", moment}}

	epoch = time.Date(2023, 3, 1, 12, 0, 0, 0, time.UTC)
)

// randomSpan is coarse, so that times often fall on the edge of a window, a gap or a bound.
func randomSpan(g *generator) time.Duration { return time.Duration(g.IntN(48)) * 5 * time.Second }

type catalog map[string]*plan.Table

func (c catalog) Table(name string) (*plan.Table, error) { return c[name], nil }

func newCatalog(t *testing.T) catalog {
	known := catalog{}
	sources, _ := syntax.Split(tables)
	for _, source := range sources {
		statement, err := syntax.Parse(source)
		check(t, err)
		table, err := plan.Define(t.Context(), statement.(*syntax.CreateTable), nil)
		check(t, err)
		known[table.Name] = table
	}
	return known
}

// dataset is the same rows for SQLite and as records. The records of dims come first; the others are out of order by
// less than the watermark's delay.
type dataset struct {
	rows    map[string][][]any
	records []*kgo.Record
}

func newDataset(t *testing.T, g *generator) *dataset {
	d := &dataset{rows: map[string][][]any{}}
	maybe := func(v any) any { return pick(g, v, v, v, v, v, nil) }
	for i := range 16 {
		at, deleted := epoch.Add(time.Duration(i-2)*15*time.Second), g.chance(20)
		row := []any{g.IntN(5), maybe(pick(g, words...)), maybe(float64(g.IntN(9)) / 2), at}
		record := d.add(t, g, "dims", dimColumns, row)
		if record.Key, record.Timestamp = fmt.Append(nil, row[0]), at; deleted {
			record.Value = nil
		}
		d.rows["versions"] = append(d.rows["versions"], append(row, deleted))
	}
	arrivals, first := map[*kgo.Record]time.Duration{}, len(d.records)
	for id := range 50 {
		table, span := pick(g, "a", "a", "a", "b", "b"), randomSpan(g)
		row := []any{
			id, maybe(pick(g, "a", "b", "ab")), maybe(g.IntN(6)), maybe(g.IntN(41) - 20), maybe(float64(g.IntN(81)-40) / 4),
			maybe(pick(g, words...)), maybe(g.chance(50)), epoch.Add(span),
		}
		arrivals[d.add(t, g, table, eventColumns, row)] = span + time.Duration(g.IntN(20))*time.Second
		d.rows[table] = append(d.rows[table], row)
	}
	slices.SortStableFunc(d.records[first:], func(a, b *kgo.Record) int { return cmp.Compare(arrivals[a], arrivals[b]) })
	return d
}

// add writes a row as plain JSON, or with strings as a CSV file's would be. It leaves the row's time as SQLite has it.
func (d *dataset) add(t *testing.T, g *generator, topic string, columns []column, row []any) *kgo.Record {
	members, asCSV := map[string]any{}, g.chance(30)
	for i, c := range columns {
		v := row[i]
		if at, isTime := v.(time.Time); isTime {
			v, row[i] = pick[any](g, at.UnixMilli(), at.Format(time.DateTime), at.Format(time.RFC3339)), at.UnixMilli()
		}
		switch {
		case asCSV && v != nil:
			members[c.name] = fmt.Sprint(v)
		case asCSV && c.kind != str:
			members[c.name] = ""
		case v != nil || g.chance(50):
			members[c.name] = v
		}
	}
	document, err := json.Marshal(members)
	check(t, err)
	d.records = append(d.records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, row[0]), Value: document})
	return d.records[len(d.records)-1]
}
