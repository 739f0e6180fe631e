package login

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/auth/jaas"
	"github.com/sillage-io/sillage/internal/auth/oauth"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
)

// A mechanism is one SASL mechanism as a listener has it set up.
type mechanism struct {
	start func(sasl.Credentials) sasl.Exchange
	// One of these two checks what an HTTP request brings.
	passwords func(sasl.Credentials) sasl.Passwords
	tokens    sasl.Tokens

	maxSession time.Duration // 0: no limit
}

func (p *Policy) readSASL(l Listener, logger *slog.Logger) error {
	const enabled = "sasl.enabled.mechanisms"
	if !l.Scope.Has(enabled) && l.Scope.Has("sasl.kerberos.service.name") {
		return l.Scope.Errorf("sasl.kerberos.service.name", "this broker does not provide Kerberos; name other mechanisms in %s", enabled)
	}
	p.MaxRequestBytes, p.mechanisms = l.Scope.Int("sasl.server.max.receive.size"), map[string]*mechanism{}
	for _, name := range l.Scope.List(enabled) {
		name = strings.ToUpper(name)
		scope := l.Scope.Mechanism(name)
		var m *mechanism
		var err error
		switch name {
		case sasl.Plain:
			m, err = newPlain(l, scope)
		case sasl.ScramSHA256:
			m, err = newScram(sasl.SHA256, scope)
		case sasl.ScramSHA512:
			m, err = newScram(sasl.SHA512, scope)
		case sasl.OAuthBearer:
			m, err = newOAuthBearer(l, scope, logger)
		default:
			err = l.Scope.Errorf(enabled, "this broker does not provide %.40q; it has PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER", name)
		}
		if err != nil {
			return err
		}
		m.maxSession = scope.Duration("connections.max.reauth.ms", time.Millisecond)
		p.Mechanisms, p.mechanisms[name] = append(p.Mechanisms, name), m
	}
	if len(p.Mechanisms) == 0 {
		return l.Scope.Errorf(enabled, "it names no mechanism")
	}
	return nil
}

const handlerSetting = "sasl.server.callback.handler.class"

// loginModule finds the options of a mechanism's module where Kafka would. It returns nil if there is none.
func loginModule(l Listener, scope settings.Scope, class string) (map[string]string, error) {
	const setting = "sasl.jaas.config"
	if scope.Has(setting) {
		module, err := jaas.ParseModule(scope.Text(setting))
		switch {
		case err != nil:
			return nil, scope.Errorf(setting, "%w", err)
		case module.Is(class):
			return module.Options, nil
		case scope.OwnOnly().Has(setting): // One that several mechanisms inherit is meant for only one.
			return nil, scope.Errorf(setting, "its login module must be Kafka's %s", class)
		}
	}
	modules, hasOwn := l.JAASFile[strings.ToLower(l.Name)+".KafkaServer"]
	if !hasOwn {
		modules = l.JAASFile["KafkaServer"]
	}
	if at := slices.IndexFunc(modules, func(m jaas.Module) bool { return m.Is(class) }); at >= 0 {
		return modules[at].Options, nil
	}
	return nil, nil
}

// newPlain takes the users of a PlainLoginModule. Without one, where Kafka would not start, it takes the stored users.
func newPlain(l Listener, scope settings.Scope) (*mechanism, error) {
	options, err := loginModule(l, scope, "PlainLoginModule")
	if err = cmp.Or(refuseClass(scope, handlerSetting, "PlainServerCallbackHandler"), err); err != nil {
		return nil, err
	}
	m := &mechanism{passwords: func(stored sasl.Credentials) sasl.Passwords { return stored.Passwords(sasl.Hashes...) }}
	m.start = func(stored sasl.Credentials) sasl.Exchange { return m.passwords(stored) }
	if options == nil {
		return m, nil
	}
	passwords := map[string]string{}
	for name, password := range options {
		if user, isUser := strings.CutPrefix(name, "user_"); isUser {
			passwords[user] = password
		}
		if strings.HasPrefix(password, "${") && strings.HasSuffix(password, "}") {
			return nil, errors.New("a password of PLAIN is a ${...} placeholder, which this broker does not fill in")
		}
	}
	if len(passwords) == 0 {
		return nil, errors.New(`the PlainLoginModule has no users; give each as user_NAME="PASSWORD"`)
	}
	fixed := sasl.FixedPasswords(passwords)
	m.passwords = func(sasl.Credentials) sasl.Passwords { return fixed }
	return m, nil
}

func newScram(hash sasl.Hash, scope settings.Scope) (*mechanism, error) {
	scope.Text("sasl.jaas.config") // Kafka demands one, so it counts as used.
	return &mechanism{
		start:     func(stored sasl.Credentials) sasl.Exchange { return sasl.NewScram(hash, stored) },
		passwords: func(stored sasl.Credentials) sasl.Passwords { return stored.Passwords(hash) },
	}, refuseClass(scope, handlerSetting, "ScramServerCallbackHandler")
}

func newOAuthBearer(l Listener, scope settings.Scope, logger *slog.Logger) (*mechanism, error) {
	options, err := loginModule(l, scope, "OAuthBearerLoginModule")
	if err = cmp.Or(err, refuseClass(scope, handlerSetting, "OAuthBearerValidatorCallbackHandler"),
		refuseClass(scope, "sasl.oauthbearer.jwt.validator.class", "BrokerJwtValidator", "DefaultJwtValidator")); err != nil {
		return nil, err
	}
	// As in Kafka, the module's ssl.* options are for reaching the issuer.
	client, err := ssl.NewEndpoint(settings.NewScope(options), logger)
	if err != nil {
		return nil, fmt.Errorf("in the OAuthBearerLoginModule, %w", err)
	}
	validator, err := oauth.NewValidator(scope, client, logger)
	if err != nil {
		return nil, err
	}
	start := func(sasl.Credentials) sasl.Exchange { return sasl.NewOAuthBearer(validator.Validate) }
	return &mechanism{start: start, tokens: validator.Validate}, nil
}

// Start begins a login, or returns nil if the listener does not have the mechanism.
func (p *Policy) Start(mechanism string, stored sasl.Credentials) sasl.Exchange {
	if m := p.mechanisms[mechanism]; m != nil {
		return m.start(stored)
	}
	return nil
}

// SessionLifetime returns how long a login that has just succeeded lasts, or 0 for ever.
func (p *Policy) SessionLifetime(mechanism string, proof sasl.Step) time.Duration {
	lifetime := p.mechanisms[mechanism].maxSession
	if left := time.Until(proof.Expires); !proof.Expires.IsZero() && (lifetime == 0 || left < lifetime) {
		return max(left, time.Millisecond)
	}
	return lifetime
}
