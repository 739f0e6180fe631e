//go:build clients

package clients

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestCSVSurvivesARestartAndComesOutThroughKcat(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t)

	columns, rows := tripRows(6500)
	var content bytes.Buffer
	check(t, csv.NewWriter(&content).WriteAll(append([][]string{columns}, rows...)))
	file := filepath.Join(t.TempDir(), "trips.csv")
	check(t, os.WriteFile(file, content.Bytes(), 0o600))

	binary, err := harness.Binary()
	check(t, err)
	output(t, harness.Command(t.Context(), binary, "produce", "trips", "-b", broker.Addr,
		"--file", file, "--input", "csv", "--key-field", "id", "--time-field", "pickup"), "")
	check(t, broker.Restart())

	records := readWithKcat(t, broker.Addr, "trips")
	check(t, differs("records", len(records), len(rows)))
	for i, r := range records {
		pickup, err := time.Parse(time.RFC3339, rows[i][1])
		check(t, err)
		check(t, differs("timestamp", r.Timestamp, pickup.UnixMilli()))
		check(t, differs("key", string(bytesOf(r.Key)), rows[i][0]))
		check(t, differs("cells", fmt.Sprintf("%q", cellsOf(t, *r.Value, columns)), fmt.Sprintf("%q", rows[i])))
	}
}

// tripRows makes cells that a careless conversion would alter.
func tripRows(count int) (columns []string, rows [][]string) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"", "Harbour", `The "Old" Town`, "North, by the river", "Two\nlines", "Écluse 船", `back\slash`, " padded "}
	fares := []string{"", "7.0", "12.50", "-0", "1e3", "90071992547409931"}
	start := time.Now().Add(-24 * time.Hour).UTC()
	for i := range count {
		rows = append(rows, []string{
			fmt.Sprintf("%05d", i),
			start.Add(time.Duration(random.IntN(80_000)) * time.Second).Format(time.RFC3339),
			fares[random.IntN(len(fares))],
			zones[random.IntN(len(zones))],
		})
	}
	return []string{"id", "pickup", "fare", "zone"}, rows
}

// cellsOf turns a JSON object back into a row. Only null stands for an empty cell.
func cellsOf(t *testing.T, object string, columns []string) []string {
	t.Helper()
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(object))
	decoder.UseNumber()
	check(t, decoder.Decode(&fields))
	check(t, differs("fields in "+object, len(fields), len(columns)))
	cells := make([]string, len(columns))
	for i, column := range columns {
		field, present := fields[column]
		if !present || field == "" {
			t.Fatalf("%s is neither a value nor null in %s", column, object)
		}
		if field != nil {
			cells[i] = fmt.Sprint(field)
		}
	}
	return cells
}
