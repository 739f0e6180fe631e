package format

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A schema's patterns may come to this many instructions. Their text counts too, as a class such as \pL is slow to parse.
const (
	maxPatternSize     = 1_000_000
	sizePerPatternByte = 16
)

var errPatternsTooLarge = fmt.Errorf("%w: the schema's patterns are too long, or repeat too much", ErrLimit)

// pattern is a regular expression that is compiled when first used. One with lookaround or backreferences, which Go lacks,
// may be registered for other clients' sake, but checks no document.
type pattern struct {
	text        string
	compiled    func() (*regexp.Regexp, error)
	unsupported error
}

var unicodeEscape = regexp.MustCompile(`\\u([0-9A-Fa-f]{4})|\\.`)

// patternSet parses each of a schema's patterns once.
type patternSet struct {
	parsed map[string]*pattern
	size   int
}

func (s *patternSet) parse(text string) (jsonschema.Regexp, error) {
	if known := s.parsed[text]; known != nil {
		return known, nil
	}
	if s.size += len(text) * sizePerPatternByte; s.size > maxPatternSize {
		return nil, errPatternsTooLarge
	}
	translated := unicodeEscape.ReplaceAllStringFunc(text, func(escape string) string {
		if digits, ok := strings.CutPrefix(escape, `\u`); ok && digits != "" {
			return `\x{` + digits + `}`
		}
		return escape
	})
	p := &pattern{text: text, compiled: sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(translated) })}
	tree, err := syntax.Parse(translated, syntax.Perl)
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		switch invalid.Code {
		case syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidEscape, syntax.ErrInvalidRepeatSize, syntax.ErrInvalidRepeatOp:
			p.unsupported, err = fmt.Errorf("the schema's pattern %s cannot be checked, as Go's regular expressions lack %s", excerpt(text), excerpt(invalid.Expr)), nil
		}
	}
	if tree != nil {
		s.size += compiledSize(tree)
	}
	if err == nil {
		s.parsed[text] = p
	}
	return p, err
}

// compiledSize counts a repeated part each time that it may repeat, as the compiler writes it out.
func compiledSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	if tree.Op == syntax.OpCharClass {
		size = 1
	}
	for _, part := range tree.Sub {
		size += compiledSize(part)
	}
	return size * max(1, tree.Min, tree.Max)
}

func (p *pattern) String() string { return p.text }

func (p *pattern) MatchString(text string) bool {
	compiled, err := p.compiled()
	return err == nil && compiled.MatchString(text)
}
