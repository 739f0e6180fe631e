package format

import (
	"fmt"
	"slices"
)

// Limits on comparing two schemas.
const (
	maxProblems        = 50
	maxComparisonSteps = 1_000_000
	maxComparisonDepth = 2000
)

// problem is a reason why a reader cannot read a writer's data. Its path starts at the types compared.
type problem struct{ path, text string }

func problemf(format string, args ...any) []problem {
	return []problem{{text: shorten(fmt.Sprintf(format, args...), 400)}}
}

// within moves problems into a field, or with "[]" into the elements of a collection.
func within(name string, problems []problem) []problem {
	var moved []problem
	for _, p := range problems {
		moved = append(moved, problem{joinPath(name, p.path), p.text})
	}
	return moved
}

// findings gathers problems without repeats, up to the limit.
type findings []problem

func (f *findings) add(problems []problem) {
	for _, p := range problems {
		if len(*f) < maxProblems && !slices.Contains(*f, p) {
			*f = append(*f, p)
		}
	}
}

// comparison applies a language's rules once to each pair of types, so that shared and recursive ones cost no more.
type comparison[T comparable] struct {
	rules        func(c *comparison[T], reader, writer T) []problem
	done         map[[2]T][]problem
	steps, depth int
}

func newComparison[T comparable](rules func(c *comparison[T], reader, writer T) []problem) *comparison[T] {
	return &comparison[T]{rules: rules, done: map[[2]T][]problem{}}
}

func (c *comparison[T]) compare(reader, writer T) []problem {
	if c.depth >= maxComparisonDepth {
		c.steps = maxComparisonSteps
	}
	pair := [2]T{reader, writer}
	problems, done := c.done[pair]
	if !c.spend(1+len(problems)) || done {
		return problems
	}
	c.done[pair] = nil // a pair that is met inside itself is taken to be compatible there
	c.depth++
	problems = c.rules(c, reader, writer)
	c.depth--
	c.done[pair] = problems
	c.spend(len(problems))
	return problems
}

// spend reports whether the comparison may go on. Once it may not, its results mean nothing, and report says so.
func (c *comparison[T]) spend(steps int) bool {
	c.steps += steps
	return c.steps <= maxComparisonSteps
}

func (c *comparison[T]) report(problems []problem) []string {
	if !c.spend(0) {
		return []string{fmt.Sprintf("the schemas take more than %d steps to compare", maxComparisonSteps)}
	}
	var lines []string
	for _, p := range problems {
		if p.path == "" {
			lines = append(lines, "at the top: "+p.text)
		} else {
			lines = append(lines, fmt.Sprintf("field %q: %s", p.path, p.text))
		}
	}
	return lines
}

func otherKind(reader, writer Schema) []string {
	return []string{fmt.Sprintf("the reader is %s, but the writer is %s", reader.Kind(), writer.Kind())}
}
