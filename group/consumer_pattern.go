package group

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxPatternSteps bounds the memory that compiling takes, and the time that a match takes.
	maxPatternSteps = 50_000
	// matchInterval is the least time between two passes over the topics for a group's patterns.
	matchInterval = time.Second
)

func checkPattern(pattern string) error {
	if len(pattern) > maxStringBytes {
		return protocol.Errorf(kerr.InvalidRegularExpression, "the regular expression is longer than 32,767 bytes")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return protocol.Errorf(kerr.InvalidRegularExpression, "%.200q is not in RE2's syntax: %.300v", pattern, err)
	}
	if patternSteps(parsed) > maxPatternSteps {
		return protocol.Errorf(kerr.InvalidRegularExpression, "%.200q repeats too much: written out, it has more than %d steps", pattern, maxPatternSteps)
	}
	return nil
}

// patternSteps counts a pattern's characters and operators, with its repeats written out.
func patternSteps(pattern *syntax.Regexp) int {
	steps := 1
	if pattern.Op == syntax.OpLiteral {
		steps = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		steps += patternSteps(part)
	}
	if pattern.Op == syntax.OpRepeat {
		steps *= max(pattern.Min, pattern.Max, 1)
	}
	return steps
}

// matchPatterns keeps the topics of the group's patterns up to date at a member's heartbeat, and
// reports whether any changed. A pattern that is new, or that gives the member a topic which it
// may not describe, is matched at once.
func (g *consumerGroup) matchPatterns(m *consumer, mayDescribe func(string) bool, repatterned bool) (changed bool) {
	unchecked := mayDescribe != nil && (m.mayDescribe == nil || repatterned)
	m.mayDescribe = mayDescribe
	if repatterned {
		g.dropUnusedPatterns()
	}
	if len(g.patternUsers) == 0 {
		return false
	}
	if g.matchedView != g.c.topicsView && g.c.now.Sub(g.matchedAt) >= matchInterval {
		g.matchedView, g.matchedAt = g.c.topicsView, g.c.now
		for _, pattern := range sortedKeys(g.patternUsers) {
			changed = g.match(pattern) || changed
		}
		return changed
	}
	topics, matched := g.matches[m.pattern]
	forbidden := func(topic string) bool { return !mayDescribe(topic) }
	return m.pattern != "" && (!matched || unchecked && slices.ContainsFunc(topics, forbidden)) && g.match(m.pattern)
}

// match stores a pattern's topics if they have changed. As they are stored once for all its
// users, they are those that every one of them may describe.
func (g *consumerGroup) match(pattern string) (changed bool) {
	var rights []func(string) bool
	for _, m := range g.members {
		if m.pattern == pattern && m.mayDescribe != nil {
			rights = append(rights, m.mayDescribe)
		}
	}
	var topics []string
	if compiled, err := regexp.Compile(pattern); err == nil { // only a foreign record holds one that fails
		compiled.Longest()
		for topic := range g.c.topics.All() {
			forbids := func(mayDescribe func(string) bool) bool { return !mayDescribe(topic.Name) }
			if compiled.FindString(topic.Name) == topic.Name && !slices.ContainsFunc(rights, forbids) {
				topics = append(topics, topic.Name)
			}
		}
	}
	old, stored := g.matches[pattern]
	if changed = !slices.Equal(old, topics); changed || !stored {
		g.storeMatches(pattern, topics)
	}
	return changed
}

// dropUnusedPatterns follows the loss of a pattern's user, whose rights may have kept topics from the rest.
func (g *consumerGroup) dropUnusedPatterns() {
	g.matchedView = 0
	for _, pattern := range sortedKeys(g.matches) {
		if g.patternUsers[pattern] == 0 {
			g.c.write(recordKey(consumerPatternKeyType, g.id, pattern), nil)
		}
	}
}
