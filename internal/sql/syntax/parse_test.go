package syntax_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/sql/syntax"
)

func parse(text string) (syntax.Statement, error) { return syntax.Parse(syntax.Source{Text: text}) }

var statements = map[string]string{
	"create temporary table if not exists t (a INT NOT NULL, watermark TIMESTAMP(3) WITH LOCAL TIME ZONE METADATA FROM 'timestamp' VIRTUAL, " +
		"r ROW<x ARRAY<MAP<STRING, INT>>> COMMENT 'nested', c AS a + 1, WATERMARK FOR watermark AS watermark, PRIMARY KEY (a) NOT ENFORCED) WITH ('k' = 'v')": "CreateTable",
	"CREATE TABLE t": "CreateTable", "DROP TABLE IF EXISTS `a``b`;": "DropTable", "show tables": "ShowTables", "DESC t": "DescribeTable",
	"CREATE JOB j WITH ('a' = 'b') AS INSERT INTO t SELECT 1": "CreateJob", "SHOW JOBS": "ShowJobs", "DESCRIBE JOB j": "DescribeJob",
	"EXPLAIN JOB j": "ExplainJob", "PAUSE JOB j": "PauseJob", "RESUME JOB j": "ResumeJob", "DROP JOB IF EXISTS j": "DropJob",
	"EXPLAIN PLAN FOR SELECT 1": "Explain", "INSERT INTO t (a, b) VALUES (1, 2), (3, 4)": "Insert", "INSERT INTO t (SELECT 1)": "Insert",
	"WITH w AS (SELECT 1) (SELECT * FROM w) UNION ALL SELECT t.*, r.`from`, r.end FROM t ORDER BY 1 DESC NULLS LAST LIMIT 1 OFFSET 2":    "Query",
	"SELECT value, key, timestamp, offset, date, count, interval, job, tables, position FROM t x LEFT OUTER JOIN u USING (a), v":         "Query",
	"SELECT * FROM TABLE(SESSION(TABLE t PARTITION BY a, b, DESCRIPTOR(ts), INTERVAL '1' DAY)) s":                                        "Query",
	"SELECT * FROM HOP((SELECT * FROM t), DESCRIPTOR(ts), INTERVAL '1' DAY, INTERVAL '2' DAY) JOIN u FOR SYSTEM_TIME AS OF ts AS u ON a": "Query",
}

func TestEachStatementParses(t *testing.T) {
	t.Parallel()
	for text, want := range statements {
		if statement, err := parse(text); err != nil || fmt.Sprintf("%T", statement) != "*syntax."+want {
			t.Errorf("%s\ngives %T, %v; want a %s", text, statement, err, want)
		}
	}
}

func outline(n *syntax.Node) string {
	if len(n.Args) == 0 {
		return n.Text
	}
	parts := []string{n.Text}
	for _, arg := range n.Args {
		parts = append(parts, outline(arg))
	}
	return "(" + strings.Join(parts, " ") + ")"
}

func treeOf(text string) (*syntax.Node, error) {
	statement, err := parse("SELECT " + text)
	if err != nil {
		return nil, err
	}
	return statement.(*syntax.Query).First.Select.Items[0].Value.Tree()
}

func TestOperatorsBindAsInSQL(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"a OR b AND NOT c = d":                 "(OR a (AND b (NOT (= c d))))",
		"1 - 2 - 3 * -x.y[4]":                  "(- (- 1 2) (* 3 (- ([] (y x) 4))))",
		"a NOT BETWEEN 1 AND 2 AND b":          "(AND (NOT (AND (>= a 1) (<= a 2))) b)",
		"a + 1 is not null":                    "(NOT (IS NULL (+ a 1)))",
		"a IS DISTINCT FROM b":                 "(NOT (IS NOT DISTINCT FROM a b))",
		"CASE a WHEN 1 THEN 'it''s' END":       "(CASE (= a 1) it's NULL)",
		"CASE WHEN a THEN b WHEN c THEN d END": "(CASE a b c d NULL)",
		"trim(TRAILING 'x' FROM a) || left(a)": "(|| (RTRIM a x) (LEFT a))",
		"- -1 /* ; */ != 2 -- ;":               "(<> (- -1) 2)",
	} {
		if tree, err := treeOf(text); err != nil {
			t.Errorf("%s: %v", text, err)
		} else if outline(tree) != want {
			t.Errorf("%s is %s, want %s", text, outline(tree), want)
		}
	}
}

var mistakes = map[string]string{
	"":                                      "line 1, column 1: expected SELECT, INSERT,",
	"SELEC 1":                               `, but found "SELEC"`,
	"SELECT a,\r\n  FROM t":                 "line 2, column 3: expected an expression, but found FROM",
	"SELECT (1 + 2":                         `line 1, column 14: expected ")", but found the end of the statement`,
	"SELECT 'é' + ":                         "line 1, column 13: expected an expression, but found the end",
	"SELECT a b c":                          `line 1, column 12: did not expect "c" here`,
	"SELECT a IS 3":                         "expected NULL, TRUE, FALSE or DISTINCT FROM",
	"SELECT * FROM t GROUP a":               `expected BY, but found "a"`,
	"SELECT * FROM order":                   "ORDER, a reserved word",
	"CREATE TABLE t (a INT, from INT)":      "column 24: expected a column, WATERMARK or PRIMARY KEY, but found FROM, a reserved word",
	"CREATE TABLE t (a)":                    "column 18: expected a type",
	"CREATE TABLE t (a INT PRIMARY KEY)":    "expected NOT ENFORCED",
	"CREATE TABLE t WITH (topic = 'a')":     "expected an option, as in 'topic' = 'orders'",
	"SELECT 'abc":                           "column 8: this string is never closed",
	"SELECT 1 /* x":                         "column 10: this comment is never closed",
	`SELECT "a"`:                            "write 'a string' or `a name`",
	"SELECT 12abc":                          `"12abc" is not a number`,
	"SELECT '\xe9'":                         "not UTF-8",
	"\xff\xfeS\x00":                         "UTF-16",
	"SELECT INTERVAL 5 DAY":                 "as in INTERVAL '5' MINUTE",
	"CREATE VIEW v AS SELECT 1":             "CREATE VIEW is not supported",
	"DELETE FROM t":                         "DELETE is not supported",
	"SELECT RANK() OVER (ORDER BY a)":       "column 15: OVER (ranking and running totals) is not supported",
	"SELECT 1 EXCEPT SELECT 2":              "EXCEPT is not supported",
	"SELECT * FROM t, UNNEST(a)":            "UNNEST is not supported",
	"SELECT * FROM t WHERE a IN (SELECT 1)": "a subquery is supported only in FROM and WITH",
	"EXPLAIN SHOW JOBS":                     "EXPLAIN takes a SELECT",
}

func TestErrorsGiveThePlaceAndTheCause(t *testing.T) {
	t.Parallel()
	for text, want := range mistakes {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\ngives %v\nwant  %s", text, err, want)
		}
	}
}

func TestDeepAndLongStatementsAreRefused(t *testing.T) {
	t.Parallel()
	const deep = syntax.MaxNesting + 1
	for text, want := range map[string]string{
		"SELECT " + strings.Repeat("(", deep):                      "nested more than",
		"SELECT " + strings.Repeat("a[", deep):                     "nested more than",
		"SELECT " + strings.Repeat("CASE WHEN a.end THEN ", deep):  "nested more than",
		"SELECT " + strings.Repeat("position (", deep):             "nested more than",
		"SELECT * FROM " + strings.Repeat("(SELECT 1 FROM", deep):  "nested more than",
		"CREATE TABLE t (a " + strings.Repeat("ARRAY<", deep):      "nested more than",
		strings.Repeat("EXPLAIN ", deep):                           "column 9: did not expect",
		"SELECT 1" + strings.Repeat(" ", syntax.MaxStatementBytes): "and may have",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %s", text, err, want)
		}
	}
	for text, want := range map[string]string{
		strings.Repeat("NOT ", syntax.MaxDepth+1) + "a": "operators deep",
		"a" + strings.Repeat("+1", syntax.MaxDepth+1):   "operators deep",
		"a" + strings.Repeat(" BETWEEN 1 AND 2", 40):    "parts",
	} {
		if _, err := treeOf(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %s", text, err, want)
		}
	}
}

// A parser that tried each alternative in turn would not finish these.
func TestAMistakeAtTheGreatestDepthIsFound(t *testing.T) {
	t.Parallel()
	for _, opener := range []string{"(", "f(", "CASE WHEN ", "a IN (", "* FROM (SELECT "} {
		if _, err := parse("SELECT " + strings.Repeat(opener, syntax.MaxNesting) + "WHERE"); err == nil || !strings.Contains(err.Error(), "WHERE") {
			t.Errorf("within %q: %v", opener, err)
		}
	}
}

func TestSplitKeepsPlaces(t *testing.T) {
	t.Parallel()
	ended, rest := syntax.Split("\ufeff-- a; comment\r\nSELECT ';' AS `;`;;\r\n\r\n  SELECT\r\n 1 +; SELECT 'open;")
	if len(ended) != 2 || ended[0].Text != "SELECT ';' AS `;`" || rest.Text != "SELECT 'open;" {
		t.Fatalf("got %+v and %+v", ended, rest)
	}
	if _, err := syntax.Parse(ended[1]); err == nil || !strings.HasPrefix(err.Error(), "line 5, column 5: ") {
		t.Errorf("the second statement gives %v", err)
	}
	if _, rest := syntax.Split("SELECT 1; -- done\n/* really */"); rest.Text != "" {
		t.Errorf("comments are left over as %q", rest.Text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range statements {
		f.Add(text)
	}
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, script string) {
		ended, rest := syntax.Split(script)
		for _, source := range append(ended, rest) {
			statement, err := syntax.Parse(source)
			if mistake, ok := errors.AsType[*syntax.Error](err); err != nil && (!ok || mistake.Pos.Line < 1 || mistake.Pos.Column < 1) {
				t.Fatalf("an error with no place: %v", err)
			}
			query, ok := statement.(*syntax.Query)
			if !ok || query.First.Select == nil || query.First.Select.Items[0].Value == nil {
				continue
			}
			written := query.First.Select.Items[0].Value
			if tree, err := written.Tree(); err == nil && len(source.Text) < syntax.MaxStatementBytes/2 {
				if again, err := treeOf(written.String()); err != nil || outline(again) != outline(tree) {
					t.Fatalf("%q is written as %q, which reads otherwise: %v", source.Text, written, err)
				}
			}
		}
	})
}
