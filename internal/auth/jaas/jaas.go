// Package jaas reads Java's login configuration syntax, in which Kafka's brokers
// and clients are given user names and passwords. Its errors never quote the text.
//
// It is not offered to other programs.
package jaas

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Module is one login module with its options.
type Module struct {
	Class   string
	Options map[string]string
}

// Is reports whether the module's class has the given name, in whichever package.
func (m Module) Is(class string) bool { return strings.HasSuffix("."+m.Class, "."+class) }

// ParseModule reads a value of sasl.jaas.config: `CLASS required name="value" ...;`.
func ParseModule(text string) (Module, error) {
	p := &parser{rest: text}
	p.advance()
	module := p.module()
	if p.token.kind != end {
		p.fail("there is more after the semicolon, and only one login module is allowed")
	}
	return module, p.err
}

// ParseFile reads a JAAS file, and returns the modules of each section by its name.
func ParseFile(text string) (map[string][]Module, error) {
	p := &parser{rest: strings.TrimPrefix(text, "\uFEFF")}
	sections := map[string][]Module{}
	for p.advance(); p.token.kind != end; {
		name := p.text("the name of a section")
		p.expect('{', "after the name of a section")
		for p.token.kind != '}' && p.token.kind != end {
			sections[name] = append(sections[name], p.module())
		}
		p.expect('}', "at the end of a section")
		p.expect(';', "after a section")
	}
	return sections, p.err
}

// A token's kind is one of these, or the punctuation mark that it is.
const (
	end  = 0
	word = 'w'
)

type token struct {
	kind byte
	text string
}

// After its first error, a parser sees only the end.
type parser struct {
	rest  string
	token token
	err   error
}

func (p *parser) fail(problem string) {
	if p.err == nil {
		p.err = errors.New(problem)
	}
	p.rest, p.token = "", token{}
}

var controlFlags = []string{"required", "requisite", "sufficient", "optional"}

func (p *parser) module() Module {
	module := Module{Class: p.text("the class of a login module"), Options: map[string]string{}}
	if !slices.Contains(controlFlags, strings.ToLower(p.token.text)) {
		p.fail(`the word "required" is missing after the class of a login module`)
	}
	p.advance()
	for number := 1; p.token.kind == word; number++ {
		name := p.text("an option")
		p.expect('=', fmt.Sprintf("in option number %d", number))
		module.Options[name] = p.text(fmt.Sprintf("the value of option number %d", number))
	}
	p.expect(';', "after the options of a login module")
	return module
}

func (p *parser) text(what string) string {
	text := p.token.text
	if p.token.kind != word {
		p.fail(what + " is missing")
	}
	p.advance()
	return text
}

func (p *parser) expect(mark byte, where string) {
	if p.token.kind != mark {
		p.fail(fmt.Sprintf("%q is missing %s", string(mark), where))
	}
	p.advance()
}

const (
	spaces = " \t\r\n\f"
	marks  = "={};"
	quotes = `"'`
)

func (p *parser) advance() {
	p.skipBlanks()
	switch {
	case p.rest == "":
		p.token = token{}
	case strings.Contains(marks, p.rest[:1]):
		p.token, p.rest = token{kind: p.rest[0]}, p.rest[1:]
	case strings.Contains(quotes, p.rest[:1]):
		p.readQuoted()
	default:
		size := strings.IndexAny(p.rest+" ", spaces+marks+quotes)
		p.token, p.rest = token{word, p.rest[:size]}, p.rest[size:]
	}
}

func (p *parser) skipBlanks() {
	for {
		p.rest = strings.TrimLeft(p.rest, spaces)
		switch {
		case strings.HasPrefix(p.rest, "//"):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case strings.HasPrefix(p.rest, "/*"):
			_, p.rest, _ = strings.Cut(p.rest[2:], "*/")
		default:
			return
		}
	}
}

var escapes = map[byte]byte{'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

func (p *parser) readQuoted() {
	var text []byte
	for i := 1; i < len(p.rest) && p.rest[i] != '\n'; i++ {
		c := p.rest[i]
		if c == p.rest[0] {
			p.token, p.rest = token{word, string(text)}, p.rest[i+1:]
			return
		}
		if c == '\\' && i+1 < len(p.rest) {
			i++
			if c = escapes[p.rest[i]]; c == 0 {
				c = p.rest[i]
			}
		}
		text = append(text, c)
	}
	p.fail("a quotation mark is not closed")
}
