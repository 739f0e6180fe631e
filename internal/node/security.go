package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/auth/jaas"
	"github.com/sillage-io/sillage/internal/auth/keystore"
	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	plaintext = string(login.Plaintext)
	// httpListener names the HTTP port in settings and logs.
	httpListener = "HTTP"
)

// security is what a broker's ports are to ask of those who connect. It holds secrets.
type security struct {
	values    settings.Values
	jaasFile  map[string][]jaas.Module
	protocols map[string]login.Protocol // by listener
	clients   []string                  // the listeners that are served
	// peerTLS lists the listeners whose settings the peer port takes, strongest last. It is empty without TLS.
	peerTLS []string
	// openPeers and openHTTP are --allow-unauthenticated.
	openPeers, openHTTP bool
	bootstrap           *bootstrapUser // nil: none
}

// guards are a security with its files read.
type guards struct {
	policies map[string]*login.Policy // by client listener
	peers    peer.Security            // nil: the peer port is plain
	httpTLS  *ssl.Endpoint            // nil: HTTP is plain
	// httpIsOpen says that HTTP takes requests with no login.
	httpIsOpen bool
}

// readSecurity comes last, when the ports are known. It stops a start that would leave
// open what Kafka, given the same settings, would protect.
func (c *Config) readSecurity(in *inputs) (err error) {
	s := &security{values: settings.Values{}}
	c.security = s
	for name, setting := range in.settings {
		s.values[name] = setting.value
	}
	for _, l := range c.listeners {
		s.clients = append(s.clients, l.name)
	}
	if err := cmp.Or(s.readProtocols(in), s.readJAASFile(in), s.readOpenPorts(in), refusePlaceholders(in)); err != nil {
		return err
	}
	if s.bootstrap, err = readBootstrapUser(in); err != nil {
		return err
	}
	if err := c.readPeerSecurity(in); err != nil {
		return err
	}
	scope := settings.NewScope(s.values)
	g, err := c.openGuards(scope, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(in.settings)) {
		if settings.IsScoped(name) && !scope.WasRead(name) {
			c.warn(in.settings[name], "setting is ignored: no listener uses it")
		}
	}
	if s.bootstrap != nil && !slices.ContainsFunc(s.clients, func(name string) bool { return s.protocols[name].HasSASL() }) {
		c.warn(input{source: in.bootstrapUser.source}, "no listener asks for a password; name a SASL_SSL or SASL_PLAINTEXT one in listeners")
	}
	return c.refuseSideDoors(g)
}

func parseProtocol(text string) (login.Protocol, bool) {
	protocol := login.Protocol(strings.ToUpper(strings.TrimSpace(text)))
	return protocol, slices.Contains(login.Protocols, protocol)
}

// readProtocols reads NAME:PROTOCOL pairs. A protocol's own name needs none, nor does a controller's listener.
func (s *security) readProtocols(in *inputs) error {
	s.protocols = map[string]login.Protocol{}
	for _, protocol := range login.Protocols {
		s.protocols[string(protocol)] = protocol
	}
	pairs, seen := in.settings["listener.security.protocol.map"], map[string]bool{"": true}
	for _, item := range pairs.items() {
		name, protocolText, _ := strings.Cut(strings.ToUpper(item), ":")
		protocol, valid := parseProtocol(protocolText)
		switch name = strings.TrimSpace(name); {
		case item == "":
			continue
		case !valid:
			return pairs.wrongf("%.100q in %s is not NAME:PROTOCOL, with one of %v", item, pairs.name, login.Protocols)
		case seen[name]:
			return pairs.wrongf("%.100q in %s needs a listener name of its own", item, pairs.name)
		}
		s.protocols[name], seen[name] = protocol, true
	}
	for _, list := range []input{in.settings["listeners"], in.settings["advertised.listeners"]} {
		endpoints, _ := clientEndpoints(in, list) // readListeners has reported any error
		for _, used := range endpoints {
			if s.protocols[used.name] == "" {
				return list.wrongf("listener %s has no protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", used.name)
			}
		}
	}
	return nil
}

var jaasFileOption = regexp.MustCompile(`-Djava\.security\.auth\.login\.config==?(?:file:)?["']?([^\s"']+)`)

// readJAASFile follows the option by which Kafka's JVM is given a file of users.
func (s *security) readJAASFile(in *inputs) error {
	option := jaasFileOption.FindStringSubmatch(in.javaOptions.value)
	if option == nil || !slices.ContainsFunc(s.clients, func(name string) bool { return s.protocols[name].HasSASL() }) {
		return nil
	}
	content, err := keystore.ReadFile(option[1])
	if err == nil {
		s.jaasFile, err = jaas.ParseFile(string(content))
	}
	if err != nil {
		return in.javaOptions.wrongf("the JAAS file %s: %w", option[1], err)
	}
	return nil
}

func (s *security) readOpenPorts(in *inputs) error {
	for _, port := range in.allowUnauthenticated.items() {
		switch strings.ToLower(port) {
		case "peer":
			s.openPeers = true
		case "http":
			s.openHTTP = true
		default:
			return in.allowUnauthenticated.wrongf("%.40q is neither peer nor http", port)
		}
	}
	return nil
}

// refusePlaceholders keeps the name of a secret from being taken for the secret.
func refusePlaceholders(in *inputs) error {
	for _, provider := range in.settings["config.providers"].items() {
		for _, name := range slices.Sorted(maps.Keys(in.settings)) {
			if setting := in.settings[name]; settings.IsScoped(name) && strings.Contains(setting.value, "${"+provider+":") {
				return setting.wrongf("%s needs config.providers, which this broker does not run; give the value itself, in a KAFKA_ variable if not here", name)
			}
		}
	}
	return nil
}

// readPeerSecurity settles whether the peer port has TLS. It carries what Kafka sends both
// to controllers and between brokers, so either's protocol can ask for that.
func (c *Config) readPeerSecurity(in *inputs) error {
	if c.peer == nil {
		return nil
	}
	s, between := c.security, cmp.Or(in.settings["inter.broker.listener.name"].value, in.settings["security.inter.broker.protocol"].value)
	// The port is PEER under --peer-listen, and is still the controller's listener.
	names := slices.Concat([]string{between}, in.settings["controller.listener.names"].items(), []string{peerListener})
	var asksForSASL string
	for _, name := range names {
		switch name = strings.ToUpper(name); {
		case s.protocols[name].HasTLS():
			s.peerTLS = append(s.peerTLS, name)
		case s.protocols[name].HasSASL():
			asksForSASL = name
		}
	}
	if len(s.peerTLS) > 0 {
		s.peerTLS = append(s.peerTLS, c.peer.name)
	} else if asksForSASL != "" && !s.openPeers && !c.peer.bind.isLoopback() {
		return fmt.Errorf("listener %s asks for SASL between brokers, which here prove themselves only by certificates: %s", asksForSASL, c.peerAdvice())
	}
	return nil
}

func (c *Config) peerAdvice() string {
	return fmt.Sprintf("add %s:SSL to listener.security.protocol.map, with a key store and a trust store, or give --allow-unauthenticated peer", c.peer.name)
}

// openGuards reads the files. Configure does so to find mistakes, and each start for itself.
func (c *Config) openGuards(scope settings.Scope, logger *slog.Logger) (_ *guards, err error) {
	s, g := c.security, &guards{policies: map[string]*login.Policy{}}
	for _, name := range s.clients {
		l := login.Listener{Name: name, Protocol: s.protocols[name], Scope: scope.Listener(name), JAASFile: s.jaasFile}
		g.policies[name], err = login.NewPolicy(l, logger)
		if err = cmp.Or(login.RefusePrincipalBuilder(l.Scope), err); err != nil {
			return nil, fmt.Errorf("listener %s: %w", name, err)
		}
	}
	if len(s.peerTLS) > 0 {
		l := login.Listener{Name: c.peer.name, Scope: scope}
		for _, name := range s.peerTLS {
			l.Scope = l.Scope.Listener(name)
		}
		broker := settings.Resolve(c.static, nil, nil)
		isBroker := func(principal string) bool { return !broker.CheckACLs || slices.Contains(broker.SuperUsers, principal) }
		if g.peers, err = login.NewPeers(l, isBroker, logger); err != nil {
			return nil, fmt.Errorf("the peer port: %w", err)
		}
	}
	g.httpIsOpen = s.openHTTP || !g.requireLogin()
	if c.http != nil {
		if g.httpTLS, err = s.openHTTPTLS(scope, g.requireLogin(), logger); err != nil {
			return nil, fmt.Errorf("the HTTP port: %w", err)
		}
	}
	return g, nil
}

// openHTTPTLS takes HTTP's own certificate, or else that of the first listener with TLS.
func (s *security) openHTTPTLS(scope settings.Scope, isNeeded bool, logger *slog.Logger) (*ssl.Endpoint, error) {
	if at := slices.IndexFunc(s.clients, func(name string) bool { return s.protocols[name].HasTLS() }); at >= 0 {
		scope, isNeeded = scope.Listener(s.clients[at]), true
	}
	if scope = scope.Listener(httpListener); !ssl.HasKeyStore(scope.OwnOnly()) && (!isNeeded || !ssl.HasKeyStore(scope)) {
		return nil, nil
	}
	return login.NewServerEndpoint(scope, logger)
}

func (g *guards) requireLogin() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(g.policies)), (*login.Policy).RequiresLogin)
}

// refuseSideDoors keeps the other ports from undoing a listener's login.
func (c *Config) refuseSideDoors(g *guards) error {
	if !g.requireLogin() {
		return nil
	}
	var doors []error
	if c.peer != nil && g.peers == nil && !c.security.openPeers && !c.peer.bind.isLoopback() {
		doors = append(doors, fmt.Errorf("clients must log in, but anyone could join the cluster at the peer port %s: %s", c.peer.bind, c.peerAdvice()))
	}
	if c.http != nil && g.httpTLS == nil && !c.security.openHTTP && !c.http.isLoopback() {
		doors = append(doors, fmt.Errorf("clients must log in, but the HTTP port %s has no TLS to do that over: set listener.name.http.ssl.keystore.location, "+
			"move --http to loopback, or give --allow-unauthenticated http", c.http))
	}
	return errors.Join(doors...)
}
