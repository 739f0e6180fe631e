package node

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/settings"
)

const (
	withSASL  = "listeners=SASL_PLAINTEXT://:1\n"
	withPlain = withSASL + "sasl.enabled.mechanisms=PLAIN\n"
	plainUser = `a.PlainLoginModule required user_ann="hunter2";`
)

func stores(t *testing.T) (keys, trust string) {
	root := authtest.NewAuthority("root")
	return "ssl.keystore.location=" + authtest.File(t, root.Issue("broker").PKCS12("hunter2")) + "\nssl.keystore.password=hunter2\n",
		"ssl.truststore.location=" + authtest.File(t, root.ChainPEM()) + "\n"
}

func TestSecurityThatCannotBeGivenStopsTheStart(t *testing.T) {
	keys, trust := stores(t)
	tls, oauth := "listeners=SSL://:1\n"+keys, withSASL+"sasl.enabled.mechanisms=OAUTHBEARER\n"
	keySet := "sasl.oauthbearer.jwks.endpoint.url=file:" + authtest.File(t, authtest.KeySet()) + "\n"
	controller := "listeners=PLAINTEXT://:1,C://:2\ncontroller.listener.names=C\n"
	for want, s := range map[string]scenario{
		"listener SASL_SSL: TLS needs a certificate":       {file: "listeners=SASL_SSL://:1", flags: Options{Listen: ":2"}},
		"listener SSL: TLS needs a certificate":            {env: []string{"KAFKA_ADVERTISED_LISTENERS=SSL://a:1"}},
		"listener PLAINTEXT: TLS needs a certificate":      {file: "listener.security.protocol.map=PLAINTEXT:SSL"},
		"the password is wrong":                            {file: tls + "listener.name.ssl.ssl.keystore.password=hunter2x"},
		"listener.name.ssl.ssl.keystore.location: open /n": {file: tls + "listener.name.ssl.ssl.keystore.location=/no/such"},
		"ssl.keystore.key is set too":                      {file: tls + "ssl.keystore.key=hunter2"},
		"ssl.keystore.key: it is not in the PEM":           {file: "listeners=SSL://:1\nssl.keystore.key=hunter2"},
		"must be one of PEM, PKCS12, JKS":                  {file: tls + "ssl.keystore.type=PKCS11"},
		"must be one of none, requested, required":         {file: tls + "listener.name.ssl.ssl.client.auth=yes"},
		"ssl.client.auth: checking certificates needs":     {file: tls + "ssl.client.auth=required"},
		"ssl.principal.mapping.rules: ":                    {file: tls + trust + "ssl.client.auth=required\nssl.principal.mapping.rules=RULE"},
		"it must have TLSv1.2 or TLSv1.3":                  {file: tls + "ssl.enabled.protocols=TLSv1"},
		"it has no secure suite":                           {file: tls + "ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA"},
		`the Java class "my.Engine"`:                       {file: tls + "ssl.engine.factory.class=my.Engine"},
		`the Java class "my.Builder"`:                      {file: "principal.builder.class=my.Builder"},
		`the Java class "my.Handler"`:                      {file: withPlain + "listener.name.sasl_plaintext.plain.sasl.server.callback.handler.class=my.Handler"},
		`does not provide "GSSAPI"`:                        {file: withSASL + "sasl.enabled.mechanisms=PLAIN,GSSAPI"},
		"does not provide Kerberos":                        {file: withSASL + "sasl.kerberos.service.name=kafka"},
		"names no mechanism":                               {file: withSASL + "sasl.enabled.mechanisms="},
		"must be Kafka's PlainLoginModule":                 {file: withPlain + "listener.name.sasl_plaintext.plain.sasl.jaas.config=my.Ldap required a=hunter2;"},
		`sasl.jaas.config: ";" is missing`:                 {file: withPlain + "sasl.jaas.config=" + strings.TrimSuffix(plainUser, ";")},
		"has no users":                                     {file: withPlain + "sasl.jaas.config=PlainLoginModule required password=hunter2;"},
		"is a ${...} placeholder":                          {file: withPlain + `sasl.jaas.config=PlainLoginModule required user_a="${hunter2}";`},
		"needs config.providers":                           {file: tls + "config.providers=file\nssl.key.password=${file:hunter2}"},
		"KAFKA_OPTS: the JAAS file /no/such":               {file: withPlain, env: []string{"KAFKA_OPTS=-Djava.security.auth.login.config=/no/such"}},
		"unsigned tokens are never accepted":               {file: oauth},
		"it must not hold a password":                      {file: oauth + "sasl.oauthbearer.jwks.endpoint.url=https://a:hunter2@issuer.test"},
		"sasl.oauthbearer.expected.issuer: OAUTHBEARER":    {file: oauth + keySet},
		"sasl.oauthbearer.expected.audience: OAUTHBEARER":  {file: oauth + keySet + "sasl.oauthbearer.allow.unverified.issuer=true"},
		"the peer port: TLS needs a certificate":           {file: controller + "listener.security.protocol.map=C:SSL"},
		"the peer port: checking certificates needs":       {file: controller + keys + "security.inter.broker.protocol=SSL"},
		"listener C asks for SASL between brokers":         {file: controller + "listener.security.protocol.map=C:SASL_PLAINTEXT"},
		"add --bootstrap-password-file":                    {flags: Options{BootstrapUser: "a"}},
		"add --bootstrap-user":                             {flags: Options{BootstrapPasswordFile: "a"}},
		"has not logged in":                                {flags: Options{BootstrapUser: "ANONYMOUS", BootstrapPassword: "hunter2"}},
		"is empty":                                         {flags: Options{BootstrapUser: "a", BootstrapPasswordFile: authtest.File(t, "\r\n")}},
		"more than one line":                               {flags: Options{BootstrapUser: "a", BootstrapPasswordFile: authtest.File(t, "a\nhunter2")}},
		"is neither peer nor http":                         {flags: Options{AllowUnauthenticated: "all"}},
	} {
		if _, err := s.configure(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestNoSideDoor(t *testing.T) {
	keys, trust := stores(t)
	const peerOpen, httpOpen = "anyone could join the cluster", "has no TLS"
	for name, c := range map[string]struct {
		file  string
		flags Options
		want  string // empty: it starts
	}{
		"no login":               {"", Options{PeerListen: ":2", HTTP: ":3"}, ""},
		"TLS without a login":    {"listeners=SSL://:1\nssl.client.auth=requested\n" + keys + trust, Options{PeerListen: ":2"}, ""},
		"loopback":               {withSASL, Options{PeerListen: "localhost:2", HTTP: "[::1]:3"}, ""},
		"an open peer port":      {withSASL, Options{PeerListen: ":2", AllowUnauthenticated: "http"}, peerOpen},
		"one from --peers":       {withSASL, Options{Peers: "1@a:2,2@b:2"}, peerOpen},
		"a plain controller":     {"listeners=SSL://:1,C://:2\ncontroller.listener.names=C\nssl.client.auth=required\n" + keys + trust, Options{}, "add C:SSL"},
		"an open HTTP port":      {withSASL, Options{HTTP: "10.0.0.1:3", AllowUnauthenticated: "peer"}, httpOpen},
		"told so":                {withSASL, Options{PeerListen: ":2", HTTP: ":3", AllowUnauthenticated: "peer, HTTP"}, ""},
		"both with TLS":          {withSASL + "listener.security.protocol.map=PEER:SSL\n" + keys + trust, Options{PeerListen: ":2", HTTP: ":3"}, ""},
		"TLS between the others": {"listeners=SASL_SSL://:1\ninter.broker.listener.name=SASL_SSL\n" + keys + trust, Options{PeerListen: ":2"}, ""},
	} {
		config, err := scenario{file: c.file, flags: c.flags}.configure(t)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		} else if err == nil && (len(config.warnings) > 0 || strings.Contains(fmt.Sprintf("%+v", config), "hunter2")) {
			t.Errorf("%s: a warning or a secret is in %+v", name, config)
		}
	}
}

func TestAnEmptyVariableTurnsOffTheCheckOfHosts(t *testing.T) {
	c := scenario{env: []string{"KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM="}}.mustConfigure(t)
	if got := settings.NewScope(c.security.values).Listener("PEER").Text("ssl.endpoint.identification.algorithm"); got != "" {
		t.Errorf("got %q", got)
	}
}

// onlyDescribes is a broker whose ACLs let one principal describe the cluster.
type onlyDescribes string

func (onlyDescribes) Credential(string, sasl.Hash) (sasl.Credential, bool) {
	return sasl.Credential{}, false
}

func (allowed onlyDescribes) AuthorizeHTTP(principal, host string, operation acl.Operation) error {
	if principal != string(allowed) || host != "192.0.2.1" || operation != acl.Describe {
		return errors.New("denied")
	}
	return nil
}

func TestAMountedRouteNeedsALoginAndAnACL(t *testing.T) {
	guarded := withPlain + "connection.failed.authentication.delay.ms=0\nsasl.jaas.config=" + plainUser
	keys, trust := stores(t)
	withCertificates := strings.Replace(guarded, "SASL_PLAINTEXT", "SASL_SSL", 1) + "\n" + keys + trust + "listener.name.sasl_ssl.ssl.client.auth=required"
	for name, c := range map[string]struct {
		file, open     string
		allowed        onlyDescribes
		password, path string
		want           int
	}{
		"no listener has a login": {"", "", login.Anonymous, "any", "/read", http.StatusOK},
		"no password":             {guarded, "", login.Anonymous, "", "/read", http.StatusUnauthorized},
		"a password":              {guarded, "", "User:ann", "hunter2", "/read", http.StatusOK},
		"another operation":       {guarded, "", "User:ann", "hunter2", "/write", http.StatusForbidden},
		"left open":               {guarded, "http", login.Anonymous, "", "/read", http.StatusOK},
		"left open, with ACLs":    {guarded, "http", "User:ann", "", "/read", http.StatusForbidden},
		"left open, but wrong":    {guarded, "http", login.Anonymous, "wrong", "/read", http.StatusUnauthorized},
		"half of a login":         {withCertificates, "http", "User:ann", "hunter2", "/read", http.StatusUnauthorized},
	} {
		config, logger := scenario{file: c.file, flags: Options{AllowUnauthenticated: c.open}}.mustConfigure(t), slog.New(slog.DiscardHandler)
		g, err := config.openGuards(settings.NewScope(config.security.values), logger)
		if err != nil {
			t.Fatal(err)
		}
		h, nothing := newHTTPServer(g, nil, logger), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		h.mount("GET /read", acl.Describe, nothing)
		h.mount("GET /write", acl.Alter, nothing)
		h.open(c.allowed)
		request, response := httptest.NewRequest(http.MethodGet, c.path, nil), httptest.NewRecorder()
		if c.password != "" {
			request.SetBasicAuth("ann", c.password)
		}
		if h.Handler.ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%s: status %d, want %d", name, response.Code, c.want)
		}
	}
}
