package schema

import (
	"fmt"
	"slices"
	"strings"
)

// A level says which schemas must read each other.
type level string

const (
	backward level = "BACKWARD"
	none     level = "NONE"
)

var levels = []level{none, backward, "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}

func (l level) newReadsOld() bool  { return l != none && !strings.HasPrefix(string(l), "FORWARD") }
func (l level) oldReadsNew() bool  { return l != none && !strings.HasPrefix(string(l), "BACKWARD") }
func (l level) isTransitive() bool { return strings.HasSuffix(string(l), "_TRANSITIVE") }

// maxProblems bounds what one answer lists.
const maxProblems = 50

func (c *call) versionsToCheck() []version {
	versions := c.state.versionsOf(c.Subject, false)
	if c.state.settingsFor(c.Subject).Level.isTransitive() {
		return versions
	}
	return versions[max(len(versions)-1, 0):]
}

// incompatibilities lists the problems with the newest of the versions that has any.
func (c *call) incompatibilities(s *candidate, versions []version) (problems []string, _ error) {
	level := c.state.settingsFor(c.Subject).Level
	for _, v := range slices.Backward(versions) {
		if level == none || len(problems) > 0 {
			break
		}
		if err := c.ctx.Err(); err != nil {
			return nil, fmt.Errorf("checking against version %d: %w", v.Number, err)
		}
		stored := c.state.definition(v.ID)
		if stored.Kind != s.Kind {
			return []string{fmt.Sprintf("the new schema is of type %s, and version %d of type %s", s.Kind, v.Number, stored.Kind)}, nil
		}
		old, err := c.parseStored(stored)
		if err != nil {
			return nil, err
		}
		if level.newReadsOld() {
			for _, problem := range s.parsed.Reads(old) {
				problems = append(problems, fmt.Sprintf("the new schema cannot read version %d: %s", v.Number, problem))
			}
		}
		if level.oldReadsNew() {
			for _, problem := range old.Reads(s.parsed) {
				problems = append(problems, fmt.Sprintf("version %d cannot read the new schema: %s", v.Number, problem))
			}
		}
	}
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	return problems, nil
}

func checkAgainstSubject(c *call) (any, error) { return c.verdict(c.versionsToCheck()) }

func checkAgainstVersion(c *call) (any, error) {
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	found, err := c.state.findVersion(c.Subject, number, false)
	switch {
	case err == nil:
		return c.verdict([]version{found})
	case number == latest: // Anything may be a subject's first schema.
		return c.verdict(nil)
	}
	return nil, versionNotFound(number)
}

func (c *call) verdict(versions []version) (any, error) {
	s, err := c.readCandidate()
	if err != nil {
		return nil, err
	}
	problems, err := c.incompatibilities(s, versions)
	answer := struct {
		Compatible bool     `json:"is_compatible"`
		Messages   []string `json:"messages,omitzero"`
	}{Compatible: len(problems) == 0}
	if c.flag("verbose") {
		answer.Messages = append([]string{}, problems...)
	}
	return answer, err
}
