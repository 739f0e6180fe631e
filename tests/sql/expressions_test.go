//go:build clients

package sql_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// text is one meaning in two spellings. SQLite has times as milliseconds, and booleans as 0 and 1.
type text struct{ ours, sqlite string }

func same(s string) text { return text{s, s} }

// spell fills two formats with the parts' spellings.
func spell(ours, sqlite string, parts ...text) text {
	var a, b []any
	for _, part := range parts {
		a, b = append(a, part.ours), append(b, part.sqlite)
	}
	return text{fmt.Sprintf(ours, a...), fmt.Sprintf(sqlite, b...)}
}

func both(format string, parts ...text) text { return spell(format, format, parts...) }

func list(parts []text, separator string) text {
	return both(strings.TrimSuffix(strings.Repeat("%s"+separator, len(parts)), separator), parts...)
}

type kind int

// Doubles are multiples of a small power of two, so that their sums are exact in any order.
const (
	integer kind = iota
	double
	str
	boolean
	moment
	kinds
)

type column struct {
	name string
	kind kind
}

type generator struct {
	*rand.Rand
	names int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func ofKind(columns []column, k kind) (found []column) {
	for _, c := range columns {
		if c.kind == k {
			found = append(found, c)
		}
	}
	return found
}

var words = []string{"", "a", "b", "ab", "Ab", " a b ", "a%", "né", "it's"}

func seconds(n int) text { return text{fmt.Sprintf("INTERVAL '%d' SECOND", n), fmt.Sprint(n * 1000)} }

func (g *generator) literal(k kind) text {
	switch k {
	case integer:
		return same(fmt.Sprintf("(%d)", g.IntN(9)-3))
	case double:
		return same(fmt.Sprintf("(%.2f)", float64(g.IntN(33)-12)/4))
	case str:
		return same("'" + strings.ReplaceAll(pick(g, words...), "'", "''") + "'")
	case boolean:
		return same(pick(g, "TRUE", "FALSE"))
	}
	at := epoch.Add(randomSpan(g))
	return text{at.Format("TIMESTAMP '2006-01-02 15:04:05'"), fmt.Sprint(at.UnixMilli())}
}

func (g *generator) leaf(columns []column, k kind) text {
	switch found := ofKind(columns, k); {
	case found != nil && g.chance(80):
		return same(pick(g, found...).name)
	case g.chance(10):
		return spell("CAST(NULL AS %s)", "NULL%.0s", same([]string{"INT", "DOUBLE", "STRING", "BOOLEAN", "TIMESTAMP"}[k]))
	}
	return g.literal(k)
}

// forms have an argument for each letter after the colon: Integer, Double, String, Boolean, Moment, or the result's own Kind.
// A second spelling, after a bar, is SQLite's.
var forms = map[kind][]string{
	integer: {
		"(%s + %s):II", "(%s - %s * 2):II", "(%s * (%s %% 5)):II", "(%s / NULLIF(%s, 0)):II", "(%s %% NULLIF(%s, 0)):II", "(- %s):I", "ABS(%s):I", "SIGN(%s):I",
		"CHAR_LENGTH(%s) ¦ LENGTH(%s):S", "POSITION(%s IN %s) ¦ INSTR(%[2]s, %[1]s):SS", "CAST(%s AS INT):D", "CAST(%s AS INT):B",
		"TIMESTAMPDIFF(SECOND, %s, %s) ¦ ((%[2]s - %[1]s) / 1000):MM", "MINUTE(%s) ¦ CAST(strftime('%%M', %s / 1000, 'unixepoch') AS INT):M",
	},
	double: {"(%s + %s):DD", "(%s - %s):ID", "(%s * (%s %% 4)):DI", "(%s / 2):D", "ABS(%s):D", "CAST(%s AS DOUBLE):I", "ROUND(%s):D", "FLOOR(%s):D", "CEIL(%s):D"},
	str: {
		"(%s || %s):SS", "UPPER(REPLACE(%s, 'é', 'e')):S", "LOWER(REPLACE(%s, 'é', 'e')):S", "TRIM(%s):S", "TRIM(LEADING 'a' FROM %s) ¦ LTRIM(%s, 'a'):S",
		"REPLACE(%s, 'a', %s):SS", "SUBSTR(%s, ABS(%s) %% 3 + 1):SI", "SUBSTRING(%s FROM 2 FOR ABS(%s)) ¦ SUBSTR(%s, 2, ABS(%s)):SI", "CAST(%s AS STRING) ¦ CAST(%s AS TEXT):I",
		"DATE_FORMAT(%s, 'HH:mm:ss') ¦ strftime('%%H:%%M:%%S', %s / 1000, 'unixepoch'):M",
	},
	boolean: {
		"(%s AND %s):BB", "(%s OR %s):BB", "(%s OR %s AND NOT %s):BBB", "(NOT %s):B", "(%s IS NOT TRUE):B", "(%s IS FALSE):B", "(%s < %s):ID",
		"(%s LIKE 'a%%'):S", "(%s NOT LIKE '%%_b%%'):S", "(%s LIKE '%%!%%' ESCAPE '!'):S", "(%s LIKE %s):SS",
	},
	moment: {"(%s + INTERVAL '7' SECOND) ¦ (%s + 7000):M", "FLOOR(%s TO MINUTE) ¦ (%s / 60000 * 60000):M", "TIMESTAMPADD(SECOND, %s, %s) ¦ (%s * 1000 + %s):IM"},
}

var (
	anyKindForms = []string{
		"CASE WHEN %s THEN %s END:BK", "CASE WHEN %s THEN %s WHEN %s THEN %s ELSE %s END:BKBKK", "CASE %s WHEN %s THEN %s ELSE %s END:IIKK",
		"COALESCE(%s, %s):KK", "NULLIF(%s, %s):KK", "GREATEST(%s, %s) ¦ MAX(%s, %s):KK", "LEAST(%s, %s) ¦ MIN(%s, %s):KK",
	}
	comparisons = []string{
		"(%s = %s):KK", "(%s <> %s):KK", "(%s < %s):KK", "(%s <= %s):KK", "(%s > %s):KK", "(%s >= %s):KK", "(%s IS NULL):K", "(%s IS NOT NULL):K",
		"(%s IS DISTINCT FROM %s) ¦ (%s IS NOT %s):KK", "(%s BETWEEN %s AND %s):KKK", "(%s NOT BETWEEN %s AND %s):KKK", "(%s IN (%s, %s)):KKK", "(%s NOT IN (%s, %s)):KKK",
	}
)

func (g *generator) expression(columns []column, k kind, depth int) text {
	if depth == 0 || g.chance(25) {
		return g.leaf(columns, k)
	}
	form := pick(g, forms[k]...)
	if k == boolean && g.chance(55) {
		form, k = pick(g, comparisons...), kind(g.IntN(int(kinds)))
	} else if g.chance(20) {
		form = pick(g, anyKindForms...)
	}
	colon := strings.LastIndex(form, ":")
	var args []text
	for _, letter := range form[colon+1:] {
		argKind := kind(strings.IndexRune("IDSBM", letter))
		if letter == 'K' {
			argKind = k
		}
		args = append(args, g.expression(columns, argKind, depth-1))
	}
	if ours, sqlite, differ := strings.Cut(form[:colon], " ¦ "); differ {
		return spell(ours, sqlite, args...)
	}
	return both(form[:colon], args...)
}

// condition holds for a fair share of rows, unlike most random ones.
func (g *generator) condition(columns []column) text {
	if g.chance(60) {
		return both("(%s IS NOT FALSE OR %s)", g.expression(columns, boolean, 2), g.expression(columns, boolean, 1))
	}
	return g.expression(columns, boolean, 2)
}

func (g *generator) aggregate(columns []column, k kind) text {
	name, of := pick(g, "MIN", "MAX"), k
	if k == integer && g.chance(50) {
		name, of = "COUNT", kind(g.IntN(int(kinds)))
	} else if k <= double && g.chance(60) {
		name = "SUM"
	}
	call := both(name+"("+pick(g, "", "", "DISTINCT ")+"%s)", g.expression(columns, of, 1))
	if name == "COUNT" && g.chance(40) {
		call = same("COUNT(*)")
	}
	if g.chance(15) {
		return both("%s FILTER (WHERE %s)", call, g.expression(columns, boolean, 1))
	}
	return call
}
