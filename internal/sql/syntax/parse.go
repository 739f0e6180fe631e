// Package syntax reads SQL, in Flink's spelling, into a tree. It is not offered to other programs.
//
// The grammar needs one token of lookahead and never backtracks, so parsing takes linear time. What would need more,
// such as NOT IN beside NOT NULL, is made one token first.
package syntax

import (
	"fmt"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// Limits on a statement.
const (
	MaxStatementBytes = 128 << 10
	MaxNesting        = 64  // brackets and CASEs open at once
	MaxDepth          = 500 // operators applied to one another's results
)

// Pos is a place in a script. Lines and columns count from 1, and columns count characters.
type Pos lexer.Position

// Error is a mistake in a statement.
type Error struct {
	Pos   Pos
	Cause string
	err   error
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Pos.Line, e.Pos.Column, e.Cause)
}

func (e *Error) Unwrap() error { return e.err }

// Errorf returns an *Error.
func Errorf(pos Pos, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	return &Error{Pos: pos, Cause: err.Error(), err: err}
}

// Source is one statement's text, and where it starts in its script. A zero Start is the script's beginning.
type Source struct {
	Text  string
	Start Pos
}

const byteOrderMark = "\ufeff"

// Split cuts a script at its semicolons, and leaves out empty statements. rest is what follows the last one; its Text
// is empty if that is only blanks and comments.
func Split(script string) (statements []Source, rest Source) {
	script = strings.TrimPrefix(script, byteOrderMark)
	var first *lexer.Token
	for token := range scan(script) {
		switch {
		case token.Value != ";" && first == nil:
			first = &token
		case token.Value == ";" && first != nil:
			statements = append(statements, Source{script[first.Pos.Offset:token.Pos.Offset], Pos(first.Pos)})
			first = nil
		}
	}
	if first != nil {
		rest = Source{script[first.Pos.Offset:], Pos(first.Pos)}
	}
	return statements, rest
}

type root struct {
	Statement Statement `parser:"@@ ';'?"`
}

var parser = sync.OnceValue(func() *participle.Parser[root] {
	return participle.MustBuild[root](
		participle.Lexer(vocabulary()), participle.CaseInsensitive("Word"), participle.UseLookahead(0),
		participle.Union[Statement](
			&CreateTable{}, &DropTable{}, &ShowTables{}, &DescribeTable{}, &CreateJob{}, &ShowJobs{}, &DescribeJob{},
			&ExplainJob{}, &PauseJob{}, &ResumeJob{}, &DropJob{}, &Explain{}, &Insert{}, &Query{},
		))
})

// Parse reads one statement. Its error is an *Error.
func Parse(source Source) (Statement, error) {
	if source.Start.Line == 0 {
		source.Start = Pos{Line: 1, Column: 1}
	}
	tokens, err := tokenize(source)
	if err != nil {
		return nil, err
	}
	remaining := tokenList(tokens)
	peeker, _ := lexer.Upgrade(&remaining) // a tokenList cannot fail
	parsed, err := parser().ParseFromLexer(peeker)
	if err != nil {
		return nil, reword(err, tokens, peeker.Cursor())
	}
	if explain, ok := parsed.Statement.(*Explain); ok {
		switch explain.Statement.(type) {
		case *Query, *Insert, *CreateJob:
		default:
			return nil, Errorf(explain.Pos, "EXPLAIN takes a SELECT, an INSERT, CREATE JOB, or JOB and a name")
		}
	}
	return parsed.Statement, nil
}

// Script cuts a script into statements, and checks the syntax of all, so that a slip near its end does not leave it half done.
func Script(script string) ([]Source, error) {
	statements, rest := Split(script)
	if rest.Text != "" {
		statements = append(statements, rest)
	}
	for _, statement := range statements {
		if _, err := Parse(statement); err != nil {
			return nil, err
		}
	}
	return statements, nil
}
