package format

import (
	"cmp"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A value fits a schema if it fits each of its parts: its own keywords, what it refers to, all of allOf, and a branch
// of anyOf and of oneOf. A reader is compatible if each of its parts reads some part of the writer.
type jsonPart struct {
	*jsonschema.Schema
	facet jsonFacet
	// types narrows a writer, so that each type in a list can be matched with its own branch of the reader.
	types jsonTypes
}

type jsonFacet uint8

const (
	wholeSchema jsonFacet = iota
	ownKeywords
	anyOfBranches
	oneOfBranches
)

type jsonComparison = comparison[jsonPart]

func whole(s *jsonschema.Schema) jsonPart { return jsonPart{s, wholeSchema, jsonAny} }

func (p jsonPart) with(s *jsonschema.Schema, facet jsonFacet) jsonPart {
	return jsonPart{s, facet, p.types}
}

func (p jsonPart) parts() []jsonPart {
	var parts []jsonPart
	for _, s := range asSchemas(references(p.Schema), p.AllOf) {
		parts = append(parts, p.with(s, wholeSchema))
	}
	if p.AnyOf != nil {
		parts = append(parts, p.with(p.Schema, anyOfBranches))
	}
	if p.OneOf != nil {
		parts = append(parts, p.with(p.Schema, oneOfBranches))
	}
	// The first part gives the reasons when none fits, so it should be the one that says most.
	if own := p.with(p.Schema, ownKeywords); p.Types != nil || p.Properties != nil {
		return slices.Insert(parts, 0, own)
	}
	return append(parts, p.with(p.Schema, ownKeywords))
}

func (p jsonPart) branches() []*jsonschema.Schema {
	switch p.facet {
	case anyOfBranches:
		return p.AnyOf
	case oneOfBranches:
		return p.OneOf
	}
	return nil
}

// Reads follows Confluent's rules, and like them leaves out format, if, contains, propertyNames and the unevaluated keywords.
func (s *jsonSchema) Reads(writer Schema) []string {
	other, ok := writer.(*jsonSchema)
	if !ok {
		return otherKind(s, writer)
	}
	c := newComparison(compareJSON)
	return c.report(c.compare(whole(s.root), whole(other.root)))
}

func compareJSON(c *jsonComparison, reader, writer jsonPart) []problem {
	var found findings
	switch {
	case !c.spend(len(reader.AllOf) + len(writer.AllOf) + len(reader.branches()) + len(writer.branches())):
	case reader.Bool != nil && *reader.Bool:
	case reader.facet == wholeSchema:
		for _, part := range reader.parts() {
			found.add(c.compare(part, writer))
		}
	case writer.branches() != nil:
		for _, branch := range writer.branches() {
			found.add(c.compare(reader, writer.with(branch, wholeSchema)))
		}
	case writer.facet == ownKeywords && reader.facet == ownKeywords:
		return compareKeywords(c, reader.Schema, writer.Schema, writer.types)
	case writer.facet == ownKeywords:
		for t := jsonNull; t <= jsonObject; t <<= 1 {
			if t&writer.types&typesOf(writer.Schema) != 0 {
				found.add(compareWithBranches(c, reader, jsonPart{writer.Schema, ownKeywords, t}))
			}
		}
	case reader.branches() != nil && compareWithBranches(c, reader, writer) == nil:
	default:
		for _, part := range writer.parts() {
			problems := c.compare(reader, part)
			if len(problems) == 0 {
				return nil
			} else if found == nil {
				found = problems
			}
		}
	}
	return found
}

// compareWithBranches reports the problems of the branch that was likeliest meant to match: one that names a field, and has fewest.
func compareWithBranches(c *jsonComparison, reader, writer jsonPart) []problem {
	branches := reader.branches()
	// Branches seldom move, so trying the same place first saves comparing every pair.
	if place := slices.IndexFunc(branches, func(s *jsonschema.Schema) bool { return s.Location == writer.Location }); place >= 0 {
		if len(c.compare(whole(branches[place]), writer)) == 0 {
			return nil
		}
	}
	var closest []problem
	for _, branch := range branches {
		problems := c.compare(whole(branch), writer)
		if len(problems) == 0 {
			return nil
		}
		if closest == nil || cmp.Or(cmp.Compare(min(1, len(closest[0].path)), min(1, len(problems[0].path))), len(problems)-len(closest)) < 0 {
			closest = problems
		}
	}
	return closest
}
