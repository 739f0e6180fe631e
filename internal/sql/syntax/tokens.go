package syntax

import (
	"iter"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

const wordPattern = `[\pL_][\pL\pM\pN_$]*`

// vocabulary leaves the quotes on strings and names, since the grammar's literals match a token of any type.
var vocabulary = sync.OnceValue(func() *lexer.StatefulDefinition {
	return lexer.MustSimple([]lexer.SimpleRule{
		{Name: "Blank", Pattern: `[\s\pZ\x{feff}]+|--[^\r\n]*|/\*(?s:.*?)\*/`},
		{Name: "Word", Pattern: wordPattern},
		{Name: "Number", Pattern: `(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*`},
		{Name: "String", Pattern: `'(?:[^']|'')*'`},
		{Name: "Quoted", Pattern: "`(?:[^`]|``)*`"},
		{Name: "Unclosed", Pattern: "(?:['`]|/\\*)(?s:.*)"},
		{Name: "Symbol", Pattern: `<>|<=|>=|!=|=>|\|\||[-+*/%=<>(),.;\[\]]`},
		{Name: "Stray", Pattern: `(?s:.)`},
		{Name: "Keyword", Pattern: `[^\x00-\x{10ffff}]`}, // only tokenize makes these
	})
})

func typeOf(name string) lexer.TokenType { return vocabulary().Symbols()[name] }

// scan yields all but blanks and comments.
func scan(text string) iter.Seq[lexer.Token] {
	return func(yield func(lexer.Token) bool) {
		blank := typeOf("Blank")
		tokens, _ := vocabulary().LexString("", text) // neither can fail: Stray matches anything
		for {
			token, _ := tokens.Next()
			if token.EOF() || token.Value == "" || token.Type != blank && !yield(token) {
				return
			}
		}
	}
}

func set(list, separator string) map[string]bool {
	members := map[string]bool{}
	for member := range strings.SplitSeq(list, separator) {
		members[strings.TrimSpace(member)] = true
	}
	return members
}

var reserved = set(`ALL AND ARRAY AS BETWEEN BOTH CASE CROSS DISTINCT ELSE END EXCEPT EXISTS FALSE FETCH FOR FROM FULL GROUP `+
	`HAVING IN INNER INTERSECT IS JOIN LATERAL LEADING LEFT LIKE LIMIT MAP MATCH_RECOGNIZE NATURAL NOT NULL ON OR ORDER OUTER OVER `+
	`QUALIFY RIGHT ROW SELECT SIMILAR TABLE THEN TRAILING TRUE UNION UNNEST USING VALUES WHEN WHERE WITH`, " ")

// phrases become one token each.
var phrases = set(`CREATE TABLE, CREATE TEMPORARY TABLE, DROP TABLE, SHOW TABLES, CREATE JOB, SHOW JOBS, DESCRIBE JOB, EXPLAIN JOB, PAUSE JOB, RESUME JOB,
	DROP JOB, IF NOT EXISTS, IF EXISTS, PRIMARY KEY, WATERMARK FOR, NOT ENFORCED, PARTITION BY, GROUPING SETS, POSITION (, . *`, ",")

const longestPhrase = 3

// keywordBefore has the words that are names, unless a token of a certain type follows.
var keywordBefore = map[string]string{"TIMESTAMP": "String", "DATE": "String", "INTERVAL": "String", "OFFSET": "Number"}

// tokenize returns a statement's tokens, the last of which is EOF.
func tokenize(source Source) ([]lexer.Token, error) {
	text := strings.TrimPrefix(source.Text, byteOrderMark)
	switch {
	case len(text) > MaxStatementBytes:
		return nil, Errorf(source.Start, "the statement has %d bytes, and may have %d", len(text), MaxStatementBytes)
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return nil, Errorf(source.Start, "the text is UTF-16: save it as UTF-8")
	}
	var tokens []lexer.Token
	end := lexer.Position(source.Start)
	for token := range scan(text) {
		token.Pos = lexer.Position(source.Start).Add(token.Pos)
		if err := checkToken(token); err != nil {
			return nil, err
		}
		tokens, end = append(tokens, token), token.Pos
		end.Advance(token.Value)
	}
	tokens = markKeywords(append(tokens, lexer.EOFToken(end)))
	return tokens, checkNesting(tokens)
}

var wellFormedNumber = regexp.MustCompile(`^[\d.]+([eE][-+]?\d+)?$`)

func checkToken(token lexer.Token) error {
	pos := Pos(token.Pos)
	switch {
	case !utf8.ValidString(token.Value):
		return Errorf(pos, "the text is not UTF-8: save it as UTF-8")
	case token.Type == typeOf("Unclosed"):
		what := map[byte]string{'\'': "string", '`': "name", '/': "comment"}[token.Value[0]]
		return Errorf(pos, "this %s is never closed", what)
	case token.Type == typeOf("Stray") && strings.ContainsAny(token.Value, `"“”‘’`):
		return Errorf(pos, "%s is not one of SQL's quotes: write 'a string' or `a name`", token.Value)
	case token.Type == typeOf("Stray"):
		return Errorf(pos, "the character %q has no meaning here", token.Value)
	case token.Type == typeOf("Number") && !wellFormedNumber.MatchString(token.Value):
		return Errorf(pos, "%.40q is not a number", token.Value)
	case token.Value == "``":
		return Errorf(pos, "a name cannot be empty")
	}
	return nil
}

func markKeywords(tokens []lexer.Token) []lexer.Token {
	word, keyword := typeOf("Word"), typeOf("Keyword")
	var marked []lexer.Token
	for i := 0; i < len(tokens); i++ {
		token, upper := tokens[i], strings.ToUpper(tokens[i].Value)
		phrase, length := phraseAt(tokens[i:])
		switch {
		case i > 0 && tokens[i-1].Value == ".": // any word can name a field
		case length > 0:
			token.Type, token.Value = keyword, phrase
			i += length - 1
		case token.Type != word:
		case (upper == "LEFT" || upper == "RIGHT") && tokens[i+1].Value == "(": // the functions
		case reserved[upper], keywordBefore[upper] != "" && tokens[i+1].Type == typeOf(keywordBefore[upper]):
			token.Type, token.Value = keyword, upper
		}
		marked = append(marked, token)
	}
	return marked
}

func phraseAt(tokens []lexer.Token) (phrase string, length int) {
	for i, token := range tokens[:min(len(tokens), longestPhrase)] {
		if i > 0 {
			phrase += " "
		}
		if phrase += strings.ToUpper(token.Value); phrases[phrase] {
			return phrase, i + 1
		}
	}
	return "", 0
}

// checkNesting bounds the parser's recursion before it starts.
func checkNesting(tokens []lexer.Token) error {
	closers := map[string]string{"(": ")", "POSITION (": ")", "[": "]", "CASE": "END"}
	var open []string
	previous := ""
	for _, token := range tokens {
		closer := closers[token.Value]
		switch {
		case previous == ".":
		case closer != "":
			open = append(open, closer)
		case token.Value == "<" && (previous == "ARRAY" || previous == "MAP" || previous == "ROW"):
			open = append(open, ">")
		case len(open) > 0 && token.Value == open[len(open)-1]:
			open = open[:len(open)-1]
		}
		if len(open) > MaxNesting {
			return Errorf(Pos(token.Pos), "the statement is nested more than %d deep", MaxNesting)
		}
		previous = token.Value
	}
	return nil
}

type tokenList []lexer.Token

func (l *tokenList) Next() (lexer.Token, error) {
	token := (*l)[0]
	*l = (*l)[1:]
	return token, nil
}

// Name is an identifier, without its backticks.
type Name struct {
	Pos  Pos
	Text string
}

// Parse is for the parser.
func (n *Name) Parse(tokens *lexer.PeekingLexer) error {
	switch token := tokens.Peek(); token.Type {
	case typeOf("Word"):
		*n = Name{Pos(token.Pos), token.Value}
	case typeOf("Quoted"):
		*n = Name{Pos(token.Pos), unquote(token.Value)}
	default:
		return participle.NextMatch
	}
	tokens.Next()
	return nil
}

// Text is a string, without its quotes.
type Text struct {
	Pos   Pos
	Value string
}

// Parse is for the parser.
func (t *Text) Parse(tokens *lexer.PeekingLexer) error {
	if tokens.Peek().Type != typeOf("String") {
		return participle.NextMatch
	}
	token := tokens.Next()
	*t = Text{Pos(token.Pos), unquote(token.Value)}
	return nil
}

func unquote(quoted string) string {
	quote := quoted[:1]
	return strings.ReplaceAll(quoted[1:len(quoted)-1], quote+quote, quote)
}

var plainName = regexp.MustCompile(`^[a-zA-Z_]\w*$`)

// QuoteName writes a name as a statement must, in backticks if it needs them.
func QuoteName(name string) string {
	if plainName.MatchString(name) && !reserved[strings.ToUpper(name)] {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// QuoteText writes a string as a statement must.
func QuoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
