package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func parse(t testing.TB, kind Kind, text string, imports ...Import) Schema {
	t.Helper()
	schema, err := Parse(Source{kind, text, imports})
	if err != nil {
		t.Fatalf("%.500s\n%v", text, err)
	}
	return schema
}

func expectError(t *testing.T, what string, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("%.300s\ngave %.500v\nwant %s", what, err, phrase)
	}
}

func expectInvalid(t *testing.T, kind Kind, phrases map[string]string) {
	t.Helper()
	for text, phrase := range phrases {
		_, err := Parse(Source{Kind: kind, Text: text})
		expectError(t, text, err, phrase)
	}
}

func expectRefused(t *testing.T, schema Schema, phrases map[string]string) {
	t.Helper()
	for document, phrase := range phrases {
		_, err := schema.AppendPayload(nil, []byte(document))
		expectError(t, document, err, phrase)
	}
}

// expectRoundTrip wants the document back as it was, if want is empty.
func expectRoundTrip(t *testing.T, schema Schema, document, want string) {
	t.Helper()
	payload, err := schema.AppendPayload([]byte("before"), []byte(document))
	if err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	got, err := schema.AppendJSON([]byte("before"), payload[len("before"):])
	if want = "before" + cmp.Or(want, document); string(got) != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}

// change is a pair of schemas, and a phrase of the problem that the reader has with the writer, if any.
type change struct{ writer, reader, problem string }

func expectVerdicts(t *testing.T, kind Kind, wrap func(string) string, changes []change) {
	t.Helper()
	for _, c := range changes {
		reader, writer := parse(t, kind, wrap(c.reader)), parse(t, kind, wrap(c.writer))
		got := strings.Join(reader.Reads(writer), "\n")
		if (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
			t.Errorf("writer %s\nreader %s\ngot  %s\nwant %s", c.writer, c.reader, got, c.problem)
		}
		if problems := append(reader.Reads(reader), writer.Reads(writer)...); len(problems) > 0 {
			t.Errorf("%s or %s does not read itself: %s", c.writer, c.reader, problems)
		}
	}
}

func unwrapped(text string) string { return text }

func outline(fields ...Field) string {
	var words []string
	for _, field := range fields {
		word := strings.TrimPrefix(field.Name+":"+string(field.Type), ":")
		if field.Optional {
			word += "?"
		}
		if field.Element != nil {
			word += "<" + outline(*field.Element) + ">"
		} else if field.Fields != nil {
			word += "{" + outline(field.Fields...) + "}"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func expectFields(t *testing.T, schema Schema, want string) {
	t.Helper()
	if got := outline(schema.Fields()...); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// series joins the format for 1 to count, with the number for $this and the one before it for $last.
func series(count int, separator, format string) string {
	var parts []string
	for i := 1; i <= count; i++ {
		parts = append(parts, strings.ReplaceAll(strings.ReplaceAll(format, "$this", fmt.Sprint(i)), "$last", fmt.Sprint(i-1)))
	}
	return strings.Join(parts, separator)
}

func nested(depth int, open, inside, close string) string {
	return strings.Repeat(open, depth) + inside + strings.Repeat(close, depth)
}

// doublingAvro has 60 records, each with two of the one before.
func doublingAvro(use string) string {
	return `[{"type":"record","name":"T0","fields":[]},` +
		series(60, ",", `{"type":"record","name":"T$this","fields":[{"name":"a",`+use+`},{"name":"b",`+use+`}]}`) + "]"
}

func TestSchemasOverALimitAreRefused(t *testing.T) {
	t.Parallel()
	diamonds := []Import{{"a0", ""}, {"b0", ""}}
	for i := range 60 {
		both := fmt.Sprintf(`import public "a%d"; import public "b%d";`, i, i)
		diamonds = append(diamonds, Import{fmt.Sprint("a", i+1), both}, Import{fmt.Sprint("b", i+1), both})
	}
	longNamed := `{"type":"record","name":"A","namespace":"` + strings.Repeat("a", 500) + `",`
	for name, source := range map[string]Source{
		"long aliases":       {Avro, longNamed + `"fields":[],"aliases":[` + series(20_000, ",", `"B"`) + "]}", nil},
		"long uses":          {Avro, longNamed + `"fields":[{"name":"a","type":[` + series(20_000, ",", `"A"`) + "]}]}", nil},
		"an enum of arrays":  {JSON, `{"enum":[` + series(1000, ",", "[$this]") + "]}", nil},
		"doubling imports":   {Protobuf, `import "a60"; message M { optional Nope a = 1; }`, diamonds},
		"long paths":         {JSON, `{"properties":{"` + strings.Repeat("a", 20_000) + `":{"anyOf":[` + series(200, ",", "{}") + "]}}}", nil},
		"many ids":           {JSON, `{"anyOf":[` + series(1001, ",", `{"$id":"a$this"}`) + "]}", nil},
		"long patterns":      {JSON, `{"pattern":"` + strings.Repeat(`\\pL`, 30_000) + `"}`, nil},
		"repeating patterns": {JSON, `{"pattern":"` + strings.Repeat("a{1000}", 1000) + `"}`, nil},
		"searching defaults": {Avro, avroRecord(`{"name":"a","type":{"type":"array","items":{"type":"enum","name":"E","symbols":[` +
			series(3000, ",", `"S$this"`) + `]}},"default":[` + series(3000, ",", `"S3000"`) + "]}"), nil},
		"long":              {Avro, `"int"` + strings.Repeat(" ", MaxTextBytes), nil},
		"many references":   {Avro, `"int"`, make([]Import, MaxImports+1)},
		"deep Avro":         {Avro, nested(30_000, `{"type":"array","items":`, `"int"`, "}"), nil},
		"deep reference":    {Avro, `"int"`, []Import{{"a", nested(1000, "[", "", "]")}}},
		"doubling records":  {Avro, doublingAvro(`"type":"T$last"`), nil},
		"doubling defaults": {Avro, doublingAvro(`"type":["T$last","null"],"default":{}`), nil},
		"endless default":   {Avro, `{"type":"record","name":"A","fields":[{"name":"a","type":{"type":"array","items":"A"},"default":[{}]}]}`, nil},
		"long namespace":    {Avro, `{"type":"fixed","size":1,"name":"A","namespace":"` + strings.Repeat("a", 1000) + `"}`, nil},
		"deep JSON":         {JSON, nested(50_000, `{"not":`, "{}", "}"), nil},
		"wide JSON":         {JSON, `{"anyOf":[` + series(10_000, ",", "{}") + "]}", nil},
		"huge number":       {JSON, `{"maximum":1e999999}`, nil},
		"doubling refs": {JSON, `{"$ref":"#/definitions/60","definitions":{"0":{},` +
			series(60, ",", `"$this":{"allOf":[{"$ref":"#/definitions/$last"},{"$ref":"#/definitions/$last"}]}`) + "}}", nil},
		"deep Protobuf": {Protobuf, nested(50_000, "message A {", "", "}"), nil},
		"deep option":   {Protobuf, "option (a) = " + nested(50_000, "{a:", "1", "}") + ";", nil},
		"dotted option": {Protobuf, "option (a)" + strings.Repeat(".a", 50_000) + " = 1;", nil},
		"many fields":   {Protobuf, `syntax = "proto3"; message A {` + series(15_000, "", "int32 a$this = $this;") + "}", nil},
		"many messages": {Protobuf, series(11_000, "", "message A$this {}"), nil},
		"a long name":   {Protobuf, "message " + strings.Repeat("A", 1000) + " {}", nil},
	} {
		if _, err := Parse(source); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: got %.300v", name, err)
		}
	}
}

func countFields(fields []Field) int {
	count := len(fields)
	for _, field := range fields {
		count += countFields(field.Fields)
	}
	return count
}

func TestTypesUsedTwiceAreComparedOnceAndDescribedInPart(t *testing.T) {
	t.Parallel()
	for kind, text := range map[Kind]string{
		Avro: `{"type":"record","name":"Root","fields":[{"name":"all","type":` + doublingAvro(`"type":["null","T$last"]`) + `},{"name":"top","type":"T60"}]}`,
		JSON: `{"$ref":"#/definitions/60","definitions":{"0":{},` +
			series(60, ",", `"$this":{"type":"object","properties":{"a":{"$ref":"#/definitions/$last"},"b":{"$ref":"#/definitions/$last"}}}`) + "}}",
		Protobuf: `syntax = "proto3"; message Root { T60 top = 1; } message T0 {}` + series(60, "", "message T$this { T$last a = 1; T$last b = 2; }"),
	} {
		schema := parse(t, kind, text)
		if problems := schema.Reads(parse(t, kind, text)); problems != nil {
			t.Errorf("%s: %s", kind, problems)
		}
		if count := countFields(schema.Fields()); count < 100 || count > maxFields {
			t.Errorf("%s has %d fields", kind, count)
		}
	}
}

func TestAComparisonThatTakesTooLongFails(t *testing.T) {
	t.Parallel()
	union := func(name string) Schema {
		return parse(t, Avro, "["+series(1500, ",", `{"type":"fixed","size":1,"name":"`+name+`$this"}`)+"]")
	}
	if problems := union("A").Reads(union("B")); len(problems) != 1 || !strings.Contains(problems[0], "steps to compare") {
		t.Errorf("got %.300s", problems)
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	for kind, text := range map[Kind]string{Avro: orderAvro, Protobuf: orderProto, JSON: orderJSON} {
		clean, saved := parse(t, kind, text), parse(t, kind, byteOrderMark+strings.ReplaceAll(text, "\n", "\r\n\r\n"))
		if clean.Canonical() != saved.Canonical() {
			t.Errorf("%s\n%s", clean.Canonical(), saved.Canonical())
		}
		if kind != Avro && clean.Reads(parse(t, Avro, `"int"`)) == nil {
			t.Errorf("%s reads Avro", kind)
		}
		expectInvalid(t, kind, map[string]string{" \n": "empty", "\"caf\xe9\"": "UTF-8"})
	}
	expectInvalid(t, "XML", map[string]string{"<a/>": "unknown schema type"})
}

var fuzzedKinds = []Kind{Avro, Protobuf, JSON}

func FuzzParse(f *testing.F) {
	for i, text := range []string{orderAvro, orderProto, orderJSON} {
		f.Add(uint8(i), text)
	}
	f.Add(uint8(1), everyProto2)
	f.Add(uint8(1), parse(f, Protobuf, everyProto2).Serialized())
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		kind := fuzzedKinds[int(choice)%len(fuzzedKinds)]
		schema, err := Parse(Source{Kind: kind, Text: text})
		if err != nil {
			return
		}
		for _, form := range []string{schema.Canonical(), schema.Serialized()} {
			if again := parse(t, kind, form).Canonical(); again != schema.Canonical() {
				t.Fatalf("%s\nbecame\n%s", schema.Canonical(), again)
			}
		}
		if problems := parse(t, kind, schema.Normalized()).Reads(schema); problems != nil {
			t.Fatalf("%s does not read itself: %s", text, problems)
		}
		schema.Fields()
	})
}

// FuzzRecords takes its input both for a payload and for a document.
func FuzzRecords(f *testing.F) {
	schemas := []Schema{parse(f, Avro, orderAvro), parse(f, Protobuf, orderProto), parse(f, JSON, orderJSON)}
	for i, document := range []string{fullAvroOrder, fullProtoOrder, fullJSONOrder} {
		payload, err := schemas[i].AppendPayload(nil, []byte(document))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(i), payload)
		f.Add(uint8(i), []byte(document))
	}
	f.Fuzz(func(t *testing.T, choice uint8, data []byte) {
		schema := schemas[int(choice)%len(schemas)]
		if document, err := schema.AppendJSON(nil, data); err == nil && (!json.Valid(document) || strings.Contains(string(document), "\n")) {
			t.Fatalf("%q gave %s", data, document)
		}
		if payload, err := schema.AppendPayload(nil, data); err == nil {
			document, err := schema.AppendJSON(nil, payload)
			if err != nil {
				t.Fatalf("%s gave a payload that cannot be read: %v", data, err)
			}
			expectRoundTrip(t, schema, string(document), "")
		}
	})
}
