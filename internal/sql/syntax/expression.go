package syntax

import (
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// Expression is an expression as the grammar reads it, with a type for each level of precedence. Tree makes it usable.
type Expression struct {
	Pos    Pos
	Tokens []lexer.Token
	Any    []*conjunction `parser:"@@ ('OR' @@)*"`
}

// String returns the expression's text, without comments and with even spacing.
func (e *Expression) String() string {
	var text strings.Builder
	for i, token := range e.Tokens {
		if i > 0 && spaced(e.Tokens[i-1], token) {
			text.WriteByte(' ')
		}
		text.WriteString(token.Value)
	}
	return text.String()
}

func spaced(before, token lexer.Token) bool {
	if before.Type == typeOf("Number") && token.Value == "." {
		return true
	}
	switch token.Value {
	case ")", "]", "[", ",", ".":
		return false
	case "(":
		if before.Type == typeOf("Word") {
			return false
		}
	}
	return !strings.HasSuffix(before.Value, "(") && before.Value != "[" && before.Value != "."
}

type conjunction struct {
	All []*negation `parser:"@@ ('AND' @@)*"`
}

type negation struct {
	Pos   Pos
	Nots  []string `parser:"@'NOT'*"`
	Left  *sum     `parser:"@@"`
	Tests []*test  `parser:"@@*"`
}

type test struct {
	Pos      Pos
	Operator string      `parser:"  @('=' | '<>' | '!=' | '<=' | '>=' | '<' | '>')"`
	Right    *sum        `parser:"  @@"`
	Is       *isTest     `parser:"| 'IS' @@"`
	Not      *membership `parser:"| 'NOT' @@"`
	Member   *membership `parser:"| @@"`
}

type isTest struct {
	Not          bool   `parser:"@'NOT'?"`
	What         string `parser:"( @('NULL' | 'TRUE' | 'FALSE' | 'UNKNOWN')"`
	DistinctFrom *sum   `parser:"| 'DISTINCT' 'FROM' @@ )"`
}

type membership struct {
	Between []*sum        `parser:"  'BETWEEN' @@ 'AND' @@"`
	In      []*Expression `parser:"| 'IN' '(' @@ (',' @@)* ')'"`
	Like    []*sum        `parser:"| 'LIKE' @@ ('ESCAPE' @@)?"`
}

type sum struct {
	First *product  `parser:"@@"`
	Rest  []*addend `parser:"@@*"`
}

type addend struct {
	Pos      Pos
	Operator string   `parser:"@('+' | '-')"`
	Value    *product `parser:"@@"`
}

type product struct {
	First *operand  `parser:"@@"`
	Rest  []*factor `parser:"@@*"`
}

type factor struct {
	Pos      Pos
	Operator string   `parser:"@('*' | '/' | '%' | '||')"`
	Value    *operand `parser:"@@"`
}

type operand struct {
	Pos      Pos
	Signs    []string  `parser:"@('-' | '+')*"`
	Value    *primary  `parser:"@@"`
	Suffixes []*suffix `parser:"@@*"`
}

type suffix struct {
	Pos   Pos
	Field *Name       `parser:"  '.' @@"`
	Index *Expression `parser:"| '[' @@ ']'"`
}

type primary struct {
	Pos      Pos
	Name     *Name         `parser:"  @@"`
	Call     *call         `parser:"  ('(' @@)?"`
	Number   string        `parser:"| @Number"`
	Text     *Text         `parser:"| @@"`
	Nested   *Expression   `parser:"| '(' @@ ')'"`
	Constant string        `parser:"| @('NULL' | 'TRUE' | 'FALSE')"`
	Typed    *typedText    `parser:"| @@"`
	Case     *caseOf       `parser:"| 'CASE' @@"`
	Position []*sum        `parser:"| 'POSITION (' @@ 'IN' @@ ')'"`
	Builder  string        `parser:"| ( @('ARRAY' | 'MAP')"`
	Items    []*Expression `parser:"    '[' @@ (',' @@)* ']'"`
	Row      []*Expression `parser:"  | 'ROW' '(' @@ (',' @@)* ')' )"`
}

type typedText struct {
	Type string `parser:"( @('TIMESTAMP' | 'DATE')"`
	Text Text   `parser:"  @@"`
	Span Text   `parser:"| 'INTERVAL' @@"`
	Unit Name   `parser:"  @@ ('(' Number ')')?"`
	To   *Name  `parser:"  ('TO' @@)? )"`
}

type caseOf struct {
	Subject *Expression `parser:"@@?"`
	Whens   []*when     `parser:"'WHEN' @@ ('WHEN' @@)*"`
	Else    *Expression `parser:"('ELSE' @@)? 'END'"`
}

type when struct {
	Test *Expression `parser:"@@"`
	Then *Expression `parser:"'THEN' @@"`
}

// call is what follows a function's opening bracket, in all of SQL's spellings.
type call struct {
	Star     bool        `parser:"( @'*' ')'"`
	Distinct bool        `parser:"| (@'DISTINCT' | 'ALL'"`
	Side     string      `parser:"   | @('BOTH' | 'LEADING' | 'TRAILING') 'FROM'?)?"`
	First    *Expression `parser:"  (@@"`
	Rest     []*argument `parser:"   @@*"`
	As       *Type       `parser:"   ('AS' @@)? )? ')'"`
	Filter   *Expression `parser:") ('FILTER' '(' 'WHERE' @@ ')')?"`
}

type argument struct {
	Pos       Pos
	Separator string      `parser:"@(',' | 'FROM' | 'FOR' | 'TO')"`
	Value     *Expression `parser:"@@"`
}
