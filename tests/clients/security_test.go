//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	password     = "user-secret"
	javaSecurity = "org.apache.kafka.common.security."
	// loginLifetime makes a consumer renew its login while it waits for its group.
	loginLifetime = 2 * time.Second
)

type settings = map[string]string

// A securedBroker has ACLs that let in only the users of these tests, and the listeners SASL and CERTS.
// Its stores come from keytool, as an operator's would.
type securedBroker struct {
	*harness.Broker
	stores    string // a folder
	authority *authtest.Identity
	issuer    string // a URL
}

func (b *securedBroker) path(name string) string { return filepath.Join(b.stores, name) }

func (b *securedBroker) makeStores(t *testing.T) {
	keytool := func(line string) {
		cmd := harness.Command(t.Context(), "keytool", append(strings.Fields(line), "-J"+quickJVM, "-noprompt", "-storepass", "store-secret")...)
		cmd.Dir = b.stores
		output(t, cmd, "")
	}
	authtest.Replace(t, b.path("root.pem"), b.authority.ChainPEM())
	authtest.Replace(t, b.path("client.pem"), b.authority.Issue("client").PEM())
	keytool("-genkeypair -keystore broker.jks -storetype JKS -keypass key-secret -keyalg RSA -keysize 2048 -dname CN=broker -ext SAN=IP:127.0.0.1")
	keytool("-exportcert -keystore broker.jks -rfc -file broker.pem")
	keytool("-genkeypair -keystore java.p12 -keyalg EC -dname CN=java,OU=Tests,C=FR")
	keytool("-exportcert -keystore java.p12 -file java.der")
	keytool("-importcert -keystore trust.p12 -alias java -file java.der")
	keytool("-importcert -keystore trust.p12 -alias root -file root.pem")
}

func startSecuredBroker(t *testing.T) *securedBroker {
	b, signer := &securedBroker{stores: t.TempDir(), authority: authtest.NewAuthority("root")}, authtest.NewSigner("first")
	b.makeStores(t)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := authtest.KeySet(signer)
		if r.URL.Path == "/token" {
			answer = fmt.Sprintf(`{"access_token":%q}`, signer.Token("service", nil))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(answer))
	}))
	t.Cleanup(issuer.Close)
	b.issuer = issuer.URL
	var err error
	b.Broker, err = harness.Start(harness.Options{
		Listeners: settings{"SASL": "SASL_SSL", "CERTS": "SSL"},
		Settings: settings{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS;User:plain;User:salted;User:service;User:CN=client;User:CN=java,OU=Tests,C=FR",

			"ssl.keystore.location": b.path("broker.jks"), "ssl.keystore.password": "store-secret", "ssl.key.password": "key-secret",
			"ssl.truststore.location": b.path("trust.p12"), "ssl.truststore.password": "store-secret", "ssl.client.auth": "required",

			"sasl.enabled.mechanisms":                   "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"listener.name.sasl.plain.sasl.jaas.config": javaSecurity + `plain.PlainLoginModule required user_plain="` + password + `";`,
			"sasl.oauthbearer.jwks.endpoint.url":        b.issuer + "/keys",
			"sasl.oauthbearer.expected.issuer":          authtest.Issuer, "sasl.oauthbearer.expected.audience": authtest.Audience,

			"listener.name.sasl.scram-sha-512.connections.max.reauth.ms": fmt.Sprint(loginLifetime.Milliseconds()),
			"connection.authentication.timeout.ms":                       fmt.Sprint(patience.Milliseconds()),
		},
	})
	check(t, err)
	t.Cleanup(func() {
		if log := b.Log(); t.Failed() || strings.Contains(log, "level=WARN") {
			t.Errorf("the broker's log:\n%s", log)
		}
		check(t, b.Close())
	})
	return b
}

var userOf = settings{"PLAIN": "plain", "SCRAM-SHA-256": "salted", "SCRAM-SHA-512": "salted"}

func (b *securedBroker) javaSettings(login string) settings {
	s := settings{"security.protocol": "SASL_SSL", "sasl.mechanism": login, "ssl.truststore.location": b.path("broker.pem"), "ssl.truststore.type": "PEM"}
	options := fmt.Sprintf(` required username=%q password=%q;`, userOf[login], password)
	switch login {
	case "certificate":
		maps.Copy(s, settings{"security.protocol": "SSL", "ssl.keystore.location": b.path("java.p12"), "ssl.keystore.password": "store-secret"})
	case "OAUTHBEARER":
		s["sasl.login.callback.handler.class"] = javaSecurity + "oauthbearer.OAuthBearerLoginCallbackHandler"
		s["sasl.jaas.config"] = javaSecurity + `oauthbearer.OAuthBearerLoginModule required clientId="service" clientSecret="any";`
		s["sasl.oauthbearer.token.endpoint.url"] = b.issuer + "/token"
	case "PLAIN":
		s["sasl.jaas.config"] = javaSecurity + "plain.PlainLoginModule" + options
	default:
		s["sasl.jaas.config"] = javaSecurity + "scram.ScramLoginModule" + options
	}
	return s
}

func (b *securedBroker) librdkafkaSettings(login string) settings {
	s := settings{"security.protocol": "SASL_SSL", "ssl.ca.location": b.path("broker.pem")}
	switch login {
	case "certificate":
		maps.Copy(s, settings{"security.protocol": "SSL", "ssl.certificate.location": b.path("client.pem"), "ssl.key.location": b.path("client.pem")})
	case "OAUTHBEARER":
		maps.Copy(s, settings{
			"sasl.mechanisms": login, "sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.token.endpoint.url": b.issuer + "/token",
			"sasl.oauthbearer.client.id": "service", "sasl.oauthbearer.client.secret": "any",
		})
	default:
		maps.Copy(s, settings{"sasl.mechanisms": login, "sasl.username": userOf[login], "sasl.password": password})
	}
	return s
}

func (b *securedBroker) kafkaPythonSettings(login string) settings {
	if login == "certificate" {
		return settings{"security_protocol": "SSL", "ssl_cafile": b.path("broker.pem"), "ssl_certfile": b.path("client.pem")}
	}
	return settings{
		"security_protocol": "SASL_SSL", "ssl_cafile": b.path("broker.pem"),
		"sasl_mechanism": login, "sasl_plain_username": userOf[login], "sasl_plain_password": password,
	}
}

func (b *securedBroker) listenerFor(login string) string {
	if login == "certificate" {
		return b.Listeners["CERTS"]
	}
	return b.Listeners["SASL"]
}

func (b *securedBroker) withSettings(d driver, more settings) driver {
	command := d.command
	d.command = func(t *testing.T, addr string) *exec.Cmd {
		encoded, err := json.Marshal(more)
		check(t, err)
		cmd := command(t, addr)
		cmd.Env = append(os.Environ(), "DRIVER_SETTINGS="+string(encoded), "JAVA_TOOL_OPTIONS=-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+b.issuer+"/token")
		return cmd
	}
	return d
}

func propertiesFile(t *testing.T, s settings) string {
	var lines string
	for name, value := range s {
		lines += name + "=" + value + "\n"
	}
	return authtest.File(t, lines)
}

func TestClientsLogInOverTLS(t *testing.T) {
	t.Parallel()
	b := startSecuredBroker(t)
	tools, asPlain := *newWitness(t, b.Addr), propertiesFile(t, b.javaSettings("PLAIN"))
	tools.addr = b.Listeners["SASL"]
	for _, config := range []string{"SCRAM-SHA-256=[iterations=8192,password=" + password + "]", "SCRAM-SHA-512=[password=" + password + "]"} {
		tools.tool("kafka-configs --command-config %s --alter --user salted --add-config %s", asPlain, config)
	}

	run := func(name string, test func(w *witness)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWitness(t, b.Addr))
		})
	}
	for i, c := range []struct {
		settings func(login string) settings
		logins   []string
	}{
		{b.javaSettings, []string{"SCRAM-SHA-512", "OAUTHBEARER", "certificate"}}, // The tools take the other two.
		{b.librdkafkaSettings, []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "certificate"}},
		{b.kafkaPythonSettings, []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "certificate"}},
	} {
		for _, login := range c.logins {
			run(drivers[i].name+"/"+login, func(w *witness) {
				d, topic, addr := b.withSettings(drivers[i], c.settings(login)), w.createTopic(2), b.listenerFor(login)
				produceWithDriver(w, d.start(w.t, addr), topic, "none")
				if login == "SCRAM-SHA-512" {
					m := d.join(w.t, addr, uniqueName(w.t), topic)
					m.expectRecords(recordsOf(w.read(topic)))
					m.leave()
				}
			})
		}
	}
	for _, login := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "certificate"} {
		run("kcat/"+login, func(w *witness) {
			topic, args := w.createTopic(1), []string{}
			for name, value := range b.librdkafkaSettings(login) {
				args = append(args, "-X", name+"="+value)
			}
			want := w.write(topic, "secured", 200)
			check(w.t, sameRecords(readWithKcat(w.t, b.listenerFor(login), topic, args...), want))
		})
	}
	run("kafka-configs", func(w *witness) {
		w.addr = b.Listeners["SASL"]
		requireLine(w.t, w.tool("kafka-configs --command-config %s --describe --user salted", propertiesFile(w.t, b.javaSettings("SCRAM-SHA-256"))),
			`'salted' are .*SCRAM-SHA-256=iterations=8192, SCRAM-SHA-512=iterations=4096`)
	})
	run("the Java client's properties in our commands", func(w *witness) {
		binary, err := harness.Binary()
		check(w.t, err)
		for _, login := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "certificate"} {
			list := harness.Command(w.t.Context(), binary, "user", "list", "-b", b.listenerFor(login), "--command-config", propertiesFile(w.t, b.javaSettings(login)))
			requireLine(w.t, output(w.t, list, ""), `^salted +SCRAM-SHA-256 +8192$`)
		}
	})
}
