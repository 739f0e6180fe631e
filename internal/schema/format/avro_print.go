package format

import "slices"

// appendAvroType writes a schema with its attributes in the order that Java's library gives them, and others sorted.
// A named type that is in printed goes by its name.
func appendAvroType(dst []byte, t *avroType, namespace string, printed map[*avroType]bool) []byte {
	switch {
	case t.kind == "union":
		dst = append(dst, '[')
		for _, branch := range t.branches {
			dst = appendAvroType(appendComma(dst), branch, namespace, printed)
		}
		return append(dst, ']')
	case printed[t]:
		if own, name := splitAvroName(t.name); own == namespace {
			return appendString(dst, name)
		}
		return appendString(dst, t.name)
	case len(t.attributes) <= 1:
		return appendString(dst, t.kind)
	}
	dst = appendAttributes(append(dst, '{'), t.attributes, "type")
	switch {
	case t.element != nil:
		key := avroElementKeys[t.kind]
		dst = appendAvroType(appendKey(dst, key), t.element, namespace, printed)
		dst = appendOtherAttributes(dst, t.attributes, "type", key)
	case t.position != nil:
		printed[t] = true
		dst = appendAvroDefinition(dst, t, namespace, printed)
	default:
		dst = appendOtherAttributes(dst, t.attributes, "type")
	}
	return append(dst, '}')
}

func appendAvroDefinition(dst []byte, t *avroType, enclosing string, printed map[*avroType]bool) []byte {
	namespace, name := splitAvroName(t.name)
	dst = appendString(appendKey(dst, "name"), name)
	if namespace != enclosing {
		dst = appendString(appendKey(dst, "namespace"), namespace)
	}
	dst = appendAttributes(dst, t.attributes, "doc", "size", "symbols", "default")
	if t.kind == "record" {
		dst = append(appendKey(dst, "fields"), '[')
		for _, field := range t.fields {
			dst = appendAttributes(append(appendComma(dst), '{'), field.attributes, "name")
			dst = appendAvroType(appendKey(dst, "type"), field.typ, namespace, printed)
			dst = appendAttributes(dst, field.attributes, "doc", "default", "order", "aliases")
			dst = append(appendOtherAttributes(dst, field.attributes, "name", "type", "doc", "default", "order", "aliases"), '}')
		}
		dst = append(dst, ']')
	}
	dst = appendOtherAttributes(dst, t.attributes, "type", "name", "namespace", "doc", "size", "symbols", "default", "fields", "aliases")
	return appendAttributes(dst, t.attributes, "aliases")
}

func appendAttributes(dst []byte, attributes map[string]any, keys ...string) []byte {
	for _, key := range keys {
		if value, ok := attributes[key]; ok {
			dst = appendValue(appendKey(dst, key), value)
		}
	}
	return dst
}

func appendOtherAttributes(dst []byte, attributes map[string]any, known ...string) []byte {
	others := slices.DeleteFunc(sortedKeys(attributes), func(key string) bool { return slices.Contains(known, key) })
	return appendAttributes(dst, attributes, others...)
}
