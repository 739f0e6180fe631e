package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Limits on a JSON Schema with its references. The compiler's work grows with the square of each.
const (
	maxSubschemas   = 10_000  // objects and booleans
	maxAllPathBytes = 2 << 20 // of the paths to them
	maxAddresses    = 1000    // different values of $ref and $id
	// maxPairedValues is for the lists that may have no repeats, whose members can be compared in every pair.
	maxPairedValues = 200_000
)

// referenceLoader serves a schema's references, and refuses every other URL and file.
type referenceLoader struct {
	imports                      []Import
	subschemas, pathBytes, bytes int
	addresses                    map[string]bool
	pairedValues                 int
}

// Load matches a name as the end of the URL too, since the compiler has resolved it against the "$id" of the schema that uses it.
func (l *referenceLoader) Load(url string) (any, error) {
	var found Import
	for _, imported := range l.imports {
		name := strings.TrimLeft(strings.TrimSuffix(imported.Name, "#"), "./")
		if (url == name || strings.HasSuffix(url, "/"+name)) && len(name) > len(found.Name) {
			found = Import{name, imported.Text}
		}
	}
	if found.Name == "" {
		return nil, errors.New("it is not among the schema's references, and nothing is fetched")
	}
	return l.read(found.Text)
}

func (l *referenceLoader) read(text string) (any, error) {
	if l.bytes += len(text); l.bytes > MaxSourceBytes { // one reference may be loaded under many URLs
		return nil, fmt.Errorf("%w: the schema and its references have more than %d bytes", ErrLimit, MaxSourceBytes)
	}
	document, err := readJSONText(text)
	switch l.count(document, 0); {
	case l.subschemas > maxSubschemas:
		err = fmt.Errorf("%w: the schema has more than %d objects and booleans", ErrLimit, maxSubschemas)
	case l.pathBytes > maxAllPathBytes:
		err = fmt.Errorf("%w: the paths to the schema's objects have more than %d bytes", ErrLimit, maxAllPathBytes)
	case len(l.addresses) > maxAddresses:
		err = fmt.Errorf("%w: the schema has more than %d different values of $ref and $id", ErrLimit, maxAddresses)
	case l.pairedValues > maxPairedValues:
		err = fmt.Errorf("%w: the schema's enums have too many objects, arrays or numbers with exponents to check for repeats", ErrLimit)
	}
	return document, err
}

func (l *referenceLoader) count(value any, pathBytes int) {
	switch value := value.(type) {
	case bool:
		l.subschemas, l.pathBytes = l.subschemas+1, l.pathBytes+pathBytes
	case map[string]any:
		l.subschemas, l.pathBytes = l.subschemas+1, l.pathBytes+pathBytes
		for key, member := range value {
			if address, ok := member.(string); ok && (key == "$ref" || key == "$dynamicRef" || key == "$id" || key == "id") {
				l.addresses[address] = true
			}
			l.pairedValues += pairedValues(key, member)
			l.count(member, pathBytes+len(key)+1)
		}
	case []any:
		for _, item := range value {
			l.count(item, pathBytes+1)
		}
	}
}

// pairedValues bounds the work of checking a keyword's list for repeats.
func pairedValues(keyword string, value any) (total int) {
	switch keyword {
	case "dependencies", "dependentRequired":
		lists, _ := value.(map[string]any)
		for _, list := range lists {
			total += pairedValues("required", list)
		}
	case "enum", "required", "type":
		list, _ := value.([]any)
		slow, values := 0, 0
		for _, member := range list {
			number, _ := member.(json.Number)
			if size := countValues(member); size > 1 || strings.ContainsAny(string(number), "eE") {
				slow, values = slow+1, values+size
			}
		}
		total = slow * values
	}
	return total
}

func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			count += countValues(member)
		}
	case []any:
		for _, item := range value {
			count += countValues(item)
		}
	}
	return count
}
