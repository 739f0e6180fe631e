package wire

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	javaSecurity  = "org.apache.kafka.common.security."
	plainUsers    = javaSecurity + `plain.PlainLoginModule required user_alice="alice secret" user_bob="bob secret";`
	briefLifetime = 1200 * time.Millisecond // Kafka takes one renewal a second.
)

var (
	plainAlice     = plain.Auth{User: "alice", Pass: "alice secret"}.AsMechanism()
	saslMechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}
)

// A guardedBroker has these listeners beside a plain one, on which the tests are a super user:
// SASL with every mechanism, BRIEF whose logins expire, and CERTS for mutual TLS.
type guardedBroker struct {
	*harness.Broker
	authority *authtest.Identity
	signer    authtest.Signer
}

func startGuardedBroker(t *testing.T) *guardedBroker {
	b := &guardedBroker{authority: authtest.NewAuthority("root"), signer: authtest.NewSigner("first")}
	keys := "file:" + authtest.File(t, authtest.KeySet(b.signer))
	options := harness.Options{
		Listeners: map[string]string{"SASL": "SASL_PLAINTEXT", "BRIEF": "SASL_PLAINTEXT", "CERTS": "SSL"},
		Settings: map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",

			"listener.name.sasl.sasl.enabled.mechanisms":                        strings.Join(saslMechanisms, ","),
			"listener.name.sasl.plain.sasl.jaas.config":                         plainUsers,
			"listener.name.sasl.scram-sha-256.sasl.jaas.config":                 javaSecurity + "scram.ScramLoginModule required;",
			"listener.name.sasl.scram-sha-512.sasl.jaas.config":                 javaSecurity + "scram.ScramLoginModule required;",
			"listener.name.sasl.oauthbearer.sasl.jaas.config":                   javaSecurity + "oauthbearer.OAuthBearerLoginModule required;",
			"listener.name.sasl.oauthbearer.sasl.server.callback.handler.class": javaSecurity + "oauthbearer.OAuthBearerValidatorCallbackHandler",
			"sasl.oauthbearer.jwks.endpoint.url":                                keys,
			"sasl.oauthbearer.expected.issuer":                                  authtest.Issuer,
			"sasl.oauthbearer.expected.audience":                                "others," + authtest.Audience,

			"listener.name.brief.sasl.enabled.mechanisms":         "PLAIN",
			"listener.name.brief.plain.sasl.jaas.config":          plainUsers,
			"listener.name.brief.plain.connections.max.reauth.ms": show(briefLifetime.Milliseconds()),

			"ssl.keystore.location": authtest.File(t, b.authority.Issue("broker").PKCS12("store secret")), "ssl.keystore.type": "PKCS12",
			"ssl.keystore.password":   "store secret",
			"ssl.truststore.location": authtest.File(t, b.authority.ChainPEM()), "ssl.truststore.type": "PEM",
			"ssl.client.auth":             "required",
			"ssl.principal.mapping.rules": `RULE:^CN=([^,]*),OU=Staff$/$1@staff/L, DEFAULT`,
		},
	}
	if isKafka(t) {
		options.Args = []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + keys}
	}
	b.Broker = useOwnBrokerWith(t, options)
	return b
}

// TestLogins shares one broker among its cases, since Kafka is slow to start.
func TestLogins(t *testing.T) {
	t.Parallel()
	b := startGuardedBroker(t)
	eachCase(t, map[string]func(*guardedBroker, *testing.T){
		"before a login":       (*guardedBroker).testBeforeLogin,
		"after a login":        (*guardedBroker).testAfterLogin,
		"every version":        (*guardedBroker).testVersions,
		"bare tokens":          (*guardedBroker).testBareTokens,
		"wrong PLAIN":          (*guardedBroker).testWrongPlain,
		"SCRAM":                (*guardedBroker).testScram,
		"SCRAM nonces":         (*guardedBroker).testScramNonces,
		"tokens":               (*guardedBroker).testTokens,
		"renewal":              (*guardedBroker).testRenewal,
		"renewal as another":   (*guardedBroker).testRenewalAsAnother,
		"expiry":               (*guardedBroker).testExpiry,
		"certificates":         (*guardedBroker).testCertificates,
		"described as secrets": (*guardedBroker).testSecretsAreNotDescribed,
	}, func(t *testing.T, test func(*guardedBroker, *testing.T)) { test(b, t) })
}

func (c *conn) handshake(t *testing.T, version int16, mechanism string) *kmsg.SASLHandshakeResponse {
	t.Helper()
	return send[*kmsg.SASLHandshakeResponse](t, c, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).await(t)
}

func (c *conn) authenticate(t *testing.T, version int16, message []byte) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	return send[*kmsg.SASLAuthenticateResponse](t, c, &kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message}).await(t)
}

// tryLogin returns the broker's last answer.
func (c *conn) tryLogin(t *testing.T, version int16, mechanism sasl.Mechanism) *kmsg.SASLAuthenticateResponse {
	t.Helper()
	mustSucceed(t, "the handshake", c.handshake(t, 1, mechanism.Name()).ErrorCode)
	session, message, err := mechanism.Authenticate(t.Context(), "")
	must(t, err)
	for {
		response := c.authenticate(t, version, message)
		if response.ErrorCode != 0 {
			return response
		}
		if strings.Contains(string(response.SASLAuthBytes), "invalid_token") {
			message = []byte{1}
			continue
		}
		var done bool
		done, message, err = session.Challenge(response.SASLAuthBytes)
		if must(t, err); done {
			return response
		}
	}
}

func (b *guardedBroker) wantRefused(t *testing.T, mechanism sasl.Mechanism) {
	t.Helper()
	c := dial(t, b.Listeners["SASL"])
	response := c.tryLogin(t, 2, mechanism)
	wantCode(t, "the login", response.ErrorCode, kerr.SaslAuthenticationFailed)
	wantMessage(t, response.ErrorMessage)
	c.wantClosed(t)
}

// wantUser checks who a client is, by a topic that only that user may describe.
func wantUser(t *testing.T, user string, ask func(kmsg.Request) kmsg.Response) {
	t.Helper()
	topic := uniqueName(t)
	describe := func() string {
		request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		return codeName(only(t, ask(request).(*kmsg.MetadataResponse).Topics).ErrorCode)
	}
	equal(t, "with no ACL", describe(), kerr.TopicAuthorizationFailed.Message)
	created := call[*kmsg.CreateACLsResponse](t, seed(t), &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationDescribe, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	mustSucceed(t, "create an ACL", only(t, created.Results).ErrorCode)
	eventually(t, "with an ACL for "+user, kerr.UnknownTopicOrPartition.Message, describe)
}

func (c *conn) wantUser(t *testing.T, user string) {
	t.Helper()
	wantUser(t, user, func(request kmsg.Request) kmsg.Response { return send[kmsg.Response](t, c, request).await(t) })
}

func (b *guardedBroker) testBeforeLogin(t *testing.T) {
	eachCase(t, map[string]func(*testing.T, *conn){
		"Metadata": func(t *testing.T, c *conn) {
			c.wantUsable(t)
			c.write(t, c.frame(&kmsg.MetadataRequest{Version: 12}))
		},
		"SaslAuthenticate with no handshake": func(t *testing.T, c *conn) {
			c.write(t, c.frame(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00alice\x00alice secret")}))
		},
		"a large frame": func(t *testing.T, c *conn) { c.write(t, binary.BigEndian.AppendUint32(nil, 1<<20)) },
		"a mechanism that is not enabled": func(t *testing.T, c *conn) {
			response := c.handshake(t, 1, "GSSAPI")
			wantCode(t, "the handshake", response.ErrorCode, kerr.UnsupportedSaslMechanism)
			equal(t, "mechanisms", slices.Sorted(slices.Values(response.SupportedMechanisms)), slices.Sorted(slices.Values(saslMechanisms)))
		},
	}, func(t *testing.T, offend func(*testing.T, *conn)) {
		c := dial(t, b.Listeners["SASL"])
		offend(t, c)
		c.wantClosed(t)
	})

	c := dial(t, b.Listeners["SASL"])
	c.write(t, c.frame(apiVersionsRequest(99)))
	answer, err := c.readFrame()
	must(t, err)
	wantCode(t, "ApiVersions v99", int16(binary.BigEndian.Uint16(answer[4:])), kerr.UnsupportedVersion)
	c.wantUsable(t)
	mustSucceed(t, "the login", c.tryLogin(t, 2, plainAlice).ErrorCode)
}

func (b *guardedBroker) testAfterLogin(t *testing.T) {
	loggedIn := dial(t, b.Listeners["SASL"])
	mustSucceed(t, "the login", loggedIn.tryLogin(t, 2, plainAlice).ErrorCode)
	for _, c := range []*conn{loggedIn, dial(t, b.Addr)} {
		wantCode(t, "a handshake", c.handshake(t, 1, "PLAIN").ErrorCode, kerr.IllegalSaslState)
		wantCode(t, "a message", c.authenticate(t, 2, []byte("\x00bob\x00bob secret")).ErrorCode, kerr.IllegalSaslState)
		c.wantUsable(t)
	}
	loggedIn.wantUser(t, "alice")
}

func (b *guardedBroker) testVersions(t *testing.T) {
	for _, version := range versionsOf(kmsg.SASLAuthenticate) {
		c := dial(t, b.Listeners["SASL"])
		response := c.tryLogin(t, version, plain.Auth{Zid: "bob", User: "bob", Pass: "bob secret"}.AsMechanism())
		mustSucceed(t, "the login", response.ErrorCode)
		equal(t, "lifetime", response.SessionLifetimeMillis, 0)
		c.wantUser(t, "bob")
	}
}

func (c *conn) writeToken(t *testing.T, token []byte) {
	t.Helper()
	c.write(t, append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
}

func readToken(t *testing.T, reader *bufio.Reader) []byte {
	t.Helper()
	var size uint32
	must(t, binary.Read(reader, binary.BigEndian, &size))
	token, err := io.ReadAll(io.LimitReader(reader, int64(size)))
	must(t, err)
	return token
}

func (b *guardedBroker) testBareTokens(t *testing.T) {
	user := b.newScramUser(t, scramSHA256, "secret")
	for name, mechanism := range map[string]sasl.Mechanism{"alice": plainAlice, user: scramLogin(scramSHA256, user, "secret")} {
		c := dial(t, b.Listeners["SASL"])
		mustSucceed(t, "the handshake", c.handshake(t, 0, mechanism.Name()).ErrorCode)
		session, message, err := mechanism.Authenticate(t.Context(), "")
		for done := false; err == nil && !done; {
			c.writeToken(t, message)
			done, message, err = session.Challenge(readToken(t, c.reader))
		}
		must(t, err)
		c.wantUser(t, name)
	}
	c := dial(t, b.Listeners["SASL"])
	mustSucceed(t, "the handshake", c.handshake(t, 0, "PLAIN").ErrorCode)
	c.writeToken(t, []byte("\x00alice\x00wrong"))
	c.wantClosed(t)
}

func (b *guardedBroker) testWrongPlain(t *testing.T) {
	stored := b.newScramUser(t, scramSHA256, "secret")
	eachCase(t, map[string]string{
		"password": "\x00alice\x00bob secret", "user": "\x00carol\x00alice secret", "no password": "\x00alice\x00", "empty": "",
		"acting as another": "bob\x00alice\x00alice secret", "four fields": "\x00alice\x00alice secret\x00", "a SCRAM user": "\x00" + stored + "\x00secret",
	}, func(t *testing.T, message string) {
		c := dial(t, b.Listeners["SASL"])
		mustSucceed(t, "the handshake", c.handshake(t, 1, "PLAIN").ErrorCode)
		asked := time.Now()
		wantCode(t, "the login", c.authenticate(t, 2, []byte(message)).ErrorCode, kerr.SaslAuthenticationFailed)
		if waited := time.Since(asked); waited < 100*time.Millisecond {
			t.Errorf("refused after %v, before connection.failed.authentication.delay.ms", waited)
		}
		c.wantClosed(t)
	})
}

func (b *guardedBroker) testTokens(t *testing.T) {
	c := dial(t, b.Listeners["SASL"])
	response := c.tryLogin(t, 2, oauth.Auth{Token: b.signer.Token("carol", nil), Extensions: map[string]string{"trace": "on"}}.AsMechanism())
	mustSucceed(t, "the login", response.ErrorCode)
	if lifetime := time.Duration(response.SessionLifetimeMillis) * time.Millisecond; lifetime > time.Hour || lifetime < 50*time.Minute {
		t.Errorf("the login lasts %v, and its token an hour", lifetime)
	}
	c.wantUser(t, "carol")

	eachCase(t, map[string]oauth.Auth{
		"expired":           {Token: b.signer.Token("carol", authtest.Claims{"exp": time.Now().Add(-time.Minute).Unix(), "iat": 1})},
		"never expiring":    {Token: b.signer.Token("carol", authtest.Claims{"exp": nil})},
		"another issuer":    {Token: b.signer.Token("carol", authtest.Claims{"iss": "https://other.test"})},
		"another audience":  {Token: b.signer.Token("carol", authtest.Claims{"aud": []string{"a", "b"}})},
		"another key":       {Token: authtest.NewSigner("first").Token("carol", nil)},
		"acting as another": {Token: b.signer.Token("carol", nil), Zid: "alice"},
	}, func(t *testing.T, auth oauth.Auth) { b.wantRefused(t, auth.AsMechanism()) })
}

func (b *guardedBroker) briefLogin(t *testing.T) *conn {
	c := dial(t, b.Listeners["BRIEF"])
	response := c.tryLogin(t, 2, plainAlice)
	mustSucceed(t, "the login", response.ErrorCode)
	equal(t, "lifetime", response.SessionLifetimeMillis, briefLifetime.Milliseconds())
	return c
}

func (b *guardedBroker) testRenewal(t *testing.T) {
	c := b.briefLogin(t)
	time.Sleep(briefLifetime + glance) // An idle client renews only when it next has something to say.
	response := c.tryLogin(t, 2, plainAlice)
	mustSucceed(t, "the renewal", response.ErrorCode)
	equal(t, "lifetime", response.SessionLifetimeMillis, briefLifetime.Milliseconds())
	c.wantUsable(t)
}

func (b *guardedBroker) testRenewalAsAnother(t *testing.T) {
	c := b.briefLogin(t)
	wantCode(t, "the renewal", c.tryLogin(t, 2, plain.Auth{User: "bob", Pass: "bob secret"}.AsMechanism()).ErrorCode, kerr.SaslAuthenticationFailed)
	c.wantClosed(t)
}

func (b *guardedBroker) testExpiry(t *testing.T) {
	c := b.briefLogin(t)
	time.Sleep(briefLifetime + glance)
	c.write(t, c.frame(&kmsg.MetadataRequest{Version: 12}))
	c.wantClosed(t)
}

func (b *guardedBroker) testCertificates(t *testing.T) {
	connectAs := func(t *testing.T, config *tls.Config) *kgo.Broker {
		client, err := kgo.NewClient(kgo.SeedBrokers(b.Listeners["CERTS"]), kgo.DialTLSConfig(config))
		must(t, err)
		t.Cleanup(client.Close)
		return client.SeedBrokers()[0]
	}
	email, domain := asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}
	common := asn1.ObjectIdentifier{2, 5, 4, 3}
	for user, subject := range map[string]pkix.Name{
		"dave@staff":                          {CommonName: "Dave", OrganizationalUnit: []string{"Staff"}},
		`CN=Zoë \"Z\" \#1,O=A\, B\+C\=D,C=FR`: {CommonName: `Zoë "Z" #1`, Organization: []string{"A, B+C=D"}, Country: []string{"FR"}},
		"1.2.840.113549.1.9.1=#1603614062,DC=test,CN=erin": {ExtraNames: []pkix.AttributeTypeAndValue{
			{Type: common, Value: "erin"}, {Type: domain, Value: "test"}, {Type: email, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}},
		}},
	} {
		broker := connectAs(t, b.authority.ClientConfig(b.authority.Issue("", func(c *x509.Certificate) { c.Subject = subject })))
		wantUser(t, user, func(request kmsg.Request) kmsg.Response {
			response, err := broker.Request(t.Context(), request)
			must(t, err)
			return response
		})
	}
	eachCase(t, map[string]*authtest.Identity{
		"none": nil, "another authority's": authtest.NewAuthority("root").Issue("dave"),
		"expired": b.authority.Issue("dave", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
	}, func(t *testing.T, shown *authtest.Identity) {
		if _, err := connectAs(t, b.authority.ClientConfig(shown)).Request(t.Context(), kmsg.NewPtrMetadataRequest()); err == nil {
			t.Error("the client was served")
		}
	})
}

func (b *guardedBroker) testSecretsAreNotDescribed(t *testing.T) {
	broker := resource{kmsg.ConfigResourceTypeBroker, show(b.ID)}
	request := broker.describeRequest(4)
	request.IncludeSynonyms = true
	described := broker.describeWith(t, request)
	if encoded := (&kmsg.DescribeConfigsResponse{Version: 4, Resources: []kmsg.DescribeConfigsResponseResource{described}}).AppendTo(nil); strings.Contains(string(encoded), "store secret") ||
		strings.Contains(string(encoded), "alice secret") {
		t.Error("a secret is described")
	}
	for _, config := range described.Configs {
		if config.Name == "ssl.keystore.password" {
			equal(t, "the password", []any{config.IsSensitive, config.ConfigType, config.Source, show(config.Value)},
				[]any{true, kmsg.ConfigTypePassword, kmsg.ConfigSourceStaticBrokerConfig, "null"})
			return
		}
	}
	t.Error("ssl.keystore.password is not listed")
}
