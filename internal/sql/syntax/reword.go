package syntax

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// unsupported names what a word begins, where the grammar stops at it.
var unsupported = map[string]string{
	"OVER": "OVER (ranking and running totals)", "QUALIFY": "QUALIFY", "INTERSECT": "INTERSECT", "EXCEPT": "EXCEPT",
	"LATERAL": "LATERAL", "UNNEST": "UNNEST", "MATCH_RECOGNIZE": "MATCH_RECOGNIZE", "NATURAL": "NATURAL JOIN",
	"EXISTS": "EXISTS", "SIMILAR": "SIMILAR TO", "FETCH": "FETCH (use LIMIT)", "GROUPING SETS": "GROUPING SETS",
	"OVERWRITE": "INSERT OVERWRITE", "PARTITIONED": "PARTITIONED BY", "=>": "naming an argument with =>",
}

// productions words the grammar's parts that are not expressions.
var productions = map[string]string{
	"Name": "a name", "Text": "a string in single quotes", "Type": "a type", "Field": "a field's name and type",
	"Element": "a column, WATERMARK or PRIMARY KEY", "Option": "an option, as in 'topic' = 'orders'",
	"Query": "SELECT", "Term": "SELECT", "Insert": "INSERT INTO", "Statement": "a statement", "Relation": "a table",
	"Window": "TUMBLE, HOP or SESSION", "Count": "a number", "<number>": "a number", "NamedQuery": "a name",
	"Tuple": "a row in brackets", "Membership": "IN, BETWEEN or LIKE", `"NULL"`: "NULL", "IsTest": "NULL, TRUE, FALSE or DISTINCT FROM",
}

const statementWords = "SELECT, INSERT, EXPLAIN, CREATE TABLE, CREATE JOB, SHOW TABLES, SHOW JOBS, DESCRIBE, PAUSE JOB, RESUME JOB or DROP"

var otherStatements = set("ALTER ANALYZE BEGIN CALL CREATE DELETE DROP EXECUTE GRANT LOAD MERGE RESET SET SHOW STOP TRUNCATE UPDATE USE", " ")

// reword explains why the parser stopped at tokens[at].
func reword(err error, tokens []lexer.Token, at int) error {
	token, previous := tokens[at], ""
	if at > 0 {
		previous = tokens[at-1].Value
	}
	pos, upper := Pos(token.Pos), strings.ToUpper(token.Value)
	wanted := expected(err, token)
	switch {
	case at == 0 && otherStatements[upper]:
		if upper == "CREATE" || upper == "DROP" || upper == "SHOW" {
			upper += " " + strings.ToUpper(tokens[1].Value)
		}
		return Errorf(pos, "%.40s is not supported: a statement begins with %s", strings.TrimSpace(upper), statementWords)
	case at == 0:
		wanted = statementWords
	case unsupported[upper] != "":
		return Errorf(pos, "%s is not supported", unsupported[upper])
	case upper == "SELECT" && previous == "(":
		return Errorf(pos, "a subquery is supported only in FROM and WITH")
	case strings.EqualFold(previous, "INTERVAL") && token.Type == typeOf("Number"):
		return Errorf(pos, "an interval's amount goes in quotes, as in INTERVAL '%.20s' MINUTE", token.Value)
	case wanted == "" && (previous == "FROM" || previous == "JOIN"):
		wanted = productions["Relation"]
	}
	found := fmt.Sprintf("%.40q", token.Value)
	if token.EOF() {
		found = "the end of the statement"
	} else if reserved[upper] && (wanted == productions["Name"] || wanted == productions["Element"] || wanted == productions["Relation"]) {
		found = fmt.Sprintf("%s, a reserved word: put a name like it in backticks", upper)
	} else if token.Type == typeOf("Keyword") || token.Type == typeOf("String") {
		found = fmt.Sprintf("%.40s", token.Value)
	}
	if wanted == "" {
		return Errorf(pos, "did not expect %s here", found)
	}
	return Errorf(pos, "expected %s, but found %s", wanted, found)
}

var firstExpected = regexp.MustCompile(`^ \(expected \(*("[^"]+"|<\w+>|\w+)( \| "TRUE"| Expression\) \| \(Type)?`)

// expected takes the first thing from the rest of the rule that the parser quotes.
func expected(err error, at lexer.Token) string {
	unexpected, ok := errors.AsType[*participle.UnexpectedTokenError](err)
	if !ok || unexpected.Unexpected.Pos != at.Pos {
		return ""
	}
	match := firstExpected.FindStringSubmatch(strings.TrimPrefix(unexpected.Message(), fmt.Sprintf("unexpected token %q", at)))
	switch {
	case match == nil:
		return ""
	case match[2] == ` | "TRUE"`:
		return productions["IsTest"]
	case match[2] != "":
		return productions["Type"]
	case match[1][0] != '"':
		return cmp.Or(productions[match[1]], "an expression")
	case match[1][1] >= 'A' && match[1][1] <= 'Z':
		return strings.Trim(match[1], `"`)
	}
	return match[1]
}
