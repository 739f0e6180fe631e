package schema

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// maxListedBytes bounds the schemas in one answer.
const maxListedBytes = 16 << 20

// A description is a schema as the API gives it.
type description struct {
	Subject    string      `json:"subject,omitempty"`
	Version    int32       `json:"version,omitempty"`
	ID         int32       `json:"id,omitempty"`
	GUID       string      `json:"guid,omitempty"`
	Kind       format.Kind `json:"schemaType,omitempty"`
	References []reference `json:"references,omitempty"`
	Text       string      `json:"schema"`
	Deleted    bool        `json:"deleted,omitempty"`
	MaxID      int32       `json:"maxId,omitempty"`
}

func (c *call) describe(d *definition) (description, error) {
	described := description{References: d.References, Text: d.Text}
	if d.Kind != format.Avro {
		described.Kind = d.Kind
	}
	if c.TakesNewFields {
		described.GUID = d.GUID
	}
	switch form := strings.ToLower(c.Query.Get("format")); {
	case form == "serialized" && d.Kind == format.Protobuf:
		parsed, err := c.parseStored(d)
		if err != nil {
			return described, err
		}
		described.Text = parsed.Serialized()
	case form == "" || form == "default" || form == "serialized" || form == "resolved" && len(d.References) == 0:
	default:
		return described, refuse(codeNotPermitted, "The format %.40q is not supported: leave it out, or ask for serialized.", form)
	}
	return described, nil
}

func (c *call) describeVersion(v version) (description, error) {
	described, err := c.describe(c.state.definition(v.ID))
	described.Subject, described.Version, described.ID, described.Deleted = v.Subject, v.Number, v.ID, v.Deleted && c.TakesNewFields
	return described, err
}

func (s *State) findVersion(subject string, number int32, withDeleted bool) (version, error) {
	if found, exists := s.version(subject, number); exists && (withDeleted || !found.Deleted) {
		return found, nil
	}
	switch versions := s.versionsOf(subject, withDeleted); {
	case len(versions) == 0:
		return version{}, subjectNotFound(subject)
	case number == latest:
		return versions[len(versions)-1], nil
	}
	return version{}, versionNotFound(number)
}

func (c *call) namedVersion(withDeleted bool) (version, error) {
	number, err := c.versionNumber()
	if err != nil {
		return version{}, err
	}
	return c.state.findVersion(c.Subject, number, withDeleted)
}

func getVersion(c *call) (any, error) {
	found, err := c.namedVersion(c.flag("deleted"))
	if err != nil {
		return nil, err
	}
	return c.describeVersion(found)
}

func getVersionText(c *call) (any, error) { return textOf(getVersion(c)) }
func getTextByID(c *call) (any, error)    { return textOf(getByID(c)) }

func textOf(answer any, err error) (any, error) {
	described, _ := answer.(description)
	return bareText(described.Text), err
}

// namedDefinition finds a soft-deleted schema too, since records may still have its id.
func (c *call) namedDefinition() (*definition, error) {
	id, err := strconv.ParseInt(c.ID, 10, 32)
	if d := c.state.definition(int32(id)); err == nil && d != nil {
		return d, c.authorizeDefinition(d)
	}
	return nil, c.schemaNotFound()
}

func (c *call) schemaNotFound() error {
	return refuse(codeSchemaNotFound, "Schema %.60s not found", c.ID)
}

func getByID(c *call) (any, error) {
	d, err := c.namedDefinition()
	if err != nil {
		return nil, err
	}
	described, err := c.describe(d)
	if c.flag("fetchMaxId") {
		described.MaxID = c.state.lastID
	}
	return described, err
}

func getByGUID(c *call) (any, error) {
	d := c.state.findDefinition(func(d *definition) bool { return strings.EqualFold(d.GUID, c.ID) })
	if d == nil {
		return nil, c.schemaNotFound()
	}
	if err := c.authorizeDefinition(d); err != nil {
		return nil, err
	}
	described, err := c.describe(d)
	described.GUID = d.GUID
	return described, err
}

func (c *call) visible(versions []version) []version {
	return slices.DeleteFunc(versions, func(v version) bool { return !c.maySee(v) })
}

func subjectsOf(versions []version) (subjects []string) {
	for _, v := range versions {
		subjects = append(subjects, v.Subject)
	}
	return slices.Compact(subjects)
}

func listSubjectsOfID(c *call) (any, error) {
	d, err := c.namedDefinition()
	if err != nil {
		return nil, err
	}
	return page(c.Request, subjectsOf(c.visible(c.state.usesOf(d.ID, c.flag("deleted")))))
}

func listVersionsOfID(c *call) (any, error) {
	d, err := c.namedDefinition()
	if err != nil {
		return nil, err
	}
	type use struct {
		Subject string `json:"subject"`
		Version int32  `json:"version"`
	}
	var uses []use
	for _, v := range c.visible(c.state.usesOf(d.ID, c.flag("deleted"))) {
		uses = append(uses, use{v.Subject, v.Number})
	}
	return page(c.Request, uses)
}

// deletedOnly also takes the name that Python's client sends.
func (c *call) deletedOnly() bool { return c.flag("deletedOnly") || c.flag("deleted_only") }

// searchVersions lists the versions of the subjects that begin with subjectPrefix, by subject and number.
func (c *call) searchVersions(withDeleted bool) ([]version, error) {
	prefix, err := c.subjectParameter("subjectPrefix")
	if err != nil {
		return nil, err
	}
	return c.visible(collect(under(c.state.versions, []byte(prefix)), withDeleted)), nil
}

func listSubjects(c *call) (any, error) {
	versions, err := c.searchVersions(c.flag("deleted") || c.deletedOnly())
	if err != nil {
		return nil, err
	}
	subjects := subjectsOf(versions)
	if c.deletedOnly() {
		subjects = slices.DeleteFunc(subjects, func(subject string) bool { return len(c.state.versionsOf(subject, false)) > 0 })
	}
	return page(c.Request, subjects)
}

func numbersOf(versions []version) (numbers []int32) {
	for _, v := range versions {
		numbers = append(numbers, v.Number)
	}
	return numbers
}

func listVersions(c *call) (any, error) {
	versions := c.state.versionsOf(c.Subject, c.flag("deleted") || c.deletedOnly())
	if len(versions) == 0 {
		return nil, subjectNotFound(c.Subject)
	}
	if c.deletedOnly() {
		versions = slices.DeleteFunc(versions, func(v version) bool { return !v.Deleted })
	}
	return page(c.Request, numbersOf(versions))
}

func listReferrers(c *call) (any, error) {
	target, err := c.namedVersion(true)
	if err != nil {
		return nil, err
	}
	var ids []int32
	for _, v := range c.visible(c.state.referrers(c.Subject, func(number int32) bool { return number == target.Number }, c.flag("deleted"))) {
		ids = append(ids, v.ID)
	}
	return page(c.Request, slices.Compact(ids))
}

func listSchemas(c *call) (any, error) {
	versions, err := c.searchVersions(c.flag("deleted"))
	if err != nil {
		return nil, err
	}
	if c.flag("latestOnly") {
		slices.Reverse(versions)
		versions = slices.CompactFunc(versions, func(a, b version) bool { return a.Subject == b.Subject })
		slices.Reverse(versions)
	}
	if versions, err = page(c.Request, versions); err != nil {
		return nil, err
	}
	listed, size := make([]description, len(versions)), 0
	for i, v := range versions {
		if size += len(v.Subject) + c.state.definition(v.ID).size(); size > maxListedBytes {
			return nil, refuse(codeNotPermitted, "The schemas have more than %d bytes. Ask for fewer, with limit and offset or with subjectPrefix.", maxListedBytes)
		}
		if err := c.ctx.Err(); err != nil {
			return nil, err
		}
		if listed[i], err = c.describeVersion(v); err != nil {
			return nil, err
		}
	}
	return listed, nil
}
