package format

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits on a JSON number, since exact arithmetic on 1e999999 takes long.
const (
	maxNumberBytes    = 1100
	maxExponentDigits = 3
)

var (
	errTooDeep    = fmt.Errorf("%w: it nests more than %d deep", ErrLimit, maxDepth)
	errTooLarge   = fmt.Errorf("%w: it takes more than %d bytes", ErrLimit, maxDocumentBytes)
	errTooComplex = fmt.Errorf("%w: it takes more than %d steps to check", ErrLimit, maxDocumentSteps)
)

// readJSON returns maps, slices, strings, bools, nil and json.Number.
func readJSON(text []byte) (any, error) {
	if err := checkJSON(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	return value, decoder.Decode(&value)
}

func readJSONText(text string) (any, error) {
	return readJSON([]byte(strings.TrimPrefix(text, byteOrderMark)))
}

// checkJSON accepts exactly one value within the limits.
func checkJSON(text []byte) error {
	if len(text) > maxDocumentBytes {
		return errTooLarge
	}
	if err := checkJSONLimits(text); err != nil {
		return err
	}
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	if json.Valid(text) {
		return nil
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && bytes.Contains(bytes.TrimSpace(text), []byte("\n")) {
		return fmt.Errorf("it is not JSON: %w, on line %d", err, 1+bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n")))
	}
	return fmt.Errorf("it is not JSON: %w", err)
}

func checkJSONLimits(text []byte) error {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = closingQuote(text, i)
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return errTooDeep
			}
		case c == '}' || c == ']':
			depth--
		case c >= '0' && c <= '9':
			number := text[i : len(text)-len(bytes.TrimLeft(text[i:], "0123456789.eE+-"))]
			e := bytes.IndexAny(number, "eE")
			if len(number) > maxNumberBytes || e >= 0 && len(bytes.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits {
				return fmt.Errorf("%w: the number %.30s has too many digits", ErrLimit, number)
			}
			i += len(number) - 1
		}
	}
	return nil
}

// closingQuote returns where the string that opens at start ends.
func closingQuote[T string | []byte](text T, start int) int {
	i := start + 1
	for ; i < len(text) && text[i] != text[start]; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}

// appendValue writes what readJSON returns, with keys in order.
func appendValue(dst []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		dst = append(dst, '{')
		for _, key := range sortedKeys(value) {
			dst = appendValue(appendKey(dst, key), value[key])
		}
		return append(dst, '}')
	case []any:
		dst = append(dst, '[')
		for _, item := range value {
			dst = appendValue(appendComma(dst), item)
		}
		return append(dst, ']')
	case string:
		return appendString(dst, value)
	case json.Number:
		return append(dst, value...)
	case bool:
		return strconv.AppendBool(dst, value)
	}
	return append(dst, "null"...)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// appendComma starts a member of the array or object that dst ends in.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

func appendKey(dst []byte, key string) []byte {
	return append(appendString(appendComma(dst), key), ':')
}

// appendString escapes only what JSON requires. Bytes that are not UTF-8 become U+FFFD, as in Java.
func appendString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r >= ' ':
			dst = utf8.AppendRune(dst, r)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
	}
	return append(dst, '"')
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func appendFloat(dst []byte, value float64, bits int) []byte {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return append(dst, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, value, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, bits)
}

// appendTime reports false for a year that RFC 3339 cannot hold.
func appendTime(dst []byte, t time.Time, layout string) ([]byte, bool) {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return dst, false
	}
	return append(t.AppendFormat(append(dst, '"'), layout), '"'), true
}

// wholeDigits returns a whole number without a fraction or an exponent, however it was written.
func wholeDigits(value any) (string, error) {
	number, ok := value.(json.Number)
	if ok && !strings.ContainsAny(string(number), ".eE") {
		return string(number), nil
	}
	if exact, ok := new(big.Rat).SetString(string(number)); ok && exact.IsInt() {
		return exact.Num().String(), nil
	}
	return "", mismatch(value, "a whole number")
}

func readInt(value any, bits int) (int64, error) {
	digits, err := wholeDigits(value)
	if err != nil {
		return 0, err
	}
	parsed, err := strconv.ParseInt(digits, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%s does not fit in %d bits", excerpt(value), bits)
	}
	return parsed, nil
}

func readUint(value any, bits int) (uint64, error) {
	digits, err := wholeDigits(value)
	if err != nil {
		return 0, err
	}
	parsed, err := strconv.ParseUint(digits, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%s does not fit in %d bits without a sign", excerpt(value), bits)
	}
	return parsed, nil
}

var namedFloats = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func readFloat(value any, bits int) (float64, error) {
	switch value := value.(type) {
	case json.Number:
		parsed, err := strconv.ParseFloat(string(value), bits)
		if err != nil {
			return 0, fmt.Errorf("%s does not fit in a float of %d bits", excerpt(value), bits)
		}
		return parsed, nil
	case string:
		if named, ok := namedFloats[value]; ok {
			return named, nil
		}
	}
	return 0, mismatch(value, "a number")
}

func readBase64(value any) ([]byte, error) {
	text, ok := value.(string)
	data, err := base64.StdEncoding.DecodeString(text)
	if !ok || err != nil {
		return nil, mismatch(value, "bytes in base64")
	}
	return data, nil
}

// readAs returns a value of JSON type T, which the error calls wanted.
func readAs[T any](value any, wanted string) (T, error) {
	typed, ok := value.(T)
	if !ok {
		return typed, mismatch(value, wanted)
	}
	return typed, nil
}

func mismatch(value any, wanted string) error {
	return fmt.Errorf("%s is not %s", excerpt(value), wanted)
}

// excerpt shows a value in a message.
func excerpt(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "an array"
	case string:
		return strconv.Quote(shorten(value, 60))
	case nil:
		return "null"
	}
	return shorten(fmt.Sprint(value), 60)
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}
