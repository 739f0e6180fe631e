//go:build clients

package sql_test

import (
	"fmt"
	"slices"
	"strings"
)

// relation is what can follow FROM.
type relation struct {
	text
	columns []column
	// time is its event time, if a running query would have one.
	time string
	// bounds are the window's start and end, and partition a session's key.
	bounds, partition []column
}

// query is a SELECT, whose columns are c0, c1 and so on.
type query struct {
	text
	kinds []kind
	// windowed says that c0 and c1 are a window's bounds.
	windowed bool
}

func qualified(alias string, columns []column) (named []column) {
	for _, c := range columns {
		named = append(named, column{alias + "." + c.name, c.kind})
	}
	return named
}

func (g *generator) events() relation {
	alias := g.name("t")
	return relation{text: same(pick(g, "a", "b") + " AS " + alias), columns: qualified(alias, eventColumns), time: alias + ".ts"}
}

func (g *generator) windows() relation {
	table, alias := same(pick(g, "a", "b")), g.name("w")
	input := spell("TABLE %s", "%s", table)
	if g.chance(20) {
		input = both("(SELECT * FROM %s WHERE %s)", table, g.condition(eventColumns))
	}
	r := relation{bounds: qualified(alias, []column{{"window_start", moment}, {"window_end", moment}})}
	size, slide, offset := seconds(pick(g, 30, 60, 100)), seconds(pick(g, 20, 30, 45)), seconds(pick(g, 0, 0, 7, -11))
	switch g.IntN(3) {
	case 0:
		r.text = spell("TABLE(TUMBLE(%s, DESCRIPTOR(ts), %s, %s))",
			"(SELECT *, ts - (ts - %[3]s) %% %[2]s AS window_start, ts - (ts - %[3]s) %% %[2]s + %[2]s AS window_end FROM %[1]s)", input, size, offset)
	case 1:
		r.text = spell("TABLE(HOP(%s, DESCRIPTOR(ts), %s, %s, %s))",
			`(SELECT * FROM (SELECT e.*, ts - (ts - %[4]s) %% %[2]s - n * %[2]s AS window_start, ts - (ts - %[4]s) %% %[2]s - n * %[2]s + %[3]s AS window_end
			FROM %[1]s AS e, numbers) WHERE ts < window_end)`, input, slide, size, offset)
	default:
		key, by := same("1"), same("")
		if g.chance(80) {
			partition := pick(g, eventColumns[1:3]...)
			key, by, r.partition = same(partition.name), same(" PARTITION BY "+partition.name), qualified(alias, []column{partition})
		}
		r.text = spell("TABLE(SESSION(%s%s, DESCRIPTOR(ts), %s))%.0s",
			`(SELECT *, MIN(ts) OVER s AS window_start, MAX(ts) OVER s + %[3]s AS window_end FROM (
				SELECT *, SUM(opens) OVER (PARTITION BY %[4]s ORDER BY ts) AS session FROM (
					SELECT *, ts - LAG(ts) OVER (PARTITION BY %[4]s ORDER BY ts) < %[3]s IS NOT TRUE AS opens FROM %[1]s))
			WINDOW s AS (PARTITION BY %[4]s, session))%.0[2]s`, input, by, seconds(pick(g, 5, 10, 20)), key)
	}
	r.text, r.columns = both("%s AS "+alias, r.text), append(qualified(alias, eventColumns), r.bounds...)
	return r
}

func (g *generator) subquery(q query) relation {
	alias := g.name("q")
	r := relation{text: both("(%s) AS "+alias, q.text)}
	for i, k := range q.kinds {
		r.columns = append(r.columns, column{fmt.Sprintf("%s.c%d", alias, i), k})
	}
	if q.windowed {
		r.bounds = r.columns[:2]
	}
	return r
}

func (g *generator) relation(depth int) relation {
	switch n := g.IntN(100); {
	case n < 22:
		return g.windows()
	case n < 27:
		alias := g.name("d")
		return relation{text: same("dims AS " + alias), columns: qualified(alias, dimColumns)}
	case n < 50 && depth > 0:
		return g.subquery(g.query(depth-1, nil))
	}
	return g.events()
}

var joinKinds = []string{"JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"}

func (g *generator) equality(l, r relation) text {
	for _, k := range []kind{pick(g, integer, str), integer, str, moment, double, boolean} {
		if a, b := ofKind(l.columns, k), ofKind(r.columns, k); a != nil && b != nil {
			return same(pick(g, a...).name + " = " + pick(g, b...).name)
		}
	}
	return same("TRUE")
}

func (g *generator) join(l relation, depth int) relation {
	if l.time != "" && g.chance(25) {
		return g.lookup(l)
	}
	r := g.relation(depth)
	columns, on := slices.Concat(l.columns, r.columns), g.equality(l, r)
	switch {
	case l.time != "" && r.time != "" && g.chance(70):
		on = both(pick(g, "%s AND %s BETWEEN %s - %s AND %[3]s + %[5]s", "%s AND %s + %[4]s > %[3]s AND %[3]s + %[5]s > %[2]s"),
			on, same(r.time), same(l.time), seconds(pick(g, -5, 0, 10, 30)), seconds(pick(g, 0, 10, 30)))
	case l.bounds != nil && r.bounds != nil:
		on = both("%s AND "+pick(g, l.bounds...).name+" = "+pick(g, r.bounds...).name, pick(g, on, same("TRUE")))
	}
	if g.chance(30) {
		on = both("%s AND %s", on, g.condition(pick(g, columns, l.columns, r.columns)))
	}
	return relation{text: both("%s "+pick(g, joinKinds...)+" %s ON %s", l.text, r.text, on), columns: columns}
}

func (g *generator) lookup(l relation) relation {
	alias, kind := g.name("d"), pick(g, "JOIN", "LEFT JOIN")
	columns := slices.Concat(l.columns, qualified(alias, dimColumns))
	on := same(alias + ".g = " + pick(g, ofKind(l.columns, integer)...).name)
	if g.chance(30) {
		on = both("%s AND %s", on, g.condition(columns))
	}
	ours, sqlite := "PROCTIME()", "dims AS "+alias+" ON %s"
	if g.chance(60) {
		ours = l.time
		sqlite = strings.ReplaceAll("versions AS @ ON %s AND NOT @.deleted AND @.ts = (SELECT MAX(ts) FROM versions WHERE g = @.g AND ts <= "+l.time+")", "@", alias)
	}
	joined := spell("%s "+kind+" dims FOR SYSTEM_TIME AS OF "+ours+" AS "+alias+" ON %s", "%s "+kind+" "+sqlite, l.text, on)
	return relation{text: joined, columns: columns, time: l.time}
}

// query makes a SELECT with columns of the wanted kinds, or of any.
func (g *generator) query(depth int, wanted []kind) query {
	from := g.relation(depth)
	for joins := 0; joins < 2 && g.chance(35-20*joins); joins++ {
		from = g.join(from, max(depth-1, 0))
	}
	clauses := both(" FROM %s", from.text)
	if g.chance(45) {
		clauses = both("%s WHERE %s", clauses, g.condition(from.columns))
	}
	q := query{kinds: wanted}
	var items []text
	item := func(k kind) text { return g.expression(from.columns, k, 3) }
	if g.chance(45) || from.bounds != nil && g.chance(60) {
		var keys []column
		var by []text
		for _, key := range g.groupKeys(from) {
			keys, by = append(keys, key), append(by, same(key.name))
		}
		if q.windowed = wanted == nil && from.bounds != nil && len(keys) >= 2 && keys[0] == from.bounds[0] && keys[1] == from.bounds[1]; q.windowed {
			q.kinds, items = []kind{moment, moment}, slices.Clone(by[:2])
		}
		if g.chance(20) {
			k := kind(g.IntN(int(kinds)))
			// SQLite would read a bare number as a column's.
			if key := both("COALESCE(%s, NULL)", g.expression(from.columns, k, 2)); wanted == nil {
				by, q.kinds, items = append(by, key), append(q.kinds, k), append(items, key)
			}
		}
		item = func(k kind) text {
			if by != nil && g.chance(35) {
				return g.expression(keys, k, 1)
			}
			return both(pick(g, "%s%.0s", "%s%.0s", "COALESCE(%s, %s)"), g.aggregate(from.columns, k), g.leaf(keys, k))
		}
		if by != nil {
			clauses = both("%s GROUP BY %s", clauses, list(by, ", "))
		}
		if g.chance(25) {
			clauses = both("%s HAVING %s "+pick(g, ">", "<=", "<>")+" %s", clauses, g.aggregate(from.columns, integer), g.literal(integer))
		}
	}
	for extra := 1 + g.IntN(3); wanted == nil && extra > 0; extra-- {
		q.kinds = append(q.kinds, pick(g, integer, integer, double, str, str, boolean, moment))
	}
	for i, k := range q.kinds {
		if i >= len(items) {
			items = append(items, item(k))
		}
		items[i] = both(fmt.Sprintf("%%s AS c%d", i), items[i])
	}
	q.text = both("SELECT "+pick(g, "", "", "", "", "", "DISTINCT ")+"%s%s", list(items, ", "), clauses)
	if wanted == nil && depth > 0 && g.chance(12) {
		q.text, q.windowed = both("%s "+pick(g, "UNION ALL", "UNION ALL", "UNION")+" %s", q.text, g.query(depth-1, q.kinds).text), false
	}
	return q
}

func (g *generator) groupKeys(from relation) (keys []column) {
	if from.bounds != nil && g.chance(90) {
		keys = slices.Concat(pick(g, from.bounds, from.bounds, from.bounds[:1], from.bounds[1:]), from.partition)
	}
	for keyed := 0; keyed < 2 && g.chance(45); keyed++ {
		keys = append(keys, pick(g, from.columns...))
	}
	return keys
}

// outermost may add what only that can have: an order, and results that are not exact.
func (g *generator) outermost() (q text, ordered bool) {
	inner := g.query(2, nil)
	switch n := g.IntN(100); {
	case n < 12:
		from := g.subquery(inner)
		key := same(pick(g, from.columns...).name)
		return both("SELECT %s, AVG(%s), SUM(%s) / 3 FROM %s GROUP BY %[1]s", key,
			g.expression(from.columns, pick(g, integer, double), 1), g.expression(from.columns, double, 1), from.text), false
	case n < 35:
		var keys []text
		for _, i := range g.Perm(len(inner.kinds)) {
			keys = append(keys, same(pick(g, fmt.Sprint(i+1), fmt.Sprint("c", i))+pick(g, "", " DESC")+pick(g, "", "", " NULLS FIRST", " NULLS LAST")))
		}
		return both("%s ORDER BY %s"+pick(g, "", " LIMIT 5", " LIMIT 7 OFFSET 2"), inner.text, list(keys, ", ")), true
	}
	return inner.text, false
}
