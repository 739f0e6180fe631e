package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/value"
)

func bindLike(name string, args []*Expr) (*Expr, error) {
	if err := coerceArgs(name, args, value.StringType); err != nil {
		return nil, err
	}
	escape := ""
	if len(args) == 3 {
		if escape = args[2].Value.Str(); args[2].Value.Kind() != value.String || characters(escape) != 1 {
			return nil, errors.New("the ESCAPE of LIKE must be a constant of one character")
		}
	}
	if args[1].Value.Kind() != value.String {
		return strict(name, value.BooleanType, args, func(s, pattern, _ value.Value) value.Value {
			matches, err := compileLike(pattern.Str(), escape)
			if err != nil {
				return value.Fail("%v", err)
			}
			return value.OfBool(matches(s.Str()))
		}), nil
	}
	matches, err := compileLike(args[1].Value.Str(), escape)
	if err != nil {
		return nil, err
	}
	return strict(name, value.BooleanType, args, func(s, _, _ value.Value) value.Value { return value.OfBool(matches(s.Str())) }), nil
}

func compileLike(pattern, escape string) (func(string) bool, error) {
	if core := strings.Trim(pattern, "%"); escape == "" && !strings.ContainsAny(core, "%_") {
		switch before, after := strings.HasPrefix(pattern, "%"), strings.HasSuffix(pattern, "%"); {
		case before && after:
			return func(s string) bool { return strings.Contains(s, core) }, nil
		case before:
			return func(s string) bool { return strings.HasSuffix(s, core) }, nil
		case after:
			return func(s string) bool { return strings.HasPrefix(s, core) }, nil
		}
	}
	var translated strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && string(r) == escape:
			escaped = true
		case !escaped && r == '%':
			translated.WriteString(".*")
		case !escaped && r == '_':
			translated.WriteString(".")
		default:
			translated.WriteString(regexp.QuoteMeta(string(r)))
			escaped = false
		}
	}
	if escaped {
		return nil, fmt.Errorf("the pattern %.60q ends with its escape character", pattern)
	}
	compiled, err := regexp.Compile(`(?s)^` + translated.String() + `$`)
	if err != nil {
		return nil, fmt.Errorf("the pattern %.60q is too long", pattern)
	}
	return compiled.MatchString, nil
}

func bindRegexp(name string, args []*Expr) (*Expr, error) {
	pattern, err := constantText(name, "pattern", args[1])
	if err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("the pattern of %s: %w", name, err)
	}
	text := value.StringType
	switch name {
	case "REGEXP":
		return simple(value.BooleanType, 0, func(s, _, _ value.Value) value.Value { return value.OfBool(compiled.MatchString(s.Str())) }, text, text).bind(name, args)
	case "REGEXP_REPLACE":
		return simple(text, 0, func(s, _, template value.Value) value.Value { return replaceMatches(compiled, s.Str(), template.Str()) }, text, text, text).bind(name, args)
	}
	return simple(text, 1, func(s, _, group value.Value) value.Value {
		bounds := compiled.FindStringSubmatchIndex(s.Str())
		if i := group.Int(); i >= 0 && i < int64(len(bounds)/2) && bounds[2*i] >= 0 {
			return value.OfString(s.Str()[bounds[2*i]:bounds[2*i+1]])
		}
		return value.Value{}
	}, text, text, value.BigIntType).bind(name, args)
}

// groupNumber is braced for Go, which would read $1x as a group named 1x.
var groupNumber = regexp.MustCompile(`\$(\d)`)

func replaceMatches(pattern *regexp.Regexp, s, template string) value.Value {
	groups := strings.Count(template, "$")
	if groups > 0 {
		template = groupNumber.ReplaceAllString(template, `$${$1}`)
	}
	var result []byte
	done := 0
	for _, match := range pattern.FindAllStringSubmatchIndex(s, -1) {
		if len(result)+len(template)+groups*(match[1]-match[0]) > value.MaxBytes {
			return value.TooLong()
		}
		result, done = pattern.ExpandString(append(result, s[done:match[0]]...), template, s, match), match[1]
	}
	return value.OfString(string(append(result, s[done:]...)))
}
