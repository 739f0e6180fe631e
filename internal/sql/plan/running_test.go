package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

func bid(item string, price, second int) string {
	return fmt.Sprintf(`{"item": %q, "price": %d, "ts": %d}`, item, price, second*1000)
}

const perMinute = "SELECT MINUTE(window_start), SUM(price) FROM " + minutes + " GROUP BY window_start, window_end"

func (r *running) expectLate(want int64) {
	r.t.Helper()
	if late, _ := r.Dropped(); late != want {
		r.t.Fatalf("%d rows are late, want %d", late, want)
	}
}

func TestAppendEmitsEachWindowAsItCloses(t *testing.T) {
	t.Parallel()
	r := start(t, perMinute, plan.Options{})
	r.send("bids", bid("a", 1, 10), bid("a", 2, 64), bid("a", 4, 59))
	r.tick()
	r.expect()
	r.Restart()
	r.send("bids", bid("a", 8, 65))
	r.expect("0, 5")
	r.send("bids", bid("a", 16, 30))
	r.End()
	r.expect("1, 10")
	r.expectLate(1)
}

func TestUpdateShowsOpenWindowsAndCompleteNeverClosesThem(t *testing.T) {
	t.Parallel()
	for mode, afterLateRow := range map[plan.Mode][]string{plan.Update: nil, plan.Complete: {"- 0, 1", "0, 5"}} {
		r := start(t, perMinute, plan.Options{Mode: mode})
		r.send("bids", bid("a", 1, 10))
		r.tick()
		r.expect("0, 1")
		r.send("bids", bid("a", 2, 90))
		r.tick()
		r.expect("1, 2")
		r.send("bids", bid("a", 4, 20))
		r.tick()
		r.expect(afterLateRow...)
		r.expectLate(int64(1 - len(afterLateRow)/2))
	}
}

func TestWindowsOfSubqueriesCloseThroughGroupsAndJoins(t *testing.T) {
	t.Parallel()
	r := start(t, `
		WITH counts AS (SELECT window_start, window_end, item, COUNT(*) AS n FROM `+minutes+` GROUP BY 1, 2, 3)
		SELECT item, n FROM counts c JOIN (SELECT window_end, MAX(n) AS most FROM counts GROUP BY window_end) m
		ON c.window_end = m.window_end AND n >= most`, plan.Options{Mode: plan.Append})
	r.send("bids", bid("a", 1, 1), bid("b", 1, 2), bid("b", 1, 3), bid("a", 1, 66))
	r.expect("b, 2")
	r.End()
	r.expect("a, 1")
	r.expectLate(0)
}

func TestAnIntervalJoinEmitsUnmatchedRowsOnceTheirTimeIsUp(t *testing.T) {
	t.Parallel()
	r := start(t, `SELECT a.price, b.price FROM bids a LEFT JOIN bids b
		ON a.item = b.item AND b.ts > a.ts AND a.ts >= b.ts - INTERVAL '10' SECOND`, plan.Options{Mode: plan.Append})
	r.send("bids", bid("x", 1, 0), bid("x", 2, 10), bid("x", 3, 21))
	r.expect("1, 2")
	r.send("bids", bid("y", 4, 26))
	r.expect("2, NULL")
}

func TestChangedRowsGoToACompactedTopicByKey(t *testing.T) {
	t.Parallel()
	r := start(t, "INSERT INTO totals SELECT item, SUM(price) FROM bids GROUP BY item HAVING SUM(price) < 10", plan.Options{})
	if p := r.plan; p.Mode != plan.Update || !p.Compacted || !slices.Equal(p.Key, []int{0}) || !slices.Equal(p.Reads, []string{"bids"}) {
		t.Fatalf("the plan is %+v", p)
	}
	for _, step := range [][2]string{{bid("a", 1, 0), `{"item":"a"} {"item":"a","total":1}`}, {bid("a", 2, 0), `{"item":"a"} {"item":"a","total":3}`}, {bid("a", 9, 0), `{"item":"a"}`}} {
		r.send("bids", step[0])
		r.tick()
		r.expect(step[1])
	}
}

func TestARowThatMovesBetweenTasksKeepsItsKey(t *testing.T) {
	t.Parallel()
	r := start(t, "INSERT INTO totals SELECT i.item, l.total FROM items i JOIN log l ON i.owner = l.item", plan.Options{Parallelism: 4})
	for i := range 8 {
		r.send("log", fmt.Sprintf(`{"item": "owner%d", "total": %d}`, i, i))
		r.send("items", fmt.Sprintf(`{"item": "a", "owner": "owner%d"}`, i))
		r.tick()
		r.expect(fmt.Sprintf(`{"item":"a"} {"item":"a","total":%d}`, i))
	}
}

func TestAKeyComesFromTheValueOrElseFromTheRecordsKey(t *testing.T) {
	t.Parallel()
	r := start(t, "SELECT * FROM items", plan.Options{})
	r.send("items", `{"item": "a", "owner": "ana"}`, `{"owner": "nobody"}`)
	stream.SendRecord(r.Driver, "items", stream.String(), stream.Record[string]{Key: []byte("a"), Value: `{"owner": "bo"}`})
	r.SendTombstone("items", []byte(`{"item": "a"}`))
	r.expect("a, ana", "- a, ana", "a, bo", "- a, bo")
	r.expectBad("neither its value nor its key has the PRIMARY KEY")
}

func TestAnAggregateOfNothingHasItsRow(t *testing.T) {
	t.Parallel()
	r := start(t, "SELECT COUNT(*), MAX(owner) FROM items", plan.Options{})
	r.tick()
	r.expect("0, NULL")
	r.send("items", `{"item": "a", "owner": "ana"}`)
	r.tick()
	r.SendTombstone("items", []byte("a"))
	r.tick()
	r.expect("- 0, NULL", "1, ana", "- 1, ana", "0, NULL")
}

func TestOnlyTheColumnsThatAreUsedCanMakeARowBad(t *testing.T) {
	t.Parallel()
	documents := []string{`{"item": "a", "price": "2", "ts": "soon"}`, `{"price": 0}`, `{"price": "two"}`, `{"price": 1`, "\x00\x00\x00\x00\x01\x02"}
	r := start(t, "SELECT 10 / price FROM (SELECT *, 1 / 0 AS never FROM bids)", plan.Options{})
	r.send("bids", documents...)
	r.expect("5")
	r.expectBad("offset 1: division by zero", `offset 2: price: "two" is not a valid INT`, "ends too soon", "written with a schema")

	r = start(t, perMinute, plan.Options{})
	r.send("bids", documents[:2]...)
	r.expectBad(`ts: "soon" is not a valid TIMESTAMP`, "it has no event time")
}

func TestMetadataIsReadAndWritten(t *testing.T) {
	t.Parallel()
	const columns = "(k INT METADATA FROM 'key', line STRING NOT NULL, headers MAP<STRING, STRING> METADATA, at TIMESTAMP METADATA FROM 'timestamp')"
	r := start(t, "CREATE TABLE a "+columns+" WITH ('format' = 'raw'); CREATE TABLE b "+columns+`;
		INSERT INTO b SELECT k + 1, NULLIF(line, '-'), MAP['h', headers['h'] || '!'], at + INTERVAL '1' SECOND FROM a`, plan.Options{})
	stream.SendRecord(r.Driver, "a", stream.String(), stream.Record[string]{
		Key: []byte("41"), Value: "hello", Time: time.UnixMilli(5000), Headers: []stream.Header{{Key: "h", Value: []byte("v")}},
	})
	r.send("a", "-")
	got := stream.Output(r.Driver, "b", stream.String())
	if len(got) != 1 || fmt.Sprintf("%s %s %s %d", got[0].Key, got[0].Value, got[0].Headers, got[0].Time.UnixMilli()) != `42 {"line":"hello"} [{h v!}] 6000` {
		t.Errorf("got %+v", got)
	}
	r.expectBad("line is NULL, and is declared NOT NULL")
}

func TestResultsForOldDataAreDatedWhenTheyAreWritten(t *testing.T) {
	t.Parallel()
	r := start(t, "INSERT INTO log SELECT item, COUNT(*) FROM "+minutes+" GROUP BY item, window_end", plan.Options{})
	r.send("bids", bid("a", 1, 0), bid("a", 1, 100))
	if got := stream.Output(r.Driver, "log", stream.String()); len(got) != 1 || !got[0].Time.Equal(r.now) || got[0].Key != nil {
		t.Errorf("got %+v", got)
	}
}

func TestEachKindOfTimeClosesWindows(t *testing.T) {
	t.Parallel()
	const query = "; SELECT COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY window_end"
	const followsClock = ", WATERMARK FOR ts AS ts) WITH ('scan.watermark.follow-clock' = 'true', 'scan.watermark.idle-timeout' = '1 s')"
	for _, column := range []string{"AS PROCTIME())", "AS TO_TIMESTAMP_LTZ(n, 0)" + followsClock, "TIMESTAMP METADATA FROM 'timestamp'" + followsClock} {
		r := start(t, "CREATE TABLE t (n BIGINT, ts "+column+query, plan.Options{})
		document := fmt.Sprintf(`{"n": %d}`, r.now.Unix())
		r.send("t", document, document)
		r.expect()
		r.tick()
		r.expect("2")
	}
}

func TestAResultIsOrderedAndLimited(t *testing.T) {
	t.Parallel()
	r := start(t, "SELECT item FROM bids ORDER BY price DESC NULLS FIRST, item LIMIT 3 OFFSET 1", plan.Options{Bounded: true})
	result := r.plan.NewResult()
	for i := range int64(10_000) {
		row := value.Row{value.OfString(fmt.Sprint(i)), value.OfInt(i * 7919 % 10_000)}
		if i < 2 {
			row[1] = value.Value{}
		}
		if err := result.Apply(row, false); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, row := range result.Rows() {
		got = append(got, r.text(row))
	}
	if want := []string{"1", "2321", "4642"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A job finds its state by these names, so they must not change from one release to the next.
func TestStepsKeepTheirNames(t *testing.T) {
	t.Parallel()
	pipeline, _, err := compile(t, `INSERT INTO totals SELECT owner, COUNT(*)
		FROM SESSION(TABLE bids, DESCRIPTOR(ts), INTERVAL '1' DAY) b JOIN items USING (item) GROUP BY owner, price`, plan.Options{Catalog: standard(t)})
	if err != nil {
		t.Fatal(err)
	}
	chart, err := pipeline.Mermaid()
	for _, step := range []string{"window sessions-1", "table table-1", "repartition join-1-left", "repartition join-1-right", "join join-1", "window group-1", "window upsert-1"} {
		if !strings.Contains(chart, `"`+step+`"`) {
			t.Errorf("no %s in %s, %v", step, chart, err)
		}
	}
}
