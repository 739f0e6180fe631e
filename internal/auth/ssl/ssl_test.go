package ssl

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/internal/settings"
)

func TestRules(t *testing.T) {
	const staff = `RULE:^CN=(.*?),OU=Service.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=(?<org>.*)$/$1@$2\/${org}/L,` + "\n" + `RULE:.*[Cc][Nn]=([a-z]*),C=../$1x$12\$/U`
	for _, c := range []struct{ rules, subject, want string }{
		{staff, "CN=Billing,OU=ServiceUsers,O=A", "Billing"},
		{staff, "CN=Ann,OU=Staff,O=A", "ann@staff/a"},
		{staff, "O=A,CN=bo,C=FR", "BOXBO2$"},
		{staff, "O=A,CN=bo,C=FRA", "no rule"},
		{staff + ",DEFAULT", "CN=Cy", "CN=Cy"},
		{"RULE:CN=(a)|CN=b/$1/", "CN=b", "empty user name"},
		{"DEFAULT", "", "empty user name"},
		{"RULE:a/b", "", "does not start with DEFAULT or RULE"},
		{"RULE:a/b/X", "", "does not start with DEFAULT or RULE"},
		{"DEFAULT,RULE:(?=a)/b/", "", "rule number 2 is not in RE2's syntax"},
	} {
		rules, err := ParseRules(c.rules)
		user := ""
		if err == nil {
			user, err = rules.User(c.subject)
		}
		if user != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s on %s: got %q, %v; want %q", c.rules, c.subject, user, err, c.want)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),O=\/$/$1$22\$/L, DEFAULT`, "CN=a,O=/")
	f.Fuzz(func(t *testing.T, text, subject string) {
		_ = Subject(&x509.Certificate{RawSubject: []byte(subject)})
		rules, _ := ParseRules(text)
		if user, err := rules.User(subject); (err == nil) == (user == "") {
			t.Errorf("got %q and %v", user, err)
		}
	})
}

func TestANameCannotPassForAnotherSubject(t *testing.T) {
	if got := Subject(authtest.NewAuthority(" a,OU=admins\x00 ").Chain[0]); got != `CN=\ a\,OU\=admins\00\ ` {
		t.Error(got)
	}
}

func TestHandshakes(t *testing.T) {
	root := authtest.NewAuthority("root")
	onlyCommonName := func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, nil }
	const suite12 = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"
	for name, c := range map[string]struct {
		shown          *authtest.Identity
		server, client settings.Values
		want           string
	}{
		"defaults":          {root.Issue("localhost"), nil, nil, "TLS 1.3"},
		"only TLS 1.2":      {root.Issue("a"), settings.Values{"ssl.enabled.protocols": "TLSv1.1,TLSv1.2"}, nil, "TLS 1.2"},
		"no common version": {root.Issue("a"), settings.Values{"ssl.enabled.protocols": "TLSv1.3"}, settings.Values{"ssl.enabled.protocols": "TLSv1.2"}, "protocol version"},
		"one suite":         {root.Issue("a"), settings.Values{"ssl.cipher.suites": "UNKNOWN," + suite12}, nil, "TLS 1.2 " + suite12},
		"a common name":     {root.Issue("localhost", onlyCommonName), nil, nil, "TLS 1.3"},
		"another host":      {root.Issue("localhost", func(c *x509.Certificate) { c.DNSNames = []string{"other"} }), nil, nil, "valid for other, not localhost"},
		"any host":          {root.Issue("other", onlyCommonName), nil, settings.Values{"ssl.endpoint.identification.algorithm": ""}, "TLS 1.3"},
		"another authority": {authtest.NewAuthority("root").Issue("a"), nil, settings.Values{"ssl.endpoint.identification.algorithm": ""}, "is not trusted"},
	} {
		endpoint := func(values, more settings.Values) *Endpoint {
			for name, value := range more {
				values[name] = value
			}
			e, err := NewEndpoint(settings.NewScope(values), slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			return e
		}
		server := endpoint(settings.Values{"ssl.keystore.key": c.shown.KeyPEM(), "ssl.keystore.certificate.chain": c.shown.ChainPEM()}, c.server)
		client := endpoint(settings.Values{"ssl.truststore.certificates": root.ChainPEM()}, c.client)
		near, far := net.Pipe()
		go func() { _ = tls.Server(far, server.Server(tls.NoClientCert)).Handshake() }()
		conn := tls.Client(near, client.Client("localhost"))
		err := conn.Handshake()
		got := fmt.Sprint(err)
		if state := conn.ConnectionState(); err == nil {
			got = tls.VersionName(state.Version) + " " + tls.CipherSuiteName(state.CipherSuite)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		_ = near.Close()
	}
}
