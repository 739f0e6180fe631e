package format

import (
	"errors"
	"fmt"
	"strings"
)

const maxPathBytes = 300

var (
	errMissing = errors.New("it is missing, and has no default")
	errUnknown = errors.New("the schema has no such field")
)

// fieldError is a fault in one field of a record.
type fieldError struct {
	path string
	err  error
}

func (e *fieldError) Error() string { return fmt.Sprintf("field %q: %v", e.path, e.err) }
func (e *fieldError) Unwrap() error { return e.err }

// inField puts a field's name in front of the path of err, if there is one.
func inField(name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{joinPath(name, inner.path), inner.err}
	}
	return &fieldError{joinPath(name, ""), err}
}

func inItem(index int, err error) error {
	if err == nil {
		return nil
	}
	return inField(fmt.Sprintf("[%d]", index), err)
}

func joinPath(outer, inner string) string {
	if outer = shorten(outer, maxPathBytes); inner != "" && !strings.HasPrefix(inner, "[") {
		outer += "."
	}
	return shorten(outer+inner, maxPathBytes)
}
