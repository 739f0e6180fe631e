package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/stream"
)

const clean = `pickup,fare,pickup_borough
2019-03-02 00:00:00,0.1,Bronx
2019-03-01 23:59:59,7.5,Bronx
2019-03-02 10:00:00,0.2,Bronx
`

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trips.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `{"day":"2019-03-01","borough":"Bronx","fares":7.5}
{"day":"2019-03-02","borough":"Bronx","fares":0.3}
`
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\n\n,,\n \n")} {
		var got strings.Builder
		if err := run(t.Context(), save(t, text), "", &got); err != nil || got.String() != want {
			t.Errorf("%q gives %s%v", text, &got, err)
		}
	}
}

func TestABadFileIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "has no header",
		strings.ReplaceAll(clean, ",", ";"):       `has no column "pickup"`,
		strings.Replace(clean, "7.5", "7,5", 1):   "line 3: it has 4 cells",
		strings.Replace(clean, "7.5", "NaN", 1):   `line 3: the fare "NaN"`,
		strings.Replace(clean, "2019-", "19/", 1): `line 2: the pickup "19/03-02`,
	} {
		var got strings.Builder
		if err := run(t.Context(), save(t, text), "", &got); err == nil || !strings.Contains(err.Error(), want) || got.Len() > 0 {
			t.Errorf("%q gives %s%v, want %s", text, &got, err, want)
		}
	}
}

func TestReadingResumesAfterAPosition(t *testing.T) {
	file := csvFile[string]{save(t, clean), []string{"fare"}, func(cells []string) (string, error) { return cells[0], nil }}
	var position []byte
	for _, want := range [][]string{{"0.1", "7.5", "0.2"}, {"7.5", "0.2"}, {"0.2"}, nil} {
		var got []string
		err := file.Read(t.Context(), position, func(record stream.Record[string], after []byte) error {
			if got = append(got, record.Value); len(got) == 1 {
				position = after
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
