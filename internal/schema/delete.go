package schema

import (
	"slices"
)

func deleteSubject(c *call) (any, error) {
	if err := c.checkWritable(); err != nil {
		return nil, err
	}
	all, live := c.state.versionsOf(c.Subject, true), c.state.versionsOf(c.Subject, false)
	switch permanent := c.flag("permanent"); {
	case len(all) == 0:
		return nil, subjectNotFound(c.Subject)
	case permanent && len(live) > 0:
		return nil, refuse(codeSubjectNotDeleted, "Subject '%s' was not deleted first before being permanently deleted", c.Subject)
	case permanent:
		return numbersOf(all), c.erase(all)
	case len(live) == 0:
		return nil, refuse(codeSubjectSoftDeleted, "Subject '%s' was soft deleted. Set permanent=true to delete permanently", c.Subject)
	}
	return numbersOf(live), c.hide(live)
}

func deleteVersion(c *call) (any, error) {
	if err := c.checkWritable(); err != nil {
		return nil, err
	}
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	permanent := c.flag("permanent")
	switch v, err := c.state.findVersion(c.Subject, number, permanent || number != latest); {
	case err != nil:
		return nil, err
	case permanent && !v.Deleted:
		return nil, refuse(codeVersionNotDeleted, "Subject '%s' Version %d was not deleted first before being permanently deleted", c.Subject, v.Number)
	case permanent:
		return v.Number, c.erase([]version{v})
	case v.Deleted:
		return nil, refuse(codeVersionSoftDeleted, "Subject '%s' Version %d was soft deleted. Set permanent=true to delete permanently", c.Subject, v.Number)
	default:
		return v.Number, c.hide([]version{v})
	}
}

// hide soft-deletes versions of the subject. Its config and mode go with the last one.
func (c *call) hide(versions []version) error {
	for _, v := range versions {
		v.Deleted = true
		c.write(newRecord(v.recordKey(), v))
	}
	if len(versions) == len(c.state.versionsOf(c.Subject, false)) && c.state.ownSettings(c.Subject) != (settings{}) {
		c.write(settingsRecordOf(c.Subject, settings{}))
	}
	return c.checkUnreferenced(versions, false)
}

// erase removes versions of the subject, and the definitions that no other version has.
func (c *call) erase(versions []version) error {
	dropped := map[int32]int{}
	for _, v := range versions {
		c.write(tombstone(v.recordKey()))
		dropped[v.ID]++
	}
	for id, count := range dropped {
		if count == len(c.state.usesOf(id, true)) {
			c.write(tombstone(c.state.definition(id).recordKey()))
		}
	}
	c.write(newRecord(recordKey{Type: lastIDRecord}, c.state.lastID))
	// A soft-deleted schema is still served by its id, and so still needs its references.
	return c.checkUnreferenced(versions, true)
}

// checkUnreferenced lets versions go that only refer to each other.
func (c *call) checkUnreferenced(versions []version, withDeleted bool) error {
	numbers := numbersOf(versions)
	isGoing := func(number int32) bool {
		_, found := slices.BinarySearch(numbers, number)
		return found
	}
	for _, user := range c.state.referrers(c.Subject, isGoing, withDeleted) {
		switch {
		case user.Subject == c.Subject && isGoing(user.Number):
		case c.maySee(user):
			return refuse(codeReferenced, "One or more references exist to subject '%s', as from version %d of subject '%s'. Delete that first.", c.Subject, user.Number, user.Subject)
		default:
			return refuse(codeReferenced, "One or more references exist to subject '%s', as from schema %d. Delete that first.", c.Subject, user.ID)
		}
	}
	return nil
}
