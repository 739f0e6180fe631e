package schema

import (
	"cmp"
	"slices"
	"strings"
)

// A mode says which writes a subject takes.
type mode string

const (
	readWrite mode = "READWRITE"
	readOnly  mode = "READONLY"
	// readOnlyOverride, as the global mode, beats the subjects' own.
	readOnlyOverride mode = "READONLY_OVERRIDE"
	importing        mode = "IMPORT"
)

var modes = []mode{readWrite, readOnly, readOnlyOverride, importing}

func (c *call) checkWritable() error {
	if current := c.state.settingsFor(c.Subject).Mode; current != readOnly && current != readOnlyOverride {
		return nil
	}
	if c.Subject == global {
		return refuse(codeNotPermitted, "The registry is in read-only mode")
	}
	return refuse(codeNotPermitted, "Subject %s is in read-only mode", c.Subject)
}

// store writes the subject's own settings, if they have changed.
func (c *call) store(own settings) error {
	before := c.state.ownSettings(c.Subject)
	if before == (settings{}) && own != before && c.Subject != global && c.state.settings.Len() >= maxSettings {
		return refuse(codeNotPermitted, "%d subjects have a config or a mode of their own, which is the limit.", maxSettings)
	}
	if own != before {
		c.write(settingsRecordOf(c.Subject, own))
	}
	return nil
}

// fallsBack reports whether a request wants the settings in force, even if the subject has none of its own.
func (c *call) fallsBack() bool { return c.Subject == global || c.flag("defaultToGlobal") }

type configAnswer struct {
	Normalize *bool `json:"normalize,omitempty"`
	Level     level `json:"compatibilityLevel"`
}

func (s settings) hasConfig() bool { return s.Level != "" || s.Normalize != nil }

func (c *call) configInForce() configAnswer {
	inForce := c.state.settingsFor(c.Subject)
	return configAnswer{inForce.Normalize, inForce.Level}
}

func getConfig(c *call) (any, error) {
	if !c.fallsBack() && !c.state.ownSettings(c.Subject).hasConfig() {
		return nil, refuse(codeNoSubjectConfig, "Subject '%s' does not have subject-level compatibility configured", c.Subject)
	}
	return c.configInForce(), nil
}

// putConfig leaves what the request does not name as it is.
func putConfig(c *call) (any, error) {
	var body struct {
		Normalize *bool `json:"normalize,omitempty"`
		Level     level `json:"compatibility,omitempty"`
		// AsServed is the name under which a GET gives the level.
		AsServed level `json:"compatibilityLevel,omitempty"`
	}
	if err := c.decodeBody(&body, "compatibility", "compatibilityLevel", "normalize"); err != nil {
		return nil, err
	}
	body.Level, body.AsServed = level(strings.ToUpper(string(cmp.Or(body.Level, body.AsServed)))), ""
	if !slices.Contains(levels, body.Level) && (body.Level != "" || body.Normalize == nil) {
		return nil, refuse(codeInvalidLevel, "Invalid compatibility level %.40q. Valid values are %v.", body.Level, levels)
	}
	own := c.state.ownSettings(c.Subject)
	own.Level, own.Normalize = cmp.Or(body.Level, own.Level), cmp.Or(body.Normalize, own.Normalize)
	return body, cmp.Or(c.checkWritable(), c.store(own))
}

// deleteConfig answers with the config that was in force.
func deleteConfig(c *call) (any, error) {
	own := c.state.ownSettings(c.Subject)
	if c.Subject != global && !own.hasConfig() {
		return nil, subjectNotFound(c.Subject)
	}
	return c.configInForce(), cmp.Or(c.checkWritable(), c.store(settings{Mode: own.Mode}))
}

type modeBody struct {
	Mode mode `json:"mode"`
}

func getMode(c *call) (any, error) {
	if c.fallsBack() {
		return modeBody{c.state.settingsFor(c.Subject).Mode}, nil
	}
	if own := c.state.ownSettings(c.Subject); own.Mode != "" {
		return modeBody{own.Mode}, nil
	}
	return nil, refuse(codeNoSubjectMode, "Subject '%s' does not have subject-level mode configured", c.Subject)
}

func putMode(c *call) (any, error) {
	var body modeBody
	if err := c.decodeBody(&body, "mode"); err != nil {
		return nil, err
	}
	if body.Mode = mode(strings.ToUpper(string(body.Mode))); !slices.Contains(modes, body.Mode) {
		return nil, refuse(codeInvalidMode, "Invalid mode %.40q. Valid values are %v.", body.Mode, modes)
	}
	if body.Mode == importing {
		if err := cmp.Or(c.authorizeImport(), c.checkEmptyForImport()); err != nil {
			return nil, err
		}
	}
	own := c.state.ownSettings(c.Subject)
	own.Mode = body.Mode
	return body, c.store(own)
}

func (c *call) checkEmptyForImport() error {
	if c.flag("force") || c.state.settingsFor(c.Subject).Mode == importing {
		return nil
	}
	var prefix []byte
	if c.Subject != global {
		prefix = subjectKey(c.Subject)
	}
	for v := range under(c.state.versions, prefix) {
		if !v.Deleted {
			return refuse(codeNotPermitted, "Cannot import since found existing subjects. To import beside them, force the mode.")
		}
	}
	return nil
}

// deleteMode answers with the mode that was set.
func deleteMode(c *call) (any, error) {
	own := c.state.ownSettings(c.Subject)
	if c.Subject != global && own.Mode == "" {
		return nil, subjectNotFound(c.Subject)
	}
	before := modeBody{cmp.Or(own.Mode, readWrite)}
	own.Mode = ""
	return before, c.store(own)
}
