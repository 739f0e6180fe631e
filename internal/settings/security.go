package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// typePassword marks a secret: its value is never described, nor quoted in an error.
const typePassword = kmsg.ConfigTypePassword

// securitySettings say how clients log in. Each can be given for one listener, and is read through a Scope.
var securitySettings = []definition{
	{"connection.authentication.timeout.ms", typeInt, "15000", atLeast(1), "How long a client may take over its TLS handshake and login."},
	{"connection.failed.authentication.delay.ms", typeInt, "100", atLeast(0), "How long a refused login waits for its answer."},
	{"connections.max.reauth.ms", typeLong, "0", atLeast(0), "How long a SASL login lasts before the client must repeat it; 0 for ever."},
	{"sasl.enabled.mechanisms", typeList, "SCRAM-SHA-256,SCRAM-SHA-512", nil, "Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."},
	{"sasl.jaas.config", typePassword, noDefault, nil, "The users of PLAIN, as options of a PlainLoginModule."},
	{"sasl.oauthbearer.allow.unverified.audience", typeBoolean, "false", nil, "Whether sasl.oauthbearer.expected.audience may be left out."},
	{"sasl.oauthbearer.allow.unverified.issuer", typeBoolean, "false", nil, "Whether sasl.oauthbearer.expected.issuer may be left out."},
	{"sasl.oauthbearer.clock.skew.seconds", typeInt, "30", atLeast(0), "How far the clock of a token's issuer may be off."},
	{"sasl.oauthbearer.expected.audience", typeList, noDefault, nil, "The audiences of which a token must name one."},
	{"sasl.oauthbearer.expected.issuer", typeString, noDefault, nil, "The issuer that a token must name."},
	{"sasl.oauthbearer.jwks.endpoint.refresh.ms", typeLong, "3600000", atLeast(1), "The age at which the signing keys are fetched again."},
	{"sasl.oauthbearer.jwks.endpoint.url", typeString, noDefault, nil, "Where the keys that sign tokens are: an https, http or file URL."},
	{"sasl.oauthbearer.sub.claim.name", typeString, "sub", nil, "The claim that names the user."},
	{"sasl.server.max.receive.size", typeInt, "65536", atLeast(1), "The largest request from a client that has not logged in."},
	{"ssl.cipher.suites", typeList, "", nil, "The cipher suites allowed, by their standard names; empty for Go's defaults."},
	{"ssl.client.auth", typeString, "none", oneOfFold("none", "requested", "required"), "Whether clients show a certificate: none, requested or required."},
	{"ssl.enabled.protocols", typeList, "TLSv1.2,TLSv1.3", nil, "The versions of TLS allowed. Older ones than these are never used."},
	{"ssl.endpoint.identification.algorithm", typeString, "https", oneOfFold("https", "", "none"), "Empty to accept a broker whose certificate does not name its host."},
	{"ssl.key.location", typeString, noDefault, nil, "A PEM file with the private key, if the key store has only certificates."},
	{"ssl.key.password", typePassword, noDefault, nil, "The password of the private key, if it is not the key store's."},
	{"ssl.keystore.certificate.chain", typePassword, noDefault, nil, "The certificates as PEM text, in place of a file."},
	{"ssl.keystore.key", typePassword, noDefault, nil, "The private key as PEM text, in place of a file."},
	{"ssl.keystore.location", typeString, noDefault, nil, "The file with the certificates and the private key."},
	{"ssl.keystore.password", typePassword, noDefault, nil, "The password of that file."},
	{"ssl.keystore.type", typeString, "JKS", storeType, "PEM, PKCS12 or JKS. The file's content decides how it is read."},
	{"ssl.principal.mapping.rules", typeString, "DEFAULT", nil, "How a certificate's subject becomes a user name."},
	{"ssl.truststore.certificates", typePassword, noDefault, nil, "The trusted certificates as PEM text, in place of a file."},
	{"ssl.truststore.location", typeString, noDefault, nil, "The file with the trusted certificates."},
	{"ssl.truststore.password", typePassword, noDefault, nil, "The password of that file."},
	{"ssl.truststore.type", typeString, "JKS", storeType, "PEM, PKCS12 or JKS. The file's content decides how it is read."},
}

var storeType = oneOfFold("PEM", "PKCS12", "JKS")

func oneOfFold(choices ...string) limit {
	return func(v value) error {
		if slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, string(v)) }) {
			return nil
		}
		return oneOf(choices...)(v)
	}
}

// findSecuritySetting sees through the prefixes of a listener and a mechanism. It returns nil for any other setting.
func findSecuritySetting(name string) *definition {
	for i, setting := range securitySettings {
		if name == setting.name || strings.HasPrefix(name, listenerPrefix) && strings.HasSuffix(name, "."+setting.name) {
			return &securitySettings[i]
		}
	}
	return nil
}

// IsSecret reports whether a setting's value must never be shown.
func IsSecret(name string) bool {
	setting := findSecuritySetting(name)
	return setting != nil && setting.kind == typePassword
}

// A Scope reads security settings as one listener, or one of its mechanisms, sees
// them: a name with its prefix beats the bare one. It is not safe for concurrent use.
type Scope struct {
	values   Values
	prefixes []string // strongest first
	read     map[string]bool
}

// NewScope returns the scope that has no prefix. Review must have passed the values.
func NewScope(values Values) Scope { return Scope{values, []string{""}, map[string]bool{}} }

// Listener returns the scope in which a listener's own settings beat those of s.
func (s Scope) Listener(name string) Scope {
	s.prefixes = slices.Concat([]string{listenerPrefix + strings.ToLower(name) + "."}, s.prefixes)
	return s
}

// Mechanism returns the scope of one SASL mechanism of a listener.
func (s Scope) Mechanism(name string) Scope {
	s.prefixes = slices.Concat([]string{s.prefixes[0] + strings.ToLower(name) + "."}, s.prefixes)
	return s
}

// OwnOnly returns the scope without the settings that it inherits.
func (s Scope) OwnOnly() Scope {
	s.prefixes = s.prefixes[:1]
	return s
}

// Name returns the name under which a setting is given, or else its bare one.
func (s Scope) Name(setting string) string {
	name, _ := s.find(setting)
	return name
}

func (s Scope) find(setting string) (name string, given bool) {
	for _, prefix := range s.prefixes {
		if _, given := s.values[prefix+setting]; given {
			return prefix + setting, true
		}
	}
	return setting, false
}

// Has reports whether a setting is given, and not empty.
func (s Scope) Has(setting string) bool {
	name, given := s.find(setting)
	return given && s.values[name] != ""
}

// Text returns a setting's value, or else its default, or else "".
func (s Scope) Text(setting string) string {
	if name, given := s.find(setting); given {
		s.read[name] = true
		return s.values[name]
	}
	if known := findSecuritySetting(setting); known != nil && known.fallback != noDefault {
		return known.fallback
	}
	return ""
}

// List returns the items of a setting.
func (s Scope) List(setting string) []string {
	return slices.DeleteFunc(SplitList(s.Text(setting)), func(item string) bool { return item == "" })
}

// Bool returns a setting that is true or false.
func (s Scope) Bool(setting string) bool { return strings.EqualFold(s.Text(setting), "true") }

// Int returns a setting that is a number.
func (s Scope) Int(setting string) int { return int(value(s.Text(setting)).int64()) }

// Duration returns a setting that is a number of units.
func (s Scope) Duration(setting string, unit time.Duration) time.Duration {
	return value(s.Text(setting)).duration(unit)
}

// Errorf words a fault in a setting, under the name that it was given by.
func (s Scope) Errorf(setting, format string, args ...any) error {
	return fmt.Errorf("%s: %w", s.Name(setting), fmt.Errorf(format, args...))
}

// WasRead reports whether any scope with the same origin as s has used the setting of that full name.
func (s Scope) WasRead(name string) bool { return s.read[name] }

// IsScoped reports whether a setting is one that takes effect only through a Scope.
func IsScoped(name string) bool { return findSecuritySetting(name) != nil }
