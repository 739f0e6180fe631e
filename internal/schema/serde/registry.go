package serde

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// Latest stands for a subject's newest version.
const Latest = -1

var (
	// ErrUnavailable marks a registry that cannot be reached, fails, or refuses this client. It says nothing of the record.
	ErrUnavailable = errors.New("the schema registry is unavailable")
	// ErrNotFound marks an id, a subject, a version or a schema that the registry does not have.
	ErrNotFound = errors.New("not in the schema registry")
)

// Registry fetches and parses schemas, and keeps them by id. It is safe for concurrent use.
type Registry struct {
	client *sr.Client
	cache  cache
}

// New asks nothing of the registry until a schema is needed.
func New(client *sr.Client) *Registry {
	return &Registry{client: client, cache: cache{schemas: map[int]*Schema{}}}
}

// ByID returns the schema with an id.
func (r *Registry) ByID(ctx context.Context, id int) (*Schema, error) {
	if schema := r.cache.get(id); schema != nil {
		return schema, nil
	}
	stored, err := r.client.SchemaByID(ctx, id)
	if err != nil {
		return nil, classify(err, fmt.Sprintf("schema %d", id))
	}
	return r.load(ctx, id, stored)
}

// BySubject returns a version of a subject, or the Latest. It always asks the registry.
func (r *Registry) BySubject(ctx context.Context, subject string, version int) (*Schema, error) {
	stored, err := r.client.SchemaByVersion(ctx, subject, version)
	if err != nil {
		return nil, classify(err, describe(subject, version))
	}
	if schema := r.cache.get(stored.ID); schema != nil {
		return schema, nil
	}
	return r.load(ctx, stored.ID, stored.Schema)
}

// Lookup returns the id and the version that a schema has in a subject.
func (r *Registry) Lookup(ctx context.Context, subject string, schema sr.Schema) (id, version int, err error) {
	stored, err := r.client.LookupSchema(ctx, subject, schema)
	if err != nil {
		return 0, 0, classify(err, fmt.Sprintf("this schema of subject %q", subject))
	}
	return stored.ID, stored.Version, nil
}

// Register is Lookup, but adds the schema to the subject if it is not there. Looking first needs no right to write.
func (r *Registry) Register(ctx context.Context, subject string, schema sr.Schema) (id, version int, err error) {
	if id, version, err = r.Lookup(ctx, subject, schema); !errors.Is(err, ErrNotFound) {
		return id, version, err
	}
	if _, err := r.client.RegisterSchema(ctx, subject, schema, -1, -1); err != nil {
		return 0, 0, classify(err, fmt.Sprintf("the new schema of subject %q", subject))
	}
	return r.Lookup(ctx, subject, schema)
}

func (r *Registry) load(ctx context.Context, id int, stored sr.Schema) (*Schema, error) {
	if stored.Schema == "" {
		return nil, fmt.Errorf("%w: its answer for schema %d holds no schema", ErrUnavailable, id)
	}
	imports, err := r.imports(ctx, stored.References)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	source := format.Source{Kind: format.Kind(stored.Type.String()), Text: stored.Schema, Imports: imports}
	parsed, err := format.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("schema %d is invalid: %w", id, err)
	}
	schema := &Schema{parsed, id, source}
	r.cache.add(schema)
	return schema, nil
}

// imports lists references, each after its own. Where two versions go by one name, the one that is nearest to the
// schema wins, as it did when the registry checked it.
func (r *Registry) imports(ctx context.Context, references []sr.SchemaReference) (list []format.Import, _ error) {
	chosen, bytes := map[string]*sr.Schema{}, 0
	for queue := slices.Clone(references); len(queue) > 0; queue = queue[1:] {
		reference := queue[0]
		if chosen[reference.Name] != nil {
			continue
		}
		if len(chosen) == format.MaxImports {
			return nil, fmt.Errorf("%w: it has more than %d references", format.ErrLimit, format.MaxImports)
		}
		// Records outlive a soft delete of their schema.
		stored, err := r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err != nil {
			return nil, classify(err, describe(reference.Subject, reference.Version))
		}
		if bytes += len(stored.Schema.Schema); bytes > format.MaxSourceBytes {
			return nil, fmt.Errorf("%w: its references have more than %d bytes", format.ErrLimit, format.MaxSourceBytes)
		}
		chosen[reference.Name], queue = &stored.Schema, append(queue, stored.References...)
	}
	var add func([]sr.SchemaReference)
	add = func(references []sr.SchemaReference) {
		for _, reference := range references {
			if target := chosen[reference.Name]; target != nil {
				delete(chosen, reference.Name)
				add(target.References)
				list = append(list, format.Import{Name: reference.Name, Text: target.Schema})
			}
		}
	}
	add(references)
	return list, nil
}

func describe(subject string, version int) string {
	if version == Latest {
		return fmt.Sprintf("subject %q", subject)
	}
	return fmt.Sprintf("version %d of subject %q", version, subject)
}

// classify blames the request only when a registry says so. A bare 404 comes from a wrong address.
func classify(err error, what string) error {
	const subjectNotFound, schemaNotFound = 40401, 40403
	response, answered := errors.AsType[*sr.ResponseError](err)
	switch {
	case !answered:
		return fmt.Errorf("%w: asking for %s: %w", ErrUnavailable, what, err)
	case response.ErrorCode >= subjectNotFound && response.ErrorCode <= schemaNotFound:
		return fmt.Errorf("%s is %w", what, ErrNotFound)
	case response.StatusCode == http.StatusConflict, response.StatusCode == http.StatusUnprocessableEntity:
		return fmt.Errorf("the registry refuses %s: %w", what, err)
	}
	return fmt.Errorf("%w: asking for %s: HTTP status %d: %.200w", ErrUnavailable, what, response.StatusCode, err)
}
