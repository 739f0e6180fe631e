package sqljobs_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestDailyFaresFromAnUnorderedCSVFile(t *testing.T) {
	u := onSharedBroker(t)
	type total struct{ trips, fares int }
	random, totals, file := rand.New(rand.NewPCG(1, 2)), map[string]total{}, "pickup,fare,pickup_borough\n"
	for range 2000 {
		pickup, fare := epoch.Add(time.Duration(random.IntN(30*86400))*time.Second), 3+random.IntN(50)
		borough := []string{"Bronx", "Manhattan", "Queens"}[random.IntN(3)]
		file += fmt.Sprintf("%s,%d.0,%s\n", pickup.Format(time.DateTime), fare, borough)
		group := pickup.Format(time.DateOnly) + " 00:00:00 " + borough
		totals[group] = total{totals[group].trips + 1, totals[group].fares + fare}
	}
	want := []string{"window_start pickup_borough trips fares"}
	for _, group := range slices.Sorted(maps.Keys(totals)) {
		want = append(want, fmt.Sprintf("%s %d %d.0", group, totals[group].trips, totals[group].fares))
	}
	u.run("topic create trips -p 3")
	u.start(file, "produce", "trips", "--input", "csv").exits(0)

	query := u.start(`CREATE TABLE trips (pickup TIMESTAMP, fare DOUBLE, pickup_borough STRING,
		  WATERMARK FOR pickup AS pickup - INTERVAL '31' DAY) WITH ('topic' = 'trips', 'format' = 'json');
		SELECT window_start, pickup_borough, COUNT(*) AS trips, SUM(fare) AS fares
		FROM TABLE(TUMBLE(TABLE trips, DESCRIPTOR(pickup), INTERVAL '1' DAY))
		GROUP BY window_start, window_end, pickup_borough;`, "sql")
	var got []string
	for line := range strings.Lines(query.exits(0)) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	slices.Sort(got[1:])
	u.equal(strings.Join(got, "\n"), strings.Join(want, "\n"))
	u.equal(query.stderr.String(), "Created table trips.\n")
}

func TestTablesAreAlignedAndHarmless(t *testing.T) {
	u := onSharedBroker(t)
	u.produce("notes", `{"n":7,"note":"\u001b[2Jgone\nline"}`, `{"n":1000,"note":"東京"}`, "not JSON", `{"n":"seven"}`, `{}`)
	u.sql("CREATE TABLE notes (n INT, note STRING)")
	table := u.start("", "sql", "-e", "SELECT note, n FROM notes ORDER BY n DESC").exits(0, "Dropped 2 rows that could not be read", "offset 2")
	u.equal(table, `note                  n
東京               1000
\x1b[2Jgone\nline     7
NULL               NULL
`)
	u.equal(u.sql("SELECT n FROM notes LIMIT 1 OFFSET 1"), `{"n":1000}`+"\n")
	u.equal(u.start("", "sql", "-e", "SELECT n FROM notes WHERE n < 0").exits(0), "n\n")
}

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	u := onSharedBroker(t)
	const script = "-- a comment\n\nSELECT 'a\nb' AS x;\n\nSELECT 2 AS y\n"
	var utf16 []byte
	for _, r := range "\ufeff" + script {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, saved := range []string{"\ufeff" + strings.ReplaceAll(script, "\n", "\r\n"), string(utf16)} {
		path := filepath.Join(t.TempDir(), "script.sql")
		u.check(os.WriteFile(path, []byte(saved), 0o600))
		u.equal(u.start("", "sql", "--format", "json", "-f", path).exits(0), `{"x":"a\nb"}`+"\n"+`{"y":2}`+"\n")
	}
	u.start("SELECT 'caf\xe9'", "sql").exits(1, "line 1", "not UTF-8")
	u.start("CREATE TABLE halfway (a INT);\nSELECT FROM;", "sql").exits(1, "line 2, column 8")
	u.refused("DESCRIBE halfway", `no table "halfway"`)
	u.start("", "sql", "SELECT 1").exits(2, "-e")
	u.start("", "sql", "-e", "SELECT 1", "-f", "x").exits(2, "not both")
	u.start("", "sql", "-e", "SELECT 1", "--mode", "update").exits(2, "--follow")
}

func TestTheCatalogKeepsTables(t *testing.T) {
	u := onSharedBroker(t)
	u.sql("CREATE TABLE pets (name STRING, legs INT); CREATE TEMPORARY TABLE fleeting (a INT)")
	u.refused("CREATE TABLE pets (a INT)", `table "pets" already exists`)
	u.refused("SELECT * FROM pets", `topic "pets" does not exist`)
	u.refused("SELECT * FROM fleeting", `no table "fleeting"`)
	u.start("CREATE TABLE IF NOT EXISTS pets (a INT); INSERT INTO pets VALUES ('cat', 4), ('hen', 2)", "sql").exits(0, "Wrote 2 rows")
	u.contains(u.sql("SHOW TABLES; DESCRIBE pets; SELECT SUM(legs) AS legs FROM pets; DROP TABLE pets; DROP TABLE IF EXISTS pets"),
		`{"name":"pets","topic":"pets","creator":"User:ANONYMOUS"}`, `"legs","type":"INT"`, `{"legs":6}`)
	u.refused("DROP TABLE pets", `no table "pets"`)
}

func TestAnInsertKeepsTheTimestampsThatItWrites(t *testing.T) {
	u := onSharedBroker(t)
	hourAgo := time.Now().UTC().Add(-time.Hour).Format(time.DateTime)
	u.equal(u.sql("CREATE TABLE stamped (n INT, ts TIMESTAMP METADATA FROM 'timestamp'); INSERT INTO stamped VALUES (1, '"+hourAgo+"'); SELECT ts FROM stamped"),
		`{"ts":"`+hourAgo+`"}`+"\n")
}

func TestFollowingInEachMode(t *testing.T) {
	u := onSharedBroker(t)
	u.produce("followed", click("ana", 1), click("ana", 2))
	u.sql(clicks("followed"))
	const totals = "SELECT who, COUNT(*) AS n FROM followed GROUP BY who"
	windows := u.start("", "sql", "--follow", "--format", "json", "-e", perMinute("followed"))
	changes := u.start("", "sql", "--follow", "--mode", "update", "-e", totals)
	whole := u.start("", "sql", "--follow", "--format", "json", "-e", totals+" ORDER BY n DESC")
	u.awaits(changes.stdout.String, "+ ana  2\n")
	u.awaits(whole.stdout.String, `{"rows":[{"who":"ana","n":2}]}`)

	u.produce("followed", click("bo", 61))
	u.awaits(windows.stdout.String, minuteRow(0, "ana", 2))
	u.produce("followed", click("ana", 3))
	u.awaits(windows.stderr.String, "Dropped 1 row as late")
	u.awaits(changes.stdout.String, "- ana  2\n+ ana  3\n")
	u.awaits(whole.stdout.String, `{"rows":[{"who":"ana","n":3},{"who":"bo","n":1}]}`)
	for _, p := range []*process{windows, changes, whole} {
		p.interrupt()
	}
	u.equal(windows.stdout.String(), minuteRow(0, "ana", 2))
}
