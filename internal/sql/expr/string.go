package expr

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sillage-io/sillage/internal/sql/value"
)

func stringFunctions() map[string]function {
	text, integer := value.StringType, value.BigIntType
	length := simple(integer, 0, func(s, _, _ value.Value) value.Value { return value.OfInt(characters(s.Str())) }, text)
	substr := simple(text, 1, substring, text, integer, integer)
	return map[string]function{
		"||": {2, 2, bindConcat}, "CONCAT": {1, many, bindConcat}, "CONCAT_WS": {2, many, bindConcat},
		"CHAR_LENGTH": length, "CHARACTER_LENGTH": length, "LENGTH": length,
		"UPPER": ofString(upper), "LOWER": ofString(strings.ToLower), "REVERSE": ofString(reverse),
		"MD5":    ofString(func(s string) string { sum := md5.Sum([]byte(s)); return hex.EncodeToString(sum[:]) }),
		"SHA256": ofString(func(s string) string { sum := sha256.Sum256([]byte(s)); return hex.EncodeToString(sum[:]) }),
		"TRIM":   trim(strings.Trim), "LTRIM": trim(strings.TrimLeft), "RTRIM": trim(strings.TrimRight),

		"SUBSTRING": substr, "SUBSTR": substr,
		"LEFT": simple(text, 0, func(s, n, _ value.Value) value.Value { return value.OfString(s.Str()[:offset(s.Str(), n.Int())]) }, text, integer),
		"RIGHT": simple(text, 0, func(s, n, _ value.Value) value.Value {
			return value.OfString(s.Str()[offset(s.Str(), characters(s.Str())-max(n.Int(), 0)):])
		}, text, integer),
		"SPLIT_INDEX": simple(text, 0, splitIndex, text, text, integer),

		"LOCATE":     simple(integer, 0, func(part, s, _ value.Value) value.Value { return locate(s.Str(), part.Str()) }, text, text),
		"INSTR":      simple(integer, 0, func(s, part, _ value.Value) value.Value { return locate(s.Str(), part.Str()) }, text, text),
		"STARTSWITH": testOf(strings.HasPrefix), "ENDSWITH": testOf(strings.HasSuffix),

		"REPLACE": simple(text, 0, replace, text, text, text), "REPEAT": simple(text, 0, repeat, text, integer),
		"LPAD": pad(true), "RPAD": pad(false),

		"LIKE": {2, 3, bindLike}, "REGEXP": {2, 2, bindRegexp}, "REGEXP_EXTRACT": {2, 3, bindRegexp}, "REGEXP_REPLACE": {3, 3, bindRegexp},
	}
}

func upper(s string) string { return strings.ToUpper(s) }

func ofString(apply func(string) string) function {
	return simple(value.StringType, 0, func(s, _, _ value.Value) value.Value { return value.OfString(apply(s.Str())) }, value.StringType)
}

func testOf(test func(a, b string) bool) function {
	return simple(value.BooleanType, 0, func(a, b, _ value.Value) value.Value { return value.OfBool(test(a.Str(), b.Str())) }, value.StringType, value.StringType)
}

func characters(s string) int64 { return int64(utf8.RuneCountInString(s)) }

// offset returns how many bytes the first n characters have.
func offset(s string, n int64) int {
	for i := range s {
		if n <= 0 {
			return i
		}
		n--
	}
	return len(s)
}

func reverse(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

func trim(apply func(s, set string) string) function {
	return simple(value.StringType, 1, func(s, set, _ value.Value) value.Value {
		if set.Absent() {
			return value.OfString(apply(s.Str(), " "))
		}
		return value.OfString(apply(s.Str(), set.Str()))
	}, value.StringType, value.StringType)
}

// substring counts from 1, or from the end if start is negative.
func substring(s, start, length value.Value) value.Value {
	text, skipped := s.Str(), max(start.Int(), 1)-1
	if start.Int() < 0 {
		if skipped = characters(text) + start.Int(); skipped < 0 {
			text = ""
		}
	}
	text = text[offset(text, skipped):]
	switch {
	case length.Absent():
		return value.OfString(text)
	case length.Int() < 0:
		return value.Value{}
	}
	return value.OfString(text[:offset(text, length.Int())])
}

func splitIndex(s, separator, index value.Value) value.Value {
	i := int64(0)
	for part := range strings.SplitSeq(s.Str(), separator.Str()) {
		if i == index.Int() {
			return value.OfString(part)
		}
		i++
	}
	return value.Value{}
}

func locate(s, part string) value.Value {
	before, _, found := strings.Cut(s, part)
	if !found {
		return value.OfInt(0)
	}
	return value.OfInt(characters(before) + 1)
}

func replace(s, old, replacement value.Value) value.Value {
	if old.Str() == "" {
		return s
	}
	if growth := len(replacement.Str()) - len(old.Str()); growth > 0 && len(s.Str())+strings.Count(s.Str(), old.Str())*growth > value.MaxBytes {
		return value.TooLong()
	}
	return value.OfString(strings.ReplaceAll(s.Str(), old.Str(), replacement.Str()))
}

func repeat(s, times, _ value.Value) value.Value {
	if s.Str() != "" && times.Int() > int64(value.MaxBytes/len(s.Str())) {
		return value.TooLong()
	}
	return value.OfString(strings.Repeat(s.Str(), int(max(times.Int(), 0))))
}

func pad(left bool) function {
	return simple(value.StringType, 0, func(s, length, filler value.Value) value.Value {
		if length.Int() < 0 || filler.Str() == "" {
			return value.Value{}
		}
		text := s.Str()[:offset(s.Str(), length.Int())]
		missing, each := length.Int()-characters(text), characters(filler.Str())
		whole := repeat(filler, value.OfInt(missing/each), value.Value{})
		if whole.Absent() {
			return whole
		}
		padding := whole.Str() + filler.Str()[:offset(filler.Str(), missing%each)]
		if left {
			return value.OfString(padding + text)
		}
		return value.OfString(text + padding)
	}, value.StringType, value.BigIntType, value.StringType)
}

func bindConcat(name string, args []*Expr) (_ *Expr, err error) {
	for i, arg := range args {
		if arg.Type.Nested() {
			return nil, fmt.Errorf("%s cannot join a %v: CAST it to STRING", name, arg.Type)
		}
		if args[i], err = Cast(arg, value.StringType, false); err != nil {
			return nil, err
		}
	}
	skipsNulls := name == "CONCAT_WS"
	return variadic(name, value.StringType, args, func(values value.Row) value.Value {
		separator := value.OfString("")
		if skipsNulls {
			separator, values = values[0], slices.DeleteFunc(values[1:], value.Value.Absent)
		}
		if separator.Absent() || slices.ContainsFunc(values, value.Value.Absent) {
			return value.Value{}
		}
		parts, size := make([]string, 0, 4), 0
		for _, v := range values {
			parts, size = append(parts, v.Str()), size+len(v.Str())+len(separator.Str())
		}
		if size > value.MaxBytes {
			return value.TooLong()
		}
		return value.OfString(strings.Join(parts, separator.Str()))
	}), nil
}
