package schema

import (
	"math"
	"slices"
	"strings"
)

// lookUp finds the version of a subject that has the schema.
func lookUp(c *call) (any, error) {
	versions := c.state.versionsOf(c.Subject, c.flag("deleted"))
	if len(versions) == 0 {
		return nil, subjectNotFound(c.Subject)
	}
	s, err := c.readCandidate()
	if err != nil {
		return nil, err
	}
	found, exists := c.state.match(s, versions)
	if !exists {
		return nil, refuse(codeSchemaNotFound, "Schema not found")
	}
	return c.describeVersion(found)
}

// match returns the newest of the versions that has the candidate's schema, with the id and the number that it asks for.
func (s *State) match(wanted *candidate, versions []version) (version, bool) {
	for _, v := range slices.Backward(versions) {
		if wanted.ID > 0 && wanted.ID != v.ID || wanted.number > 0 && wanted.number != v.Number {
			continue
		}
		if d := s.definition(v.ID); d.equals(&wanted.definition) || wanted.normalize && d.Normalized == wanted.Normalized {
			return v, true
		}
	}
	return version{}, false
}

func register(c *call) (any, error) {
	s, err := c.readCandidate()
	if err != nil {
		return nil, err
	}
	// A schema that is there is found in every mode, so producers go on while the registry is read-only.
	placed, exists := c.state.match(s, c.state.versionsOf(c.Subject, false))
	stored := c.state.definition(placed.ID)
	if !exists {
		if placed, stored, err = c.add(s); err != nil {
			return nil, err
		}
	}
	answer := struct {
		ID      int32  `json:"id"`
		Version int32  `json:"version,omitempty"`
		GUID    string `json:"guid,omitempty"`
	}{ID: placed.ID}
	if c.TakesNewFields {
		answer.Version, answer.GUID = placed.Number, stored.GUID
	}
	return answer, nil
}

func (c *call) add(s *candidate) (placed version, stored *definition, err error) {
	if err := c.checkWritable(); err != nil {
		return placed, nil, err
	}
	all := c.state.versionsOf(c.Subject, true)
	placed = version{Subject: c.Subject, Number: 1}
	if len(all) > 0 {
		placed.Number = all[len(all)-1].Number + 1
	}
	if c.state.settingsFor(c.Subject).Mode == importing {
		if s.number > 0 {
			placed.Number = s.number
		}
		stored, err = c.admitImported(s, placed.Number)
	} else {
		stored, err = c.admitNew(s, placed.Number)
	}
	if err != nil {
		return placed, nil, err
	}
	addedBytes := 0
	if stored == nil {
		stored, addedBytes = &s.definition, s.size()
		c.write(newRecord(stored.recordKey(), stored))
	}
	placed.ID = stored.ID
	c.write(newRecord(placed.recordKey(), placed))
	return placed, stored, c.state.checkRoom(placed, len(all), addedBytes)
}

// admitNew returns the stored definition that the candidate repeats, or else nil, having given the candidate an id.
func (c *call) admitNew(s *candidate, number int32) (*definition, error) {
	switch r := s.deletedReference; {
	case s.ID > 0:
		return nil, refuse(codeNotPermitted, "Subject %s is not in import mode, so the schema may not be given an id.", c.Subject)
	case s.number > 0 && s.number != number:
		return nil, refuse(codeInvalidSchema, "Version is not one more than previous version: the next of subject '%s' is %d.", c.Subject, number)
	case r != nil:
		return nil, refuse(codeInvalidSchema, "Invalid schema: its reference %.200q is to version %d of subject '%s', which is deleted.", r.Name, r.Version, r.Subject)
	}
	problems, err := c.incompatibilities(s, c.versionsToCheck())
	if err != nil {
		return nil, err
	}
	if len(problems) > 0 {
		return nil, refuse(codeIncompatible, "Schema being registered is incompatible with an earlier schema for subject %q, whose compatibility is %s: %s",
			c.Subject, c.state.settingsFor(c.Subject).Level, strings.Join(problems, "; "))
	}
	if stored := c.state.findDefinition(s.equals); stored != nil {
		return stored, nil
	}
	if c.state.lastID == math.MaxInt32 {
		return nil, refuse(codeNotPermitted, "The registry has no ids left: the highest one is taken.")
	}
	s.ID = c.state.lastID + 1
	return nil, nil
}

// admitImported is admitNew for a schema of another registry, which has checked it. There one text may have had several ids.
func (c *call) admitImported(s *candidate, number int32) (*definition, error) {
	if s.ID == 0 {
		return nil, refuse(codeNotPermitted, "Subject %s is not in read-write mode: in import mode, a schema needs its id.", c.Subject)
	}
	if err := c.authorizeImport(); err != nil {
		return nil, err
	}
	stored := c.state.definition(s.ID)
	if stored != nil && !stored.equals(&s.definition) {
		return nil, refuse(codeNotPermitted, "Overwrite new schema with id %d is not permitted: the id stands for another schema.", s.ID)
	}
	if taken, exists := c.state.version(c.Subject, number); exists && taken.ID != s.ID {
		return nil, refuse(codeNotPermitted, "Version %d of subject '%s' exists, with the id %d.", number, c.Subject, taken.ID)
	}
	return stored, nil
}

func (s *State) checkRoom(added version, subjectVersions, addedBytes int) error {
	const remedy = "Delete some permanently."
	switch {
	case added.Number < 1:
		return refuse(codeNotPermitted, "Subject '%s' has no version numbers left: the highest one is taken.", added.Subject)
	case subjectVersions >= maxSubjectVersions:
		return refuse(codeNotPermitted, "Subject '%s' has %d versions, which is the limit. %s", added.Subject, maxSubjectVersions, remedy)
	case s.versions.Len() >= maxVersions:
		return refuse(codeNotPermitted, "The registry has %d versions, which is the limit. %s", maxVersions, remedy)
	case s.storedBytes+addedBytes > maxStoredBytes:
		return refuse(codeNotPermitted, "The registry's schemas would pass their limit of %d bytes. %s", maxStoredBytes, remedy)
	}
	return nil
}
