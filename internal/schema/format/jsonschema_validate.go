package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// jsonValidator bounds the library's work, which a recursive schema can double at each level of a document. The library
// calls a schema's format before its subschemas, so every schema is given a format that counts.
type jsonValidator struct {
	mu      sync.Mutex
	steps   int
	stopped error
}

func (v *jsonValidator) watch(s *jsonschema.Schema) {
	format := jsonschema.Format{Validate: func(any) error { return nil }}
	if s.Format != nil {
		format = *s.Format
	}
	var stringsErr, objectsErr error
	if s.Pattern != nil {
		stringsErr = s.Pattern.(*pattern).unsupported
	}
	for expression := range s.PatternProperties {
		objectsErr = errors.Join(objectsErr, expression.(*pattern).unsupported)
	}
	s.Format = &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		_, isString := value.(string)
		_, isObject := value.(map[string]any)
		switch v.steps--; {
		case v.stopped != nil:
		case v.steps < 0:
			v.stopped = fmt.Errorf("%w: the schema takes too many steps to check it", ErrLimit)
		case isString && stringsErr != nil:
			v.stopped = stringsErr
		case isObject && objectsErr != nil:
			v.stopped = objectsErr
		default:
			return format.Validate(value)
		}
		return v.stopped
	}}
}

func (v *jsonValidator) validate(s *jsonschema.Schema, value any, documentBytes int) error {
	const stepsPerByte = 10
	v.mu.Lock()
	defer v.mu.Unlock()
	v.steps, v.stopped = min(maxDocumentSteps, maxUnfolded+stepsPerByte*documentBytes), nil
	if err := s.Validate(value); v.stopped == nil {
		return explainViolation(err)
	}
	return v.stopped
}

var english = message.NewPrinter(language.English)

// explainViolation words the deepest of the library's reasons, which is the likeliest to be what was meant.
func explainViolation(err error) error {
	violation, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	violation = deepestViolation(violation)
	switch reason := violation.ErrorKind.(type) {
	case *kind.Required:
		err = inField(reason.Missing[0], errors.New("it is missing"))
	case *kind.AdditionalProperties:
		err = inField(slices.Min(reason.Properties), errUnknown)
	default:
		err = errors.New(shorten(reason.LocalizedString(english), 400))
	}
	for _, step := range slices.Backward(violation.InstanceLocation) {
		if step != "" && strings.Trim(step, "0123456789") == "" {
			step = "[" + step + "]"
		}
		err = inField(step, err)
	}
	return err
}

func deepestViolation(violation *jsonschema.ValidationError) *jsonschema.ValidationError {
	deepest := violation
	for i, cause := range violation.Causes {
		cause = deepestViolation(cause)
		deeper := len(cause.InstanceLocation) - len(deepest.InstanceLocation)
		if i == 0 || deeper > 0 || deeper == 0 && slices.Compare(cause.InstanceLocation, deepest.InstanceLocation) < 0 {
			deepest = cause
		}
	}
	return deepest
}
