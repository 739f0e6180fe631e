package node

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPropertiesBytes = 1 << 20

// ReadProperties reads a file in Java's properties syntax.
func ReadProperties(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxPropertiesBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxPropertiesBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes, the limit for a properties file", path, maxPropertiesBytes)
	}
	values, err := parseProperties(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decodeText returns a file's text with Unix line ends, however an editor has saved it.
func decodeText(content []byte) (string, error) {
	text, _, err := transform.String(unicode.BOMOverride(guessEncoding(content).NewDecoder()), string(content))
	if err == nil && strings.ContainsRune(text, 0) {
		return "", errors.New("this is not a text file")
	}
	return lineEnds.Replace(text), err
}

func parseProperties(content []byte) (map[string]string, error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	// The blank line ends a last line that has no value, or a backslash.
	text += "\n\n"
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	return parsed.Map(), nil
}

// guessEncoding is for a file with no byte order mark. A properties file
// starts with an ASCII character, so UTF-16 shows in its first two bytes.
func guessEncoding(content []byte) encoding.Encoding {
	switch {
	case len(content) >= 2 && content[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case len(content) >= 2 && content[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case utf8.Valid(content):
		return unicode.UTF8
	}
	return charmap.ISO8859_1 // what Java assumes
}
