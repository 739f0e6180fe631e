package node

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const everySyntax = `first=1
# a comment that does not continue \
colon: 2
  ! another comment
  spaced   3
list = a,\
       b
escaped\ name=C\:\\data\u00e9\t
accent=café
reference=${first}
repeated=old
repeated=new # not a comment
empty=
bare`

func TestPropertiesSyntaxInEveryEncoding(t *testing.T) {
	want := map[string]string{
		"first": "1", "colon": "2", "spaced": "3", "list": "a,b", "escaped name": "C:\\dataé\t", "accent": "café",
		"reference": "${first}", "repeated": "new # not a comment", "empty": "", "bare": "",
	}
	for name, charset := range map[string]encoding.Encoding{
		"UTF-8":             unicode.UTF8,
		"UTF-8 with BOM":    unicode.UTF8BOM,
		"Latin-1":           charmap.ISO8859_1,
		"UTF-16LE with BOM": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with BOM": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			content, err := charset.NewEncoder().Bytes([]byte(strings.ReplaceAll(everySyntax, "\n", lineEnd)))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := parseProperties(content); err != nil || !maps.Equal(got, want) {
				t.Errorf("%s with %q: got %q, %v", name, lineEnd, got, err)
			}
		}
	}
}

func TestMalformedProperties(t *testing.T) {
	for content, want := range map[string]string{
		"a=1\nlog.dirs=C:\\users": "Line 2: invalid unicode literal",
		"PK\x03\x04\x00\x00":      "not a text file",
	} {
		if _, err := parseProperties([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzParseProperties(f *testing.F) {
	f.Add([]byte(everySyntax))
	f.Add([]byte("\xff\xfea\x00=\x00\\\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		values, _ := parseProperties(content)
		for name, value := range values {
			if !utf8.ValidString(name + value) {
				t.Fatalf("%q=%q is not text", name, value)
			}
		}
	})
}
