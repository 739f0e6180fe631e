package syntax

import (
	"cmp"
	"slices"
	"strings"
)

// Kind says what a Node is.
type Kind int

// The kinds of Node, with what their Text is.
const (
	Reference Kind = iota // a name
	FieldOf               // the name after Args[0] and a dot
	Number                // its digits, with any minus sign
	String                // its value
	Constant              // NULL, TRUE or FALSE
	Interval              // the amount; Args are the References of its one or two units
	Cast                  // CAST or TRY_CAST, of Args[0] to Type
	Call                  // an operator, or a function in upper case
)

// Node is a part of an expression. SQL's special spellings are all Calls: x BETWEEN a AND b is AND(>=(x, a), <=(x, b)),
// CASE takes conditions and results in turn and then its ELSE, and a unit of time is a String. So two Nodes can share an argument.
type Node struct {
	Pos  Pos
	Kind Kind
	Text string
	Args []*Node
	Type *Type

	// Of an aggregate.
	Star, Distinct bool
	Filter         *Node

	depth, size int
}

// maxNodes bounds an expression with each shared argument counted every time.
const maxNodes = 100_000

// Tree returns the expression as Nodes.
func (e *Expression) Tree() (*Node, error) {
	var b builder
	node := b.expression(e)
	return node, b.err
}

type builder struct{ err error }

func (b *builder) fail(pos Pos, format string, args ...any) {
	if b.err == nil {
		b.err = Errorf(pos, format, args...)
	}
}

func (b *builder) node(pos Pos, kind Kind, text string, args ...*Node) *Node {
	node := &Node{Pos: pos, Kind: kind, Text: text, Args: args, size: 1}
	for _, arg := range args {
		node.depth, node.size = max(node.depth, arg.depth+1), min(node.size+arg.size, maxNodes+1)
	}
	if node.depth > MaxDepth {
		b.fail(pos, "the expression is more than %d operators deep", MaxDepth)
	}
	if node.size > maxNodes {
		b.fail(pos, "the expression has more than %d parts once its BETWEENs and CASEs are written out", maxNodes)
	}
	return node
}

func (b *builder) call(pos Pos, name string, args ...*Node) *Node {
	return b.node(pos, Call, name, args...)
}

func each[T any](items []T, convert func(T) *Node) []*Node {
	nodes := make([]*Node, len(items))
	for i, item := range items {
		nodes[i] = convert(item)
	}
	return nodes
}

func (b *builder) chain(name string, args []*Node) *Node {
	if len(args) == 1 {
		return args[0]
	}
	return b.call(args[0].Pos, name, args...)
}

func (b *builder) expression(e *Expression) *Node {
	return b.chain("OR", each(e.Any, func(c *conjunction) *Node { return b.chain("AND", each(c.All, b.negation)) }))
}

func (b *builder) negation(n *negation) *Node {
	node := b.sum(n.Left)
	for _, t := range n.Tests {
		switch {
		case t.Is != nil:
			node = b.is(t.Pos, node, t.Is)
		case t.Not != nil:
			node = b.call(t.Pos, "NOT", b.membership(t.Pos, node, t.Not))
		case t.Member != nil:
			node = b.membership(t.Pos, node, t.Member)
		default:
			node = b.call(t.Pos, strings.Replace(t.Operator, "!=", "<>", 1), node, b.sum(t.Right))
		}
	}
	for range n.Nots {
		node = b.call(n.Pos, "NOT", node)
	}
	return node
}

func (b *builder) is(pos Pos, node *Node, is *isTest) *Node {
	if is.DistinctFrom != nil {
		node = b.call(pos, "IS NOT DISTINCT FROM", node, b.sum(is.DistinctFrom))
	} else {
		node = b.call(pos, "IS "+strings.Replace(strings.ToUpper(is.What), "UNKNOWN", "NULL", 1), node)
	}
	if is.Not != (is.DistinctFrom != nil) {
		return b.call(pos, "NOT", node)
	}
	return node
}

func (b *builder) membership(pos Pos, node *Node, m *membership) *Node {
	switch {
	case m.Between != nil:
		return b.call(pos, "AND", b.call(pos, ">=", node, b.sum(m.Between[0])), b.call(pos, "<=", node, b.sum(m.Between[1])))
	case m.In != nil:
		return b.call(pos, "IN", slices.Insert(each(m.In, b.expression), 0, node)...)
	}
	return b.call(pos, "LIKE", slices.Insert(each(m.Like, b.sum), 0, node)...)
}

func (b *builder) sum(s *sum) *Node {
	node := b.product(s.First)
	for _, next := range s.Rest {
		node = b.call(next.Pos, next.Operator, node, b.product(next.Value))
	}
	return node
}

func (b *builder) product(p *product) *Node {
	node := b.operand(p.First)
	for _, next := range p.Rest {
		node = b.call(next.Pos, next.Operator, node, b.operand(next.Value))
	}
	return node
}

func (b *builder) operand(o *operand) *Node {
	node := b.primary(o.Value)
	for _, s := range o.Suffixes {
		if s.Field != nil {
			node = b.node(s.Field.Pos, FieldOf, s.Field.Text, node)
		} else {
			node = b.call(s.Pos, "[]", node, b.expression(s.Index))
		}
	}
	for _, sign := range slices.Backward(o.Signs) {
		// The least BIGINT has no positive twin.
		if sign == "-" && node.Kind == Number && node.Text[0] != '-' {
			node = b.node(o.Pos, Number, "-"+node.Text)
		} else {
			node = b.call(o.Pos, sign, node)
		}
	}
	return node
}

func (b *builder) primary(p *primary) *Node {
	switch {
	case p.Call != nil:
		return b.function(*p.Name, p.Call)
	case p.Name != nil:
		return b.node(p.Pos, Reference, p.Name.Text)
	case p.Number != "":
		return b.node(p.Pos, Number, p.Number)
	case p.Text != nil:
		return b.node(p.Pos, String, p.Text.Value)
	case p.Nested != nil:
		return b.expression(p.Nested)
	case p.Constant != "":
		return b.node(p.Pos, Constant, p.Constant)
	case p.Typed != nil:
		return b.typed(p.Pos, p.Typed)
	case p.Case != nil:
		return b.caseOf(p.Pos, p.Case)
	case p.Position != nil:
		return b.call(p.Pos, "LOCATE", each(p.Position, b.sum)...)
	case p.Row != nil:
		return b.call(p.Pos, "ROW", each(p.Row, b.expression)...)
	}
	return b.call(p.Pos, p.Builder, each(p.Items, b.expression)...)
}

func (b *builder) typed(pos Pos, t *typedText) *Node {
	if t.Type != "" {
		node := b.node(pos, Cast, "CAST", b.node(t.Text.Pos, String, t.Text.Value))
		node.Type = &Type{Pos: pos, Name: t.Type}
		return node
	}
	units := []*Node{b.node(t.Unit.Pos, Reference, t.Unit.Text)}
	if t.To != nil {
		units = append(units, b.node(t.To.Pos, Reference, t.To.Text))
	}
	return b.node(pos, Interval, t.Span.Value, units...)
}

func (b *builder) caseOf(pos Pos, c *caseOf) *Node {
	var args []*Node
	for _, w := range c.Whens {
		args = append(args, b.expression(w.Test), b.expression(w.Then))
	}
	if c.Subject != nil {
		subject := b.expression(c.Subject)
		for i := 0; i < len(args); i += 2 {
			args[i] = b.call(args[i].Pos, "=", subject, args[i])
		}
	}
	otherwise := b.node(pos, Constant, "NULL")
	if c.Else != nil {
		otherwise = b.expression(c.Else)
	}
	return b.call(pos, "CASE", append(args, otherwise)...)
}

// spellings has the words that may part a function's arguments in place of commas.
var spellings = map[string][]string{
	"EXTRACT": {"FROM"}, "TRIM": {"FROM"}, "SUBSTRING": {"FROM", "FOR"}, "FLOOR": {"TO"}, "CEIL": {"TO"}, "CEILING": {"TO"},
}

// unitArguments says which argument of a function is a unit of time, written as a bare word.
var unitArguments = map[string]int{"EXTRACT": 0, "TIMESTAMPADD": 0, "TIMESTAMPDIFF": 0, "FLOOR": 1, "CEIL": 1, "CEILING": 1}

func (b *builder) function(function Name, c *call) *Node {
	pos, name := function.Pos, strings.ToUpper(function.Text)
	var args []*Node
	if c.First != nil {
		args = append(args, b.expression(c.First))
	}
	for i, arg := range c.Rest {
		if words := spellings[name]; arg.Separator != "," && (i >= len(words) || !strings.EqualFold(words[i], arg.Separator)) {
			b.fail(arg.Pos, "expected \",\" or \")\", but found %s", arg.Separator)
		}
		args = append(args, b.expression(arg.Value))
	}
	if i, takesUnit := unitArguments[name]; takesUnit && i < len(args) && args[i].Kind == Reference {
		args[i] = b.node(args[i].Pos, String, args[i].Text)
	}
	kind := Call
	switch casts := name == "CAST" || name == "TRY_CAST"; {
	case casts && (c.As == nil || len(args) != 1):
		b.fail(pos, "write %s(value AS type)", name)
	case casts:
		kind = Cast
	case c.As != nil:
		b.fail(c.As.Pos, "only CAST and TRY_CAST take a type")
	}
	if name == "TRIM" {
		if len(args) == 2 && c.Rest[0].Separator != "," {
			slices.Reverse(args)
		}
		name = cmp.Or(map[string]string{"LEADING": "LTRIM", "TRAILING": "RTRIM"}[c.Side], name)
	} else if c.Side != "" {
		b.fail(pos, "only TRIM takes %s", c.Side)
	}
	node := b.node(pos, kind, name, args...)
	node.Type, node.Star, node.Distinct = c.As, c.Star, c.Distinct
	if c.Filter != nil {
		node.Filter = b.expression(c.Filter)
		node.size += node.Filter.size
	}
	return node
}
