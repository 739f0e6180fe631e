package format

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// compareKeywords compares what two schemas say themselves, for the writer's values of the given types.
func compareKeywords(c *jsonComparison, reader, writer *jsonschema.Schema, types jsonTypes) []problem {
	own, _ := enumOf(reader)
	written, _ := enumOf(writer)
	if !c.spend(len(own) + len(written) + len(reader.Properties) + len(writer.Properties) + len(reader.Required) + len(writer.Required)) {
		return nil
	}
	if types &= typesOf(writer); types == 0 {
		return nil
	}
	if problems := compareEnums(c, reader, writer, types); problems != nil {
		return problems
	}
	if types&^typesOf(reader) != 0 {
		return problemf("the reader takes %s, and the writer allows %s", typesOf(reader), typesOf(writer))
	}
	var found findings
	if reader.Not != nil && (writer.Not == nil || len(c.compare(whole(writer.Not), whole(reader.Not))) > 0) {
		found.add(problemf(`the reader's "not" refuses more than the writer's`))
	}
	if types&jsonString != 0 {
		found.add(compareCounts("Length", reader.MinLength, writer.MinLength, reader.MaxLength, writer.MaxLength))
		if reader.Pattern != nil && (writer.Pattern == nil || reader.Pattern.String() != writer.Pattern.String()) {
			found.add(problemf("the reader has the pattern %s, and the writer does not", excerpt(reader.Pattern.String())))
		}
	}
	if types&jsonNumber != 0 {
		found.add(compareNumbers(reader, writer))
	}
	if types&jsonArray != 0 {
		found.add(compareArrays(c, reader, writer))
	}
	if types&jsonObject != 0 {
		found.add(compareCounts("Properties", reader.MinProperties, writer.MinProperties, reader.MaxProperties, writer.MaxProperties))
		found.add(compareProperties(c, reader, writer))
		found.add(compareDependencies(c, reader, writer))
	}
	return found
}

func compareEnums(c *jsonComparison, reader, writer *jsonschema.Schema, types jsonTypes) []problem {
	own, limited := enumOf(reader)
	if !limited {
		return nil
	}
	written, limited := enumOf(writer)
	if !limited {
		return problemf("the reader takes only the values of an enum, and the writer has none")
	}
	const bytesPerStep = 64
	text := func(value any) string {
		written := appendValue(nil, value)
		c.spend(len(written) / bytesPerStep)
		return string(written)
	}
	taken := map[string]bool{}
	for _, value := range own {
		taken[text(value)] = true
	}
	for _, value := range written {
		if typeOfValue(value)&types != 0 && !taken[text(value)] {
			return problemf("the reader's enum lacks the writer's %s", excerpt(value))
		}
	}
	return nil
}

func compareCounts(of string, readerLeast, writerLeast, readerMost, writerMost *int) (found []problem) {
	if readerLeast != nil && *readerLeast > *cmp.Or(writerLeast, new(0)) {
		found = problemf("the reader's min%s of %d is above the writer's", of, *readerLeast)
	}
	if readerMost != nil && (writerMost == nil || *readerMost < *writerMost) {
		found = append(found, problemf("the reader's max%s of %d is below the writer's", of, *readerMost)...)
	}
	return found
}

func compareNumbers(reader, writer *jsonschema.Schema) (found findings) {
	// Each of the writer's bounds must lie inside the reader's, which is on the side given by sign.
	bounds := func(name string, sign int, inclusive, exclusive, writerInclusive, writerExclusive *big.Rat) {
		inside := func(own, written *big.Rat, margin int) bool { return written != nil && own.Cmp(written)*sign >= margin }
		if inclusive != nil && !inside(inclusive, writerInclusive, 0) && !inside(inclusive, writerExclusive, 0) ||
			exclusive != nil && !inside(exclusive, writerInclusive, 1) && !inside(exclusive, writerExclusive, 0) {
			found.add(problemf("the reader's %s leaves out numbers that the writer allows", name))
		}
	}
	bounds("minimum", -1, reader.Minimum, reader.ExclusiveMinimum, writer.Minimum, writer.ExclusiveMinimum)
	bounds("maximum", 1, reader.Maximum, reader.ExclusiveMaximum, writer.Maximum, writer.ExclusiveMaximum)
	if reader.MultipleOf != nil && (writer.MultipleOf == nil || !new(big.Rat).Quo(writer.MultipleOf, reader.MultipleOf).IsInt()) {
		found.add(problemf("the reader's multipleOf leaves out numbers that the writer allows"))
	}
	return found
}

func compareArrays(c *jsonComparison, reader, writer *jsonschema.Schema) (found findings) {
	found.add(compareCounts("Items", reader.MinItems, writer.MinItems, reader.MaxItems, writer.MaxItems))
	if reader.UniqueItems && !writer.UniqueItems {
		found.add(problemf("the reader wants uniqueItems, and the writer does not"))
	}
	item := func(s *jsonschema.Schema, i int) jsonPart {
		leading, rest := itemSchemas(s)
		if i < len(leading) {
			return whole(leading[i])
		}
		return whole(rest)
	}
	own, _ := itemSchemas(reader)
	written, _ := itemSchemas(writer)
	for i := range max(len(own), len(written)) + 1 {
		found.add(within("[]", c.compare(item(reader, i), item(writer, i))))
	}
	return found
}

func compareProperties(c *jsonComparison, reader, writer *jsonschema.Schema) (found findings) {
	if !c.spend((len(reader.Properties) + len(writer.Properties) + len(reader.PatternProperties)) * (len(reader.PatternProperties) + len(writer.PatternProperties))) {
		return nil
	}
	names := slices.AppendSeq(sortedKeys(reader.Properties), maps.Keys(writer.Properties))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		own, written := propertySchema(reader, name), propertySchema(writer, name)
		problems := c.compare(whole(own), whole(written))
		switch {
		case len(problems) == 0:
		case written == anything:
			problems = problemf(`the reader constrains it, but the writer lacks it and is open to any value there; close objects with "additionalProperties": false`)
		case own == nothing:
			problems = problemf("the writer has it, but the reader lacks it and takes no additional properties")
		}
		found.add(within(name, problems))
	}
	required := setOf(writer.Required)
	for _, name := range reader.Required {
		if property := reader.Properties[name]; !required[name] && (property == nil || property.Default == nil) {
			found.add(within(name, problemf("the reader requires it without a default, and the writer does not require it")))
		}
	}
	rest := orAnything(reader.AdditionalProperties)
	problems := within("*", c.compare(whole(rest), whole(orAnything(writer.AdditionalProperties))))
	if len(problems) > 0 && rest == nothing {
		problems = problemf("the reader takes no additional properties, and the writer allows them")
	}
	found.add(problems)
	own, written := patternSchemas(reader), patternSchemas(writer)
	for _, text := range slices.Concat(sortedKeys(own), sortedKeys(written)) {
		found.add(within(text, c.compare(whole(cmp.Or(own[text], rest)), whole(cmp.Or(written[text], orAnything(writer.AdditionalProperties))))))
	}
	return found
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func patternSchemas(s *jsonschema.Schema) map[string]*jsonschema.Schema {
	byText := map[string]*jsonschema.Schema{}
	for expression, schema := range s.PatternProperties {
		byText[expression.String()] = schema
	}
	return byText
}

// propertySchema returns the schema that an object gives a property: by its name, by a pattern, or as an additional one.
func propertySchema(object *jsonschema.Schema, name string) *jsonschema.Schema {
	if named := object.Properties[name]; named != nil {
		return named
	}
	var first jsonschema.Regexp
	for expression := range object.PatternProperties {
		if expression.MatchString(name) && (first == nil || expression.String() < first.String()) {
			first = expression
		}
	}
	return cmp.Or(object.PatternProperties[first], orAnything(object.AdditionalProperties))
}

func compareDependencies(c *jsonComparison, reader, writer *jsonschema.Schema) (found findings) {
	names := slices.Concat(sortedKeys(reader.Dependencies), sortedKeys(reader.DependentRequired), sortedKeys(reader.DependentSchemas))
	for _, name := range names {
		ownNames, ownSchema := dependency(reader, name)
		writtenNames, writtenSchema := dependency(writer, name)
		if !c.spend(len(ownNames) + len(writtenNames)) {
			break
		}
		guaranteed := setOf(writtenNames)
		for _, needed := range ownNames {
			if !guaranteed[needed] {
				found.add(within(needed, problemf("the reader requires it along with %s, and the writer does not", excerpt(name))))
			}
		}
		if len(c.compare(whole(ownSchema), whole(writtenSchema))) > 0 {
			found.add(within(name, problemf("the reader's schema that depends on it is narrower than the writer's")))
		}
	}
	return found
}

// dependency returns what an object needs once it has a property, in the keywords of any draft.
func dependency(object *jsonschema.Schema, name string) ([]string, *jsonschema.Schema) {
	names, _ := object.Dependencies[name].([]string)
	return slices.Concat(names, object.DependentRequired[name]), cmp.Or(object.DependentSchemas[name], orAnything(object.Dependencies[name]))
}
