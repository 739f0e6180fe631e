package value_test

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
)

func typeOf(t testing.TB, text string) value.Type {
	t.Helper()
	statement, err := syntax.Parse(syntax.Source{Text: "CREATE TABLE t (a " + text + ")"})
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := value.TypeOf(statement.(*syntax.CreateTable).Elements[0].Column.Type)
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func TestJSONIsReadAsTheDeclaredType(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"INT", `-7`, `-7`}, {"INT", `" 7.0 "`, `7`}, {"INT", `7e2`, `700`}, {"INT", `""`, `null`}, {"INT", `7.5`, `a: "7.5" is not a valid INT`},
		{"INT", `2147483648`, `a: "2147483648" is not a valid INT`}, {"INT", `{}`, `a: "{}" is not a valid INT`},
		{"BIGINT", `-9223372036854775808`, `-9223372036854775808`}, {"BIGINT", `"9007199254740993.0"`, `9007199254740993`},
		{"BIGINT", `9223372036854775808`, `a: "9223372036854775808" is not a valid BIGINT`},
		{"DOUBLE", `7`, `7.0`}, {"DOUBLE", `"-Infinity"`, `"-Infinity"`}, {"DOUBLE", `-0.0`, `0.0`}, {"DOUBLE", `1e999`, `a: "1e999" is not a valid DOUBLE`},
		{"DECIMAL(4, 2)", `-0.005`, `-0.01`}, {"DECIMAL(4, 2)", `"1e1"`, `10.00`}, {"DECIMAL(4, 2)", `99.995`, `a: "99.995" is not a valid DECIMAL(4, 2)`},
		{"BOOLEAN", `true`, `true`}, {"BOOLEAN", `"No"`, `false`},
		{"STRING", `""`, `""`}, {"STRING", `"\u00e9\ud83d\ude00\n"`, `"é😀\n"`}, {"STRING", `{"b": [1]}`, `"{\"b\": [1]}"`},
		{"BYTES", `"AP8="`, `"AP8="`}, {"BYTES", `12`, `a: "12" is not a string in base64`},
		{"DATE", `"2024-02-29"`, `"2024-02-29"`}, {"DATE", `"2023-02-29"`, `a: "2023-02-29" is not a valid DATE`},
		{"TIMESTAMP", `"2019-03-23 20:21:09"`, `"2019-03-23 20:21:09"`}, {"TIMESTAMP", `"2019-03-23T20:21:09.123456-01:30"`, `"2019-03-23 21:51:09.123"`},
		{"TIMESTAMP", `-1`, `"1969-12-31 23:59:59.999"`}, {"TIMESTAMP", `"1500"`, `"1970-01-01 00:00:01.500"`},
		{"TIMESTAMP", `1553372469000000`, `a: the time is not in the years 1 to 9999`},
		{"ROW<x INT, y ARRAY<INT>>", `{"z": 0, "y": [1, null], "x": "2"}`, `{"x":2,"y":[1,null]}`},
		{"ROW<x INT>", `{"x": "one"}`, `a: x: "one" is not a valid INT`}, {"MAP<STRING, INT>", `"{\"k\": 1}"`, `{"k":1}`},
		{"INT", `1,`, `the JSON has an unexpected "}" at byte 13`},
		{"STRING", strings.Repeat("[", 100), `the JSON is nested more than 100 deep`},
	} {
		fields, row := []value.Field{{Name: "a", Type: typeOf(t, c[0])}}, make(value.Row, 1)
		err := value.NewJSONReader(fields, nil).Read(row, []byte("\ufeff { \"a\":\r\n"+c[1]+" }"))
		got := string(row[0].AppendJSON(nil, &fields[0].Type, value.SQLTime))
		if err != nil {
			got = err.Error()
		}
		if got != c[2] {
			t.Errorf("%s as %s is %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestUnusedFieldsAreNotConverted(t *testing.T) {
	t.Parallel()
	fields, use, row := typeOf(t, "ROW<a INT, r ROW<x INT, y INT>>").Fields, &value.Use{}, make(value.Row, 2)
	use.Mark([]int{1, 1})
	if err := value.NewJSONReader(fields, use).Read(row, []byte(`{"a": "bad", "r": {"x": "bad", "y": 5}}`)); err != nil {
		t.Fatal(err)
	}
	if got := string(value.NewJSONWriter(fields, value.SQLTime).Append(nil, row)); got != `{"a":null,"r":{"x":null,"y":5}}` {
		t.Errorf("got %s", got)
	}
}

func TestCheckedArithmeticAgreesWithBigIntegers(t *testing.T) {
	t.Parallel()
	edges := []int64{0, 1, -1, 2, -2, math.MaxInt64, math.MinInt64, math.MaxInt64 / 2, math.MinInt64 / 2, 3037000500, -3037000499}
	for name, op := range map[string]struct {
		checked func(a, b int64) (int64, bool)
		exact   func(z, a, b *big.Int) *big.Int
	}{"+": {value.Add, (*big.Int).Add}, "-": {value.Subtract, (*big.Int).Sub}, "*": {value.Multiply, (*big.Int).Mul}} {
		for _, a := range edges {
			for _, b := range edges {
				got, fits := op.checked(a, b)
				if want := op.exact(new(big.Int), big.NewInt(a), big.NewInt(b)); fits != want.IsInt64() || fits && got != want.Int64() {
					t.Errorf("%d %s %d = %d, %v; want %v", a, name, b, got, fits, want)
				}
			}
		}
	}
}

func TestTimesAgreeWithTheStandardLibrary(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at := time.UnixMilli(random.Int64N(3e14) - 6e13).In(time.FixedZone("", (random.IntN(1600)-800)*60))
		got := value.Parse(at.Format(time.RFC3339Nano), &value.TimestampType)
		if got.Absent() || got.Int() != at.UnixMilli() || value.Parse(got.Text(value.TimestampType), &value.TimestampType) != got {
			t.Fatalf("%v is read as %s", at, got.Text(value.TimestampType))
		}
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"s": "a\u00e9\"", "n": -12, "d": 1.5e3, "m": "0.125", "t": "2020-01-02 03:04:05.6", "r": {"a": [true, null]}, "k": {"x": 1}, "other": [{}, "\\"]}`)
	fields := typeOf(f, "ROW<s STRING, n BIGINT, d DOUBLE, m DECIMAL(18, 2), t TIMESTAMP, r ROW<a ARRAY<BOOLEAN>>, k MAP<STRING, INT>>").Fields
	nothing, reader, writer := value.NewJSONReader(nil, nil), value.NewJSONReader(fields, nil), value.NewJSONWriter(fields, value.ISOTime)
	f.Fuzz(func(t *testing.T, document string) {
		bare := strings.TrimPrefix(document, "\ufeff")
		valid := json.Valid([]byte(bare)) && strings.HasPrefix(strings.TrimSpace(bare), "{")
		if err := nothing.Read(nil, []byte(document)); (err == nil) != valid && (err == nil || !strings.Contains(err.Error(), "deep")) {
			t.Fatalf("encoding/json says %v, and the reader %v", valid, err)
		}
		row, again := make(value.Row, len(fields)), make(value.Row, len(fields))
		if reader.Read(row, []byte(document)) != nil || !utf8.ValidString(document) {
			return
		}
		var members map[string]any
		if json.Unmarshal([]byte(bare), &members) == nil {
			if text, ok := members["s"].(string); ok && text != row[0].Str() {
				t.Fatalf("s is %q, want %q", row[0].Str(), text)
			}
		}
		if written := writer.Append(nil, row); reader.Read(again, written) != nil || !slices.Equal(row, again) {
			t.Fatalf("the row does not survive being written as %s", written)
		}
		if stored, err := value.ParseRow(row.Stored()); err != nil || !slices.Equal(row, stored) {
			t.Fatalf("the row does not survive being stored: %v", err)
		}
	})
}

func FuzzStoredRow(f *testing.F) {
	f.Add(value.Row{{}, value.OfInt(-300), value.OfDouble(1.5), value.OfDecimal(7, 2), value.OfString("é")}.Stored())
	f.Fuzz(func(t *testing.T, data string) {
		if row, err := value.ParseRow(data); err == nil {
			if again, err := value.ParseRow(row.Stored()); err != nil || !slices.Equal(row, again) {
				t.Fatalf("%v comes back as %v, %v", row, again, err)
			}
		}
	})
}
