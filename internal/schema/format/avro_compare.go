package format

import (
	"slices"
	"strings"
)

// avroPromotions lists what each type reads besides itself.
var avroPromotions = map[string][]string{
	"long": {"int"}, "float": {"int", "long"}, "double": {"int", "long", "float"}, "bytes": {"string"}, "string": {"bytes"},
}

func (s *avroSchema) Reads(writer Schema) []string {
	other, ok := writer.(*avroSchema)
	if !ok {
		return otherKind(s, writer)
	}
	c := newComparison(compareAvro)
	return c.report(c.compare(s.root, other.root))
}

// compareAvro gives the verdicts of Java's SchemaCompatibility, which Confluent's registry uses. Logical types play no part.
func compareAvro(c *comparison[*avroType], reader, writer *avroType) []problem {
	var found findings
	switch {
	case !c.spend(len(reader.fields) + len(writer.symbols) + len(reader.branches) + len(writer.branches)):
	case writer.kind == "union":
		for _, branch := range writer.branches {
			found.add(c.compare(reader, branch))
		}
	case reader.kind == "union":
		return compareAvroBranches(c, reader, writer)
	case slices.Contains(avroPromotions[reader.kind], writer.kind):
	case reader.kind != writer.kind:
		return problemf("the reader's %s cannot read the writer's %s", reader, writer)
	case reader.element != nil:
		return within("[]", c.compare(reader.element, writer.element))
	case !avroNamesMatch(reader, writer):
		return problemf("the reader's %s has another name than the writer's %s, and no alias for it", reader, writer)
	case reader.size != writer.size:
		return problemf("the reader's %s has %d bytes, and the writer's has %d", reader, reader.size, writer.size)
	case reader.kind == "enum" && reader.attributes["default"] == nil:
		if lacking := slices.DeleteFunc(slices.Clone(writer.symbols), reader.has); len(lacking) > 0 {
			return problemf("the reader's %s has no default, and lacks the writer's %s", reader, strings.Join(lacking, ", "))
		}
	case reader.kind == "record":
		for _, field := range reader.fields {
			found.add(within(field.name, compareAvroField(c, field, writer)))
		}
	}
	return found
}

func (t *avroType) has(fieldOrSymbol string) bool {
	_, ok := t.position[fieldOrSymbol]
	return ok
}

func avroNamesMatch(reader, writer *avroType) bool {
	_, readerName := splitAvroName(reader.name)
	_, writerName := splitAvroName(writer.name)
	_, aliased := slices.BinarySearch(reader.aliases, writer.name)
	return readerName == writerName || aliased
}

// compareAvroBranches reports the problems of the branch that was meant to match, since they name the field.
func compareAvroBranches(c *comparison[*avroType], union, writer *avroType) []problem {
	var closest []problem
	for _, branch := range union.branches {
		alike := branch.kind == writer.kind && avroNamesMatch(branch, writer)
		if !alike && !slices.Contains(avroPromotions[branch.kind], writer.kind) {
			continue
		}
		if closest = c.compare(branch, writer); len(closest) == 0 {
			return nil
		}
	}
	if closest == nil {
		return problemf("the reader's union %s has no branch for the writer's %s", union, writer)
	}
	return closest
}

func compareAvroField(c *comparison[*avroType], field avroField, writer *avroType) []problem {
	if !c.spend(len(field.aliases)) {
		return nil
	}
	var names []string
	for _, name := range append([]string{field.name}, field.aliases...) {
		if writer.has(name) && len(names) < 2 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	switch {
	case len(names) > 1:
		return problemf("through its aliases it stands for both %s and %s of the writer", names[0], names[1])
	case len(names) == 1:
		return c.compare(field.typ, writer.fields[writer.position[names[0]]].typ)
	case !field.hasDefault:
		return problemf("the writer lacks it, and the reader has no default for it")
	}
	return nil
}
