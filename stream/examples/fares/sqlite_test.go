//go:build clients

package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/tests/harness"
)

var realFile = flag.String("file", "", "a CSV `file` of trips to use in place of generated ones")

const sqliteScript = `
import csv, json, sqlite3, sys
db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE trips (pickup TEXT, fare REAL, borough TEXT)")
with open(sys.argv[1], newline="", encoding="utf-8-sig") as file:
    db.executemany("INSERT INTO trips VALUES (:pickup, :fare, :pickup_borough)", csv.DictReader(file))
for day, borough, fares in db.execute("SELECT date(pickup), borough, round(sum(fare), 2) FROM trips GROUP BY 1, 2"):
    print(json.dumps({"day": day, "borough": borough, "fares": fares}))
`

func TestDailyFaresEqualSQLites(t *testing.T) {
	path := *realFile
	if path == "" {
		path = save(t, generateTrips())
	}
	sqlite := exec.CommandContext(t.Context(), "python3", "-c", sqliteScript, path)
	sqlite.Stderr = os.Stderr
	want, err := sqlite.Output()
	if err != nil {
		t.Fatal(err)
	}

	var printed bytes.Buffer
	if err := run(t.Context(), path, "", &printed); err != nil {
		t.Fatal(err)
	}
	compare(t, printed.Bytes(), want)

	broker := embedded.StartForTest(t, embedded.WithSetting("group.initial.rebalance.delay.ms", "0"))
	if err := run(t.Context(), path, broker.Addr(), nil); err != nil {
		t.Fatal(err)
	}
	var written []byte
	err = harness.ReadTopic(t.Context(), []string{broker.Addr()}, "daily-fares", kgo.ReadCommitted(), func(record *kgo.Record) {
		written = append(append(written, record.Value...), '\n')
	})
	if err != nil {
		t.Fatal(err)
	}
	compare(t, written, want)
}

func generateTrips() string {
	const trips, month = 5000, 31 * 24 * time.Hour
	random, boroughs := rand.New(rand.NewPCG(1, 1)), []string{"Bronx", "Queens", `"Staten Island, NY"`, ""}
	var text strings.Builder
	text.WriteString("fare,pickup_borough,pickup\n")
	for range trips {
		pickup := time.Date(2019, 3, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(random.Int64N(int64(month))))
		fmt.Fprintf(&text, "%.2f,%s,%s\n", random.Float64()*100-5, boroughs[random.IntN(len(boroughs))], pickup.Format(time.DateTime))
	}
	return text.String()
}

func compare(t *testing.T, got, want []byte) {
	t.Helper()
	excess := map[dailyFares]int{}
	for sign, lines := range map[int][]byte{1: got, -1: want} {
		for line := range bytes.Lines(lines) {
			var row dailyFares
			if err := json.Unmarshal(line, &row); err != nil {
				t.Fatal(err)
			}
			excess[row] += sign
		}
	}
	for row, count := range excess {
		if count != 0 {
			t.Errorf("%+v: %+d against SQLite", row, count)
		}
	}
	t.Logf("%d totals", len(excess))
}
