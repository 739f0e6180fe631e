package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

const minutes = "TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '1' MINUTE))"

var refusals = map[string]string{
	"SELECT * FROM bid":                                                        `line 1, column 15: there is no table "bid"`,
	"SELECT Price FROM bids":                                                   `column 8: there is no column "Price": did you mean price?`,
	"SELECT b.cost FROM bids b":                                                `there is no column "b.cost"`,
	"SELECT r.c FROM nested":                                                   `column 10: r has no field "c"`,
	"SELECT item FROM bids, items":                                             `more than one column is named "item"`,
	"SELECT 1 FROM bids, bids":                                                 `FROM has "bids" twice`,
	"SELECT 1 FROM log, also_log":                                              "are both the topic log",
	"SELECT 1 FROM bids JOIN items":                                            "a JOIN needs ON or USING",
	"SELECT item,\n  price + 1 FROM bids GROUP BY item":                        `line 2, column 3: "price" must be in GROUP BY`,
	"SELECT 1 FROM bids WHERE SUM(price) > 1":                                  "column 26: the aggregate SUM cannot be used in WHERE",
	"SELECT MAX(SUM(price)) FROM bids":                                         "cannot be used in another aggregate",
	"SELECT SUM(price) FROM bids GROUP BY 1":                                   "an aggregate cannot be used in GROUP BY",
	"SELECT SUM(item) FROM bids":                                               "SUM takes a number, not STRING",
	"SELECT 1 FROM bids WHERE price":                                           "WHERE needs a condition: expected BOOLEAN, but found INT",
	"SELECT item = 1 FROM bids":                                                "column 13: in =, STRING and BIGINT do not go together",
	"SELECT UPPER(price) FROM bids":                                            "argument 1 of UPPER: expected STRING, but found INT",
	"SELECT LOWER()":                                                           "LOWER takes 1 argument, not 0",
	"SELECT COALESE(1)":                                                        "the function COALESE is not supported: did you mean COALESCE?",
	"SELECT ts - ts FROM bids":                                                 "use TIMESTAMPDIFF",
	"SELECT ts > '2024-13-01' FROM bids":                                       `"2024-13-01" is not a valid TIMESTAMP`,
	"SELECT 9223372036854775808":                                               "does not fit in BIGINT",
	"SELECT CAST(ts AS TIME) FROM bids":                                        "the type TIME is not supported",
	"SELECT DISTINCT m FROM nested":                                            "cannot be grouped by a MAP",
	"SELECT DISTINCT item FROM bids ORDER BY price":                            "with DISTINCT, ORDER BY can use only what is selected",
	"SELECT item FROM bids ORDER BY 2":                                         "2 is not the number of a selected column",
	"SELECT * FROM (SELECT * FROM bids LIMIT 1)":                               "supported only at the end of a SELECT",
	"SELECT 1 UNION ALL SELECT 1, 2":                                           "UNION has 1 columns before it and 2 after it",
	"SELECT 1 FROM bids GROUP BY TUMBLE(ts, 1)":                                "TUMBLE is not supported here: write FROM TABLE(",
	"SELECT 1 FROM bids GROUP BY ROLLUP(item)":                                 "ROLLUP is not supported",
	"SELECT NOW(), COUNT(*) FROM bids":                                         "the current time is not supported",
	"SELECT APPROX_COUNT_DISTINCT(owner) FROM items":                           "not supported over rows that can change",
	"SELECT * FROM CUMULATE(TABLE bids, DESCRIPTOR(ts))":                       "the table function CUMULATE is not supported",
	"SELECT * FROM HOP(TABLE bids, DESCRIPTOR(ts), 1)":                         "write HOP(TABLE t, DESCRIPTOR(time), slide, size [, offset])",
	"INSERT INTO log SELECT item FROM bids":                                    "the query has 1 columns, but 2 are to be written",
	"INSERT INTO log SELECT item, price / 2.0 FROM bids":                       `goes to "total": expected BIGINT, but found DOUBLE: use CAST`,
	"INSERT INTO log SELECT * FROM log":                                        "it would read its own rows",
	"INSERT INTO totals (total) VALUES (1)":                                    `"item" is NOT NULL or in the PRIMARY KEY`,
	"INSERT INTO log SELECT item, COUNT(*) FROM bids GROUP BY item":            `the table "log" needs a PRIMARY KEY`,
	"SELECT * FROM TUMBLE(TABLE nested, DESCRIPTOR(ts), INTERVAL '1' DAY)":     `closes by a watermark, and "ts" has none`,
	"SELECT * FROM TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '1' MONTH)":     "months and years are not supported",
	"SELECT * FROM bids JOIN log FOR SYSTEM_TIME AS OF ts ON TRUE":             "needs a table with a PRIMARY KEY",
	"SELECT * FROM bids b JOIN items FOR SYSTEM_TIME AS OF ts ON b.item=owner": "ON must set item equal to",
	"SELECT * FROM bids JOIN items FOR SYSTEM_TIME AS OF ts USING (item)":      `the table "items" needs a WATERMARK`,

	"CREATE TABLE t (a INT, a INT);":                                         `column 24: the table has two columns named "a"`,
	"CREATE TABLE t (a INT) WITH ('topik' = 'x');":                           `the option "topik" is not supported: did you mean topic?`,
	"CREATE TABLE t (a INT) WITH ('format' = 'csv');":                        `column 41: the option 'format': "csv" is not supported`,
	"CREATE TABLE `a b` (a INT);":                                            `"a b" cannot be a topic`,
	"CREATE TABLE t;":                                                        "cannot take them from the registry: no schema registry is set",
	"CREATE TABLE t WITH ('format' = 'json');":                               "must list the columns of its value",
	"CREATE TABLE t (a INT, o BIGINT METADATA FROM 'offset');":               `the metadata "offset" is not supported`,
	"CREATE TABLE t (a INT, PRIMARY KEY (b) NOT ENFORCED);":                  `has no column "b"`,
	"CREATE TABLE t (a INT, WATERMARK FOR a AS a);":                          "a WATERMARK needs a TIMESTAMP",
	"CREATE TABLE t (a TIMESTAMP, WATERMARK FOR a AS a + INTERVAL '1' DAY);": "its column less a delay",
}

func TestWhatIsWrongOrUnsupportedIsRefusedByName(t *testing.T) {
	t.Parallel()
	options := plan.Options{Catalog: standard(t)}
	for script, want := range refusals {
		_, _, err := compile(t, script, options)
		if _, placed := errors.AsType[*syntax.Error](err); !placed || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v\nwant  %s", script, err, want)
		}
	}
	options.Mode = plan.Append
	for script, want := range map[string]string{"SELECT * FROM items": "append needs rows that never change", "SELECT * FROM bids ORDER BY 1": "use the output mode complete"} {
		if _, _, err := compile(t, script, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", script, err, want)
		}
	}
}

func TestAShortQueryCannotAskForAHugePlan(t *testing.T) {
	t.Parallel()
	doubling, rows := "WITH w0 AS (SELECT 1 AS a)", "SELECT price AS a FROM bids"
	for i := range 40 {
		doubling += fmt.Sprintf(", w%d AS (SELECT * FROM w%d UNION ALL SELECT * FROM w%[2]d)", i+1, i)
		rows = "SELECT ROW(a, a) AS a FROM (" + rows + ")"
	}
	for script, want := range map[string]string{doubling + " SELECT * FROM w40": "more than 100 tables", rows: "more than 1000 parts"} {
		if _, _, err := compile(t, script, plan.Options{Catalog: standard(t)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %s", script, err, want)
		}
	}
}

// Whatever compiles must be a pipeline that package stream accepts, and that takes records without failing.
func FuzzCompile(f *testing.F) {
	for script := range refusals {
		f.Add(script, false)
	}
	f.Add("SELECT window_end, item, AVG(price), COUNT(DISTINCT ts) FROM "+minutes+" WHERE price IN (1, 2) GROUP BY 1, item HAVING MIN(item) LIKE 'a%' ORDER BY 3", true)
	f.Add("INSERT INTO totals SELECT owner, SUM(b.price) FROM bids b FULL JOIN items USING (item) GROUP BY owner", false)
	f.Add("SELECT r.*, m['a'], r.b[1] || 'x', CASE WHEN r.a > 0 THEN ROUND(r.a * 1.5, 1) END FROM nested n, bids b WHERE n.ts BETWEEN b.ts AND b.ts + INTERVAL '1' DAY", true)
	f.Add("CREATE TABLE t (a INT NOT NULL, k STRING METADATA FROM 'key', c AS TO_TIMESTAMP_LTZ(a, 0), WATERMARK FOR c AS c); SELECT * FROM SESSION(TABLE t, DESCRIPTOR(c), INTERVAL '1' HOUR)", false)
	known := standard(f)
	f.Fuzz(func(t *testing.T, script string, bounded bool) {
		pipeline, compiled, err := compile(t, script, plan.Options{Catalog: known, Bounded: bounded})
		if err != nil {
			return
		}
		if compiled.Explain() == "" {
			t.Error("there is no plan to show")
		}
		r := drive(t, pipeline, compiled)
		for _, topic := range compiled.Reads {
			r.send(topic, `{"a": 1, "item": "a", "price": 2, "ts": 1000, "owner": "o", "total": 3, "r": {"a": 1, "b": ["x"]}, "m": {"a": 1}}`, `{"item": "a"}`, `{}`)
		}
		r.End()
		r.output()
	})
}
