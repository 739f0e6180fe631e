// Package schemas has codecs for package stream that use a schema registry, and Confluent's wire format.
//
// A codec reads records that were written with any compatible version of its schema, older or newer. It registers its own
// schema when it first writes, so one that only reads changes nothing in the registry. While the registry cannot be
// reached, its errors wrap [stream.ErrUnavailable], and a pipeline waits instead of taking the record for bad.
package schemas

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/stream"
)

const requestTimeout = 10 * time.Second

// Registry says how to reach a schema registry: a broker's HTTP port, or any other with Confluent's API.
type Registry struct {
	// URL is an address such as http://127.0.0.1:9080, or several with commas between, which are tried in turn.
	URL string
	// Username and Password are sent as a basic login, if Username is set.
	Username, Password string
	// Client, if set, makes the requests, with its own TLS settings, tokens and timeout. By default a request has 10 seconds.
	Client *http.Client
	// LookUpOnly makes writing fail unless the codec's schema is already in its subject.
	LookUpOnly bool
}

// subject is what the three codecs share: their way to the registry, and the id that they write with.
type subject struct {
	name       string
	kind       format.Kind
	registry   *serde.Registry
	lookUpOnly bool
	// own returns the codec's schema, once what it refers to is in the registry.
	own func() (sr.Schema, error)

	mu     sync.Mutex
	header []byte // nil until the id is known
}

func (r Registry) subject(name string, kind format.Kind) (*subject, error) {
	urls := strings.FieldsFunc(r.URL, func(c rune) bool { return c == ',' || c == ' ' })
	if len(urls) == 0 {
		return nil, errors.New("schemas: Registry.URL is empty")
	}
	if name == "" {
		return nil, errors.New("schemas: the subject is empty; that of a topic's values is usually TOPIC-value")
	}
	for i, url := range urls {
		urls[i] = strings.TrimRight(url, "/")
	}
	if r.Client == nil {
		r.Client = &http.Client{Timeout: requestTimeout}
	}
	options := []sr.ClientOpt{sr.URLs(urls...), sr.HTTPClient(r.Client), sr.UserAgent("sillage-stream")}
	if r.Username != "" {
		options = append(options, sr.BasicAuth(r.Username, r.Password))
	}
	client, err := sr.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("schemas: %w", err)
	}
	return &subject{name: name, kind: kind, registry: serde.New(client), lookUpOnly: r.LookUpOnly}, nil
}

// subjectOfText is subject for a schema that is given as text, which it also returns parsed.
func (r Registry) subjectOfText(name string, kind format.Kind, schemaType sr.SchemaType, text string) (*subject, format.Schema, error) {
	parsed, err := format.Parse(format.Source{Kind: kind, Text: text})
	if err != nil {
		return nil, nil, fmt.Errorf("schemas: the schema for subject %q is invalid: %w", name, err)
	}
	s, err := r.subject(name, kind)
	if err != nil {
		return nil, nil, err
	}
	s.own = func() (sr.Schema, error) { return sr.Schema{Type: schemaType, Schema: parsed.Canonical()}, nil }
	return s, parsed, nil
}

// Name leaves out the subject and the schema, so that a job keeps its state through a change of either.
func (s *subject) Name() string { return "registry-" + strings.ToLower(string(s.kind)) }

func (s *subject) appendHeader(dst []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.header == nil {
		schema, err := s.own()
		var id int
		if err == nil {
			id, _, err = s.register(s.name, schema)
		}
		// Even a refusal is not the record's fault. Calling it bad could skip every record, or send it to the dead letters.
		if err != nil {
			return nil, unavailable{err}
		}
		s.header = serde.AppendHeader(nil, id)
	}
	return append(dst, s.header...), nil
}

func (s *subject) register(name string, schema sr.Schema) (id, version int, err error) {
	if s.lookUpOnly {
		return s.registry.Lookup(context.Background(), name, schema)
	}
	return s.registry.Register(context.Background(), name, schema)
}

// writer returns the schema that data was written with, and its payload.
func (s *subject) writer(data []byte) (*serde.Schema, []byte, error) {
	schema, payload, err := s.registry.Writer(context.Background(), data)
	switch {
	case errors.Is(err, serde.ErrUnavailable):
		return nil, nil, unavailable{err}
	case err == nil && schema.Kind() != s.kind:
		return nil, nil, fmt.Errorf("schema %d is %s, and the codec reads %s", schema.ID, schema.Kind(), s.kind)
	}
	return schema, payload, err
}

// unavailable adds stream.ErrUnavailable to an error's chain, and nothing to its words.
type unavailable struct{ error }

func (u unavailable) Unwrap() []error { return []error{u.error, stream.ErrUnavailable} }

func misfit(writer *serde.Schema, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("decoding a record of schema %d: %w", writer.ID, err)
}
