// Package schema is the schema registry: Confluent's REST API over a state that is kept in a compacted log.
// It knows nothing of brokers. It is not offered to other programs.
//
// A request runs as a function of an immutable State, and returns its answer with the records that it wants written.
// So parsing and checking hold up no reader, and a State changes only by replaying committed records.
package schema

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// Limits on what a registry holds. Soft-deleted versions count.
const (
	maxVersions        = 50_000
	maxSubjectVersions = 10_000
	maxSettings        = 50_000
	maxStoredBytes     = 128 << 20
	maxSubjectBytes    = 512
)

// A definition is what an id stands for.
type definition struct {
	ID         int32       `json:"-"`
	GUID       string      `json:"guid"`
	Kind       format.Kind `json:"schemaType"`
	Text       string      `json:"schema"`
	References []reference `json:"references,omitempty"`
	// Normalized is the digest of the normalized form, so that a lookup need not parse every version.
	Normalized string `json:"normalizedDigest"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

func (d *definition) equals(other *definition) bool {
	return d.Kind == other.Kind && d.Text == other.Text && slices.Equal(d.References, other.References)
}

func (d *definition) size() int {
	const referenceBytes = 64
	size := len(d.Text)
	for _, r := range d.References {
		size += referenceBytes + len(r.Name) + len(r.Subject)
	}
	return size
}

// A version is one place of a definition in a subject.
type version struct {
	Subject string `json:"-"`
	Number  int32  `json:"-"`
	ID      int32  `json:"id"`
	Deleted bool   `json:"deleted,omitempty"`
}

// global stands in for a subject in the settings that all subjects fall back on.
const global = ""

// settings are a subject's config and mode. A zero field is not set.
type settings struct {
	Level     level `json:"compatibility,omitempty"`
	Normalize *bool `json:"normalize,omitempty"`
	Mode      mode  `json:"mode,omitempty"`
}

// State is all that a registry holds. It is immutable.
type State struct {
	definitions *iradix.Tree[*definition] // by id
	versions    *iradix.Tree[version]     // by subject and number
	uses        *iradix.Tree[version]     // by id, subject and number
	settings    *iradix.Tree[settings]    // by subject
	lastID      int32
	storedBytes int
}

// NewState returns the state of an empty log.
func NewState() *State {
	return &State{definitions: iradix.New[*definition](), versions: iradix.New[version](), uses: iradix.New[version](), settings: iradix.New[settings]()}
}

func idKey(id int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(id)) }

// subjectKey ends in a byte that no subject has.
func subjectKey(subject string) []byte { return append([]byte(subject), 0) }

func (v version) key() []byte    { return append(subjectKey(v.Subject), idKey(v.Number)...) }
func (v version) useKey() []byte { return append(idKey(v.ID), v.key()...) }

func under[T any](tree *iradix.Tree[T], prefix []byte) iter.Seq[T] {
	return func(yield func(T) bool) {
		tree.Root().WalkPrefix(prefix, func(_ []byte, value T) bool { return !yield(value) })
	}
}

func (s *State) definition(id int32) *definition {
	found, _ := s.definitions.Get(idKey(id))
	return found
}

func (s *State) findDefinition(matches func(*definition) bool) *definition {
	for d := range under(s.definitions, nil) {
		if matches(d) {
			return d
		}
	}
	return nil
}

func (s *State) version(subject string, number int32) (version, bool) {
	return s.versions.Get(version{Subject: subject, Number: number}.key())
}

// versionsOf lists a subject's versions, oldest first.
func (s *State) versionsOf(subject string, withDeleted bool) []version {
	return collect(under(s.versions, subjectKey(subject)), withDeleted)
}

func (s *State) usesOf(id int32, withDeleted bool) []version {
	return collect(under(s.uses, idKey(id)), withDeleted)
}

func collect(versions iter.Seq[version], withDeleted bool) (found []version) {
	for v := range versions {
		if withDeleted || !v.Deleted {
			found = append(found, v)
		}
	}
	return found
}

// referrers lists the versions whose schemas refer to one of the given versions of a subject, in the order of their ids.
func (s *State) referrers(subject string, isTarget func(number int32) bool, withDeleted bool) (found []version) {
	for d := range under(s.definitions, nil) {
		if slices.ContainsFunc(d.References, func(r reference) bool { return r.Subject == subject && isTarget(r.Version) }) {
			found = append(found, s.usesOf(d.ID, withDeleted)...)
		}
	}
	return found
}

func (s *State) ownSettings(subject string) settings {
	own, _ := s.settings.Get([]byte(subject))
	return own
}

// settingsFor returns those in force. Only Normalize may be unset.
func (s *State) settingsFor(subject string) settings {
	own, fallback := s.ownSettings(subject), s.ownSettings(global)
	if fallback.Mode == readOnlyOverride {
		own.Mode = readOnlyOverride
	}
	return settings{
		Level:     cmp.Or(own.Level, fallback.Level, backward),
		Normalize: cmp.Or(own.Normalize, fallback.Normalize),
		Mode:      cmp.Or(own.Mode, fallback.Mode, readWrite),
	}
}
