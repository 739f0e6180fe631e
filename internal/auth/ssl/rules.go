package ssl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Rules are ssl.principal.mapping.rules. The first that matches a subject makes the user name.
type Rules []rule

// The zero rule is DEFAULT: the subject as it is.
type rule struct {
	whole, pattern *regexp.Regexp
	template       string
	letterCase     string // "L", "U" or ""
}

var nextRule = regexp.MustCompile(`^(?:(DEFAULT)|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)

// ParseRules reads a list of DEFAULT and RULE:pattern/replacement/[LU].
func ParseRules(text string) (Rules, error) {
	var rules Rules
	for {
		if text = strings.TrimLeft(text, ", \t\r\n"); text == "" {
			return rules, nil
		}
		parts := nextRule.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("%.100q does not start with DEFAULT or RULE:pattern/replacement/[LU]", text)
		}
		text = text[len(parts[0]):]
		if parts[1] != "" {
			rules = append(rules, rule{})
			continue
		}
		pattern, err := regexp.Compile(parts[2])
		var whole *regexp.Regexp
		if err == nil {
			whole, err = regexp.Compile(`^(?:` + parts[2] + `)$`)
		}
		if err != nil {
			return nil, fmt.Errorf("rule number %d is not in RE2's syntax, which has no lookaround or back references: %w", len(rules)+1, err)
		}
		rules = append(rules, rule{whole, pattern, template(parts[3], pattern.NumSubexp()), parts[4]})
	}
}

var replacementPart = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)

// template turns Java's replacement syntax into Go's. In Java, $1x is group 1 and an x, and so is $12 without 12 groups.
func template(replacement string, groups int) string {
	return replacementPart.ReplaceAllStringFunc(replacement, func(part string) string {
		if literal, escaped := strings.CutPrefix(part, `\`); escaped {
			return strings.ReplaceAll(literal, "$", "$$")
		}
		if strings.HasPrefix(part, "${") {
			return part
		}
		for end := len(part); end > 1; end-- {
			if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, part[end:])
			}
		}
		return "$" + part
	})
}

// User returns the user name for a certificate's subject.
func (rules Rules) User(subject string) (string, error) {
	for _, r := range rules {
		name := subject
		if r.pattern != nil {
			if !r.whole.MatchString(subject) {
				continue
			}
			name = r.pattern.ReplaceAllString(subject, r.template)
		}
		switch {
		case name == "":
			return "", fmt.Errorf("the subject %.200q gives an empty user name", subject)
		case r.letterCase == "L":
			return strings.ToLower(name), nil
		case r.letterCase == "U":
			return strings.ToUpper(name), nil
		}
		return name, nil
	}
	return "", fmt.Errorf("no rule of ssl.principal.mapping.rules matches the subject %.200q", subject)
}
