package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/schema/format"
)

// A candidate is the schema in a request's body.
type candidate struct {
	// definition is what would be stored. Its ID is 0 unless the request gives one, and so is number.
	definition
	number    int32
	parsed    format.Schema
	normalize bool
	// deletedReference is one of its references that has been soft deleted.
	deletedReference *reference
}

func (c *call) readCandidate() (*candidate, error) {
	var body struct {
		Kind       format.Kind `json:"schemaType"`
		Text       string      `json:"schema"`
		References []reference `json:"references"`
		ID         int32       `json:"id"`
		Version    int32       `json:"version"`
		GUID       string      `json:"guid"`
	}
	// The last two are in what Confluent serves, which can then be posted as it is.
	if err := c.decodeBody(&body, "schema", "schemaType", "references", "id", "version", "guid", "subject", "ts"); err != nil {
		return nil, err
	}
	byDefault := c.state.settingsFor(c.Subject).Normalize
	s := &candidate{
		definition: definition{ID: max(body.ID, 0), Kind: cmp.Or(body.Kind, format.Avro), Text: body.Text, References: body.References},
		number:     max(body.Version, 0),
		normalize:  c.flag("normalize") || byDefault != nil && *byDefault,
	}
	if err := c.pinReferences(s); err != nil {
		return nil, err
	}
	var err error
	if s.parsed, err = c.parse(&s.definition, func(subject string) error { return c.authorize(acl.Describe, subject) }); err != nil {
		return nil, invalidSchema(err)
	}
	normalized := definition{Kind: s.Kind, Text: s.parsed.Normalized(), References: slices.Clone(s.References)}
	slices.SortFunc(normalized.References, func(a, b reference) int { return strings.Compare(a.Name, b.Name) })
	s.Normalized = hex.EncodeToString(normalized.digest())
	if s.Text = s.parsed.Canonical(); s.normalize {
		s.Text, s.References = normalized.Text, normalized.References
	}
	if len(s.Text) > format.MaxTextBytes {
		return nil, refuse(codeTooLarge, "As it would be stored, the schema has %d bytes, and may have %d.", len(s.Text), format.MaxTextBytes)
	}
	return s, s.chooseGUID(body.GUID)
}

func invalidSchema(err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	if errors.Is(err, format.ErrLimit) {
		return refuse(codeTooLarge, "The schema is %v", err)
	}
	return refuse(codeInvalidSchema, "Invalid schema: %v", err)
}

func (d *definition) digest() []byte {
	sum := sha256.Sum256(encode([]any{d.Kind, d.Text, append([]reference{}, d.References...)}))
	return sum[:]
}

// chooseGUID keeps that of an imported schema, since the headers of its records may hold it.
func (s *candidate) chooseGUID(given string) error {
	guid := uuid.UUID(s.digest())
	if given != "" && s.ID > 0 {
		var err error
		if guid, err = uuid.Parse(given); err != nil {
			return refuse(codeInvalidSchema, "The guid %.60q is not a UUID.", given)
		}
	}
	s.GUID = guid.String()
	return nil
}

// pinReferences checks that each reference exists, and turns "latest" into a number.
func (c *call) pinReferences(s *candidate) error {
	if len(s.References) > format.MaxImports {
		return refuse(codeTooLarge, "The schema has %d references, and may have %d.", len(s.References), format.MaxImports)
	}
	for i := range s.References {
		r := &s.References[i]
		if r.Name == "" || r.Subject == "" || r.Version < 1 && r.Version != latest {
			return refuse(codeInvalidSchema, "Invalid schema: each reference needs a name, a subject and a version.")
		}
		var err error
		if r.Subject, err = cleanSubject(r.Subject); err != nil {
			return err
		}
		if err := c.authorize(acl.Describe, r.Subject); err != nil {
			return err
		}
		found, err := c.state.findVersion(r.Subject, r.Version, r.Version != latest)
		if err != nil {
			return refuse(codeInvalidSchema, "Invalid schema: its reference %.200q to subject '%s' cannot be followed. %v", r.Name, r.Subject, err)
		}
		if r.Version = found.Number; found.Deleted {
			s.deletedReference = r
		}
	}
	return nil
}

// parseStored asks for no rights to the references: they are part of a schema that the user may read.
func (c *call) parseStored(d *definition) (format.Schema, error) {
	parsed, err := c.parse(d, func(string) error { return nil })
	if err != nil {
		return nil, StoreError("The stored schema %d cannot be parsed: %v", d.ID, err)
	}
	return parsed, nil
}

// parse gives the parser a schema's references from the registry, which are all that it ever sees.
func (c *call) parse(d *definition, admit func(subject string) error) (format.Schema, error) {
	source := format.Source{Kind: d.Kind, Text: d.Text}
	// Where two versions go by one name, the reference that is nearest to the schema wins.
	chosen := map[string]*definition{}
	for queue := []*definition{d}; len(queue) > 0; queue = queue[1:] {
		for _, r := range queue[0].References {
			if chosen[r.Name] != nil {
				continue
			}
			if err := admit(r.Subject); err != nil {
				return nil, err
			}
			v, _ := c.state.version(r.Subject, r.Version)
			switch target := c.state.definition(v.ID); {
			case target == nil:
				return nil, fmt.Errorf("its reference %.200q is to version %d of subject '%s', which is gone", r.Name, r.Version, r.Subject)
			case target.Kind != d.Kind:
				return nil, fmt.Errorf("its reference %.200q is to a schema of type %s, and not %.20s", r.Name, target.Kind, d.Kind)
			case len(chosen) == format.MaxImports:
				return nil, fmt.Errorf("%w: it has more than %d direct and indirect references", format.ErrLimit, format.MaxImports)
			default:
				chosen[r.Name], queue = target, append(queue, target)
			}
		}
	}
	var addImports func(*definition)
	addImports = func(user *definition) {
		for _, r := range user.References {
			if target := chosen[r.Name]; target != nil {
				delete(chosen, r.Name)
				addImports(target)
				source.Imports = append(source.Imports, format.Import{Name: r.Name, Text: target.Text})
			}
		}
	}
	addImports(d)
	return format.Parse(source)
}
