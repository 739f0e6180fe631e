package input

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

func readAll(source io.Reader, options Options) ([]Record, error) {
	reader := NewReader(source, options)
	var records []Record
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return records, err
		}
		records = append(records, record)
	}
}

func values(records []Record) []string {
	var all []string
	for _, record := range records {
		all = append(all, string(record.Value))
	}
	return all
}

// expectValues reads text whole and a byte at a time.
func expectValues(t *testing.T, text string, options Options, want ...string) []Record {
	t.Helper()
	var records []Record
	for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var err error
		if records, err = readAll(source, options); err != nil || !slices.Equal(values(records), want) {
			t.Fatalf("%q gave %q, %v; want %q", text, values(records), err, want)
		}
	}
	return records
}

func toUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

var csvOptions = Options{Format: CSV}

func TestLinesKeepTheirBytes(t *testing.T) {
	records := expectValues(t, utf8Mark+"a\r\n\n b\r\xff\x00 \nlast", Options{Format: Lines}, "a", "", " b\r\xff\x00 ", "last")
	if records[1].Value == nil {
		t.Error("an empty line became a null, which deletes a key from a compacted topic")
	}
	expectValues(t, "", Options{Format: Lines})
}

func TestCSVAltersNoValue(t *testing.T) {
	expectValues(t, "z,a,long,none,quoted\n007,7.0,123456789012345678901234567890,,\"\"\n", csvOptions,
		`{"z":"007","a":"7.0","long":"123456789012345678901234567890","none":null,"quoted":null}`)
	expectValues(t, "a,b,c\n\"x\r\ny\nz\",5\" disk, <&>\\\x1b \n", csvOptions,
		`{"a":"x\r\ny\nz","b":"5\" disk","c":" <&>\\\u001b "}`)
	expectValues(t, "a,b\n7.0,1e3\n,-0\n", Options{Format: CSV, NumberFields: []string{"a"}}, `{"a":7.0,"b":"1e3"}`, `{"a":null,"b":"-0"}`)
	expectValues(t, "a\na\n", csvOptions, `{"a":"a"}`)
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "id,name\n1,Zoë 🙂\n2,\"a,b;c\"\n"
	for name, c := range map[string]struct {
		text    string
		options Options
	}{
		"clean":              {text: clean},
		"byte-order mark":    {text: utf8Mark + clean},
		"UTF-16LE":           {text: toUTF16("\ufeff"+clean, binary.LittleEndian)},
		"UTF-16BE":           {text: toUTF16("\ufeff"+clean, binary.BigEndian)},
		"CRLF":               {text: strings.ReplaceAll(clean, "\n", "\r\n")},
		"CR":                 {text: strings.ReplaceAll(clean, "\n", "\r")},
		"no final newline":   {text: strings.TrimSpace(clean)},
		"DOS end mark":       {text: clean + "\x1a"},
		"semicolons":         {text: "id;name\n1;Zoë 🙂\n2;\"a,b;c\"\n"},
		"tabs":               {text: "id\tname\n1\tZoë 🙂\n2\ta,b;c\n"},
		"sep line":           {text: "sep=:\nid:name\n1:Zoë 🙂\n2:a,b;c\n"},
		"blank rows":         {text: "\n,\nid,name\n \n1,Zoë 🙂\n,\n2,\"a,b;c\"\n\n"},
		"trailing delimiter": {text: "id,name,\n1,Zoë 🙂,\n2,\"a,b;c\",\n"},
		"padded quotes":      {text: " id , \"name\"\n\"1\" ,Zoë 🙂\n2, \"a,b;c\"\n"},
		"joined files":       {text: utf8Mark + "id,name\n1,Zoë 🙂\n" + utf8Mark + "id,name\n2,\"a,b;c\"\n"},
		"title":              {"Report \xff\n\n" + clean, Options{SkipLines: 1}},
		"no header":          {"1,Zoë 🙂\n2,\"a,b;c\"\n", Options{Columns: []string{"id", "name"}}},
		"replaced header":    {"x,x\n1,Zoë 🙂\n2,\"a,b;c\"\n", Options{SkipLines: 1, Columns: []string{"id", "name"}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Format = CSV
			expectValues(t, c.text, c.options, `{"id":"1","name":"Zoë 🙂"}`, `{"id":"2","name":"a,b;c"}`)
		})
	}
}

func TestKeysTimesAndLines(t *testing.T) {
	when := time.Date(2024, 3, 1, 10, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		text    string
		options Options
		lines   []int
	}{
		{"Key,at\n\"0\n7\",2024-03-01 10:00\n\n,1709287200\n", Options{Format: CSV, KeyField: "key", TimeField: "at"}, []int{2, 5}},
		{`{"u":{"id":"0\n7"},"at":"2024-03-01T11:00:00+01:00"}` + "\n\n" + `{"u.id":null,"at":1709287200000}`, Options{Format: JSONL, KeyField: "u.id", TimeField: "at"}, []int{1, 3}},
	} {
		records, err := readAll(strings.NewReader(c.text), c.options)
		if err != nil || len(records) != 2 || string(records[0].Key) != "0\n7" || records[1].Key != nil {
			t.Fatalf("%q gave %+v, %v", c.text, records, err)
		}
		for i, record := range records {
			if !record.Time.Equal(when) || record.Line != c.lines[i] {
				t.Errorf("%q: record %d is at %v on line %d", c.text, i, record.Time, record.Line)
			}
		}
	}
}

func TestJSONIsSentAsWritten(t *testing.T) {
	const line = `{"id": 12345678901234567890.0, "s":"\u00e9"}`
	records := expectValues(t, line+"\r\n", Options{Format: JSONL, KeyField: "id"}, line)
	if key := string(records[0].Key); key != "12345678901234567890.0" {
		t.Errorf("key = %s", key)
	}
}

func TestFaultsNameTheLineAndCause(t *testing.T) {
	jsonl := Options{Format: JSONL}
	for _, c := range []struct {
		text    string
		options Options
		line    int
		cause   string
	}{
		{"a,b\n1,2\n3\n", csvOptions, 3, "cell count is 1 but the header on line 1 has 2"},
		{"a,b\n1,2\n3,4,\n", csvOptions, 3, "in quotes"},
		{"a,b\n1,\"2\n3,4\n", csvOptions, 2, "never closed"},
		{"a,b\n1,\"2\"x\n", csvOptions, 2, "after its closing quote"},
		{"a,b,a\n", csvOptions, 1, `columns 1 and 3 are both named "a"`},
		{",b\n1,2\n", csvOptions, 2, "--columns"},
		{"Report\na;b\n1;2\n", csvOptions, 2, "--skip-lines"},
		{"Report,,\na,b,c\n", csvOptions, 2, "--skip-lines"},
		{"a;b,c\n", csvOptions, 1, "--delimiter"},
		{"a,b\n1,caf\xe9\n", csvOptions, 2, "0xe9 is not UTF-8"},
		{toUTF16("a,b\n", binary.LittleEndian), csvOptions, 1, "UTF-16 without"},
		{"\xff\xfea\x00\n\x00\x00\xd8b\x00", csvOptions, 2, "damaged"},
		{"\xff\xfea\x00b", Options{Format: Lines}, 1, "cut short"},
		{"\xff\xfe\x00\x00", csvOptions, 1, "UTF-32"},
		{"\x1f\x8b\x08", csvOptions, 1, "gunzip"},
		{strings.Repeat("a,", maxColumns) + "a", csvOptions, 1, "limit of 16384 cells"},
		{"a,b\n", Options{Format: CSV, KeyField: "c"}, 1, `--key-field "c" is not a column; the header on line 1 has "a", "b"`},
		{"a,b\n,1\n", Options{Format: CSV, TimeField: "a"}, 2, "is empty"},
		{"a,b\n01/02/2024,1\n", Options{Format: CSV, TimeField: "a"}, 2, "--time-format dmy"},
		{"a,b\n007,1\n", Options{Format: CSV, NumberFields: []string{"a"}}, 2, "not a JSON number"},
		{"{}\n{\n", jsonl, 2, "not JSON"},
		{"\"\xff\"\n", jsonl, 1, "not UTF-8"},
		{strings.Repeat("[", 100000), jsonl, 1, "not JSON"},
		{"[1]\n", Options{Format: JSONL, KeyField: "id"}, 1, `--key-field "id" is not a field`},
	} {
		_, err := readAll(strings.NewReader(c.text), c.options)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Line != c.line || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s gave %v; want line %d and %q", excerpt(c.text), err, c.line, c.cause)
		}
	}
}

// endless repeats its text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestEndlessInputMeetsTheLimit(t *testing.T) {
	filler := strings.Repeat("x", 4096)
	for format, source := range map[Format]io.Reader{
		Lines: endless(filler),
		CSV:   io.MultiReader(strings.NewReader("a,b\n\""), endless(filler+"\n")),
	} {
		if _, err := readAll(source, Options{Format: format}); !errors.Is(err, errLineTooLong) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestARecordDoesNotWaitForTheNext(t *testing.T) {
	for format, text := range map[Format]string{Lines: "a\n", JSONL: "1\r", CSV: toUTF16("\ufeffa,b\r\n1,2\r\n", binary.LittleEndian)} {
		blocked := errors.New("read past the record")
		reader := NewReader(io.MultiReader(strings.NewReader(text), iotest.ErrReader(blocked)), Options{Format: format})
		if _, err := reader.Next(); err != nil {
			t.Errorf("%s: %v", format, err)
		}
		if _, err := reader.Next(); !errors.Is(err, blocked) {
			t.Errorf("%s: a failed read gave %v", format, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"k,t\n\"a\"\"\r\n\",2024-03-01\n", "sep=;\nk;t;\n", "\xff\xfek\x00\n\x00", `{"k":"a","t":1709287200.5}`} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, fields bool) {
		for _, format := range []Format{Lines, JSONL, CSV} {
			options := Options{Format: format}
			if fields {
				options.KeyField, options.TimeField = "k", "t"
			}
			whole, wholeErr := readAll(bytes.NewReader(data), options)
			pieces, piecesErr := readAll(iotest.OneByteReader(bytes.NewReader(data)), options)
			if !slices.Equal(values(whole), values(pieces)) || (wholeErr == nil) != (piecesErr == nil) {
				t.Fatalf("%s depends on how reads are cut: %q, %v and %q, %v", format, values(whole), wholeErr, values(pieces), piecesErr)
			}
			for _, record := range whole {
				if format != Lines && (!json.Valid(record.Value) || !utf8.Valid(record.Value)) {
					t.Fatalf("%s gave %q", format, record.Value)
				}
			}
		}
	})
}

func FuzzCSVKeepsValues(f *testing.F) {
	f.Add("007", " a,\"b\"\r\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || strings.ContainsAny(a+b, "\x00\x1f\x03") {
			t.Skip("refused as binary")
		}
		var text bytes.Buffer
		if err := csv.NewWriter(&text).WriteAll([][]string{{"n", "a", "b"}, {"1", a, b}}); err != nil {
			t.Fatal(err)
		}
		records, err := readAll(&text, csvOptions)
		if err != nil || len(records) != 1 {
			t.Fatalf("got %q, %v", values(records), err)
		}
		var row struct{ A, B string }
		if err := json.Unmarshal(records[0].Value, &row); err != nil || row.A != a || row.B != b {
			t.Fatalf("%q and %q became %s, %v", a, b, records[0].Value, err)
		}
	})
}
