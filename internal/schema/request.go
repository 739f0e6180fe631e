package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Request is an HTTP request that has been routed. It goes to the broker that leads the log, as JSON.
type Request struct {
	Route   string `json:"route"`
	Subject string `json:"subject,omitempty"`
	Version string `json:"version,omitempty"`
	ID      string `json:"id,omitempty"`

	Query url.Values `json:"query,omitempty"`
	Body  []byte     `json:"body,omitempty"`
	// TakesNewFields is false for old clients, which fail on a field that they do not know.
	TakesNewFields bool `json:"takesNewFields,omitempty"`

	Principal string `json:"principal"`
	Host      string `json:"host"`
}

// Response is the answer to a Request.
type Response struct {
	Status int    `json:"status"`
	Body   []byte `json:"body"`
}

// Repeatable reports whether carrying the request out twice is the same as once.
func (r *Request) Repeatable() bool { return !strings.HasPrefix(r.Route, http.MethodDelete) }

// Confluent's names for the default context and for all contexts, which may come before a subject.
const defaultContext, everyContext = ":.:", ":*:"

// cleanSubject checks a subject's name, and drops the default context from it.
func cleanSubject(name string) (string, error) {
	switch name = strings.TrimPrefix(name, defaultContext); {
	case strings.HasPrefix(name, ":.") || strings.HasPrefix(name, everyContext):
		return "", contextsUnsupported()
	case name == "." || name == "..":
		return "", refuse(codeInvalidSubject, "The subject %q is not valid: no URL could name it.", name)
	case name == "" || len(name) > maxSubjectBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "", refuse(codeInvalidSubject, "The subject %.100q is not valid: it must be 1 to %d bytes of UTF-8, with no control characters.", name, maxSubjectBytes)
	}
	return name, nil
}

// subjectParameter returns a query parameter that is a subject or the start of one.
func (r *Request) subjectParameter(name string) (string, error) {
	text := strings.TrimPrefix(r.Query.Get(name), everyContext)
	if text == "" || text == defaultContext {
		return "", nil
	}
	return cleanSubject(text)
}

// flag takes any case, since Python's client writes True.
func (r *Request) flag(name string) bool { return strings.EqualFold(r.Query.Get(name), "true") }

// latest stands for the highest version of a subject.
const latest = -1

func (r *Request) versionNumber() (int32, error) {
	if strings.EqualFold(r.Version, "latest") {
		return latest, nil
	}
	number, err := strconv.ParseInt(r.Version, 10, 32)
	if err != nil || number < 1 && number != latest {
		return 0, refuse(codeInvalidVersion, "The version %.40q is not valid: it must be from 1 to 2147483647, or latest.", r.Version)
	}
	return int32(number), nil
}

// page applies offset and limit to a list, and never returns nil.
func page[T any](r *Request, items []T) ([]T, error) {
	bounds := map[string]int{"offset": 0, "limit": -1}
	for _, name := range []string{"offset", "limit"} {
		if text := r.Query.Get(name); text != "" {
			var err error
			if bounds[name], err = strconv.Atoi(text); err != nil {
				return nil, refuse(http.StatusBadRequest, "The %s %.40q is not a whole number.", name, text)
			}
		}
	}
	items = items[min(max(bounds["offset"], 0), len(items)):]
	if limit := bounds["limit"]; limit > 0 {
		items = items[:min(limit, len(items))]
	}
	return append([]T{}, items...), nil
}

// decodeBody fills into, and refuses a field beyond the known ones unless it is empty, so that nothing is dropped unseen.
func (r *Request) decodeBody(into any, known ...string) error {
	body := bytes.TrimPrefix(r.Body, []byte("\ufeff"))
	if !utf8.Valid(body) {
		return refuse(http.StatusBadRequest, "The body is not UTF-8.")
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(body, &fields)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		if wrong.Field == "schema" {
			return refuse(http.StatusBadRequest, "The field schema must be a string that holds the schema's text, not a JSON %s.", wrong.Value)
		}
		return refuse(http.StatusBadRequest, "The field %s cannot be a JSON %.60s.", wrong.Field, wrong.Value)
	} else if ok {
		return refuse(http.StatusBadRequest, "The body must be a JSON object.")
	} else if err != nil {
		return refuse(http.StatusBadRequest, "The body is not JSON: %v.", err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case slices.Contains(known, name) || isEmpty(fields[name]):
		case strings.HasSuffix(strings.ToLower(name), "ruleset"):
			return refuse(codeInvalidRuleSet, "The field %.60s is refused: the rules of data contracts are not supported.", name)
		default:
			return refuse(codeNotPermitted, "The field %.60q is not supported. This request takes %s.", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// isEmpty reports whether a value says nothing, as clients write what they leave unset.
func isEmpty(encoded json.RawMessage) bool {
	const maxEmptyBytes = 256
	var value any
	if len(encoded) > maxEmptyBytes || json.Unmarshal(encoded, &value) != nil {
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(member any) bool { return !isEmpty(encode(member)) })
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false
}
