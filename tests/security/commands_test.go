package security_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/authtest"
)

func TestUsersAreManagedAndOnlySaltedOnDisk(t *testing.T) {
	w := newWorld(t)
	broker := w.start(w.options(nil))
	admin := w.as("admin", adminPassword, broker.Addr)
	first, second := "first "+secret, " sécond "+secret
	w.contains(admin.feeding(first+"\n").run("user create alice"), "Created user alice, for SCRAM-SHA-256 and SCRAM-SHA-512.")
	admin.feeding(first).fails("already exists", "user create alice")
	admin.feeding(first).fails("there is no user", "user alter bob")
	admin.feeding("").fails("is empty", "user create bob")
	admin.run("user create bob --mechanism SCRAM-SHA-256 --iterations 5000 --new-password-file", w.file(first))
	w.contains(admin.feeding(second).run("user alter bob"), "for SCRAM-SHA-256.")
	w.contains(admin.run("user list"), "admin  SCRAM-SHA-512  4096\n", "alice  SCRAM-SHA-256  4096\n", "bob    SCRAM-SHA-256  5000\n")
	w.contains(admin.run("user list --format json"), `{"name":"bob","credentials":[{"mechanism":"SCRAM-SHA-256","iterations":5000}]}`)

	w.as("alice", first, broker.Addr).run("topic list")
	w.as("alice", first, broker.Addr).fails("needs permission to describe on the cluster", "user list")
	w.as("bob", second, broker.Addr).run("topic list --sasl-mechanism scram-sha-256")
	admin.feeding(second).run("user alter alice")
	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		w.as("alice", first, broker.Addr).fails(`refused the login of "alice"`, "topic list --sasl-mechanism", mechanism)
	}
	w.awaitLog(broker, `msg="refused a login" listener=SASL_SSL`)
	w.contains(broker.Log(), `mechanism=SCRAM-SHA-512 user=alice reason="the password is wrong"`)
	admin.run("user delete bob")
	admin.fails("there is no user", "user delete bob")

	w.check(broker.Kill())
	w.check(filepath.WalkDir(broker.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".ballast") {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), secret) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	}))
	w.check(broker.Restart())
	w.as("alice", second, broker.Addr).run("topic list")
	w.as("bob", second, broker.Addr).fails("refused the login", "topic list --sasl-mechanism SCRAM-SHA-256")
}

func TestTheBootstrapUserIsMadeOnce(t *testing.T) {
	w := newWorld(t)
	broker := w.start(w.options(nil))
	changed := "changed " + secret
	w.as("admin", adminPassword, broker.Addr).feeding(changed).run("user alter admin")
	w.check(broker.Restart())
	w.as("admin", adminPassword, broker.Addr).fails("refused the login", "topic list")
	w.as("admin", changed, broker.Addr).run("topic create still-a-super-user")
	if made := strings.Count(broker.Log(), "made the bootstrap user"); made != 1 {
		t.Errorf("the user was made %d times", made)
	}

	// A user that takes the name of a deleted super user does not take its rights.
	broker.AddArgs("--bootstrap-user", "rescue")
	w.check(broker.Restart())
	rescue := w.as("rescue", adminPassword, broker.Addr)
	rescue.run("user delete admin")
	rescue.feeding(changed).run("user create admin")
	w.as("admin", changed, broker.Addr).fails("AUTHORIZATION_FAILED", "topic create denied")
}

func TestCommandsTakeEveryKindOfCredential(t *testing.T) {
	w := newWorld(t)
	options := w.options(map[string]string{
		"super.users":                        "User:alice;User:carol;User:CN=dave",
		"sasl.enabled.mechanisms":            "PLAIN,OAUTHBEARER",
		"sasl.oauthbearer.jwks.endpoint.url": "file:" + w.file(authtest.KeySet(w.signer)),
		"sasl.oauthbearer.expected.issuer":   authtest.Issuer, "sasl.oauthbearer.expected.audience": authtest.Audience,
		"ssl.client.auth": "required",
	})
	delete(options.Settings, "listeners")
	options.Listeners = map[string]string{"SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT", "CERTS": "SSL"}
	options.Env = []string{"KAFKA_OPTS=-Xmx1G -Djava.security.auth.login.config=" + w.file(
		`KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="`+secret+`"; };`)}
	broker := w.start(options)
	sasl, clear, certs := " -b "+broker.Listeners["SASL"], " -b "+broker.Listeners["CLEAR"], " -b "+broker.Listeners["CERTS"]
	trust, alice, dave, sh := " --tls-ca "+w.caFile, " --username alice --password-file "+w.file(secret+"\n"), w.authority.Issue("dave"), w.shell()

	issuer := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if id, password, _ := r.BasicAuth(); id != "carol" || password != secret || r.PostFormValue("grant_type") != "client_credentials" {
			http.Error(answer, `{"error":"invalid_client"}`, http.StatusUnauthorized)
			return
		}
		_, _ = fmt.Fprintf(answer, `{"access_token":%q}`, w.signer.Token("carol", nil))
	}))
	defer issuer.Close()
	properties := func(listener string, lines ...string) string {
		return " --command-config " + w.file("bootstrap.servers="+broker.Listeners[listener]+"\r\nacks=all\r\n"+strings.Join(lines, "\r\n"))
	}
	fromIssuer := func(password string) string {
		return properties("CLEAR", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url="+issuer.URL,
			`sasl.jaas.config=a.OAuthBearerLoginModule required clientId="carol" clientSecret='`+password+`';`)
	}

	// Only a super user may list the users, so each of these is who it means to be.
	for _, flags := range []string{
		sasl + trust + alice,
		clear + alice + " --sasl-mechanism PLAIN",
		sasl + trust + " --token-file " + w.file(w.signer.Token("carol", nil)),
		certs + trust + " --tls-cert " + w.file(dave.ChainPEM()) + " --tls-key " + w.file(dave.KeyPEM()),
		certs + trust + " --tls-cert " + w.file(dave.PKCS12(secret)) + " --tls-password-file " + w.file(secret),
		properties("SASL", "security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", "ssl.truststore.location="+w.caFile,
			`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \`, `  username="alice" password="`+secret+`";`),
		properties("SASL", "security.protocol=sasl_ssl", "sasl.mechanisms=PLAIN", "ssl.ca.location="+w.caFile, "sasl.username=alice", "sasl.password=wrong") + alice,
		properties("CERTS", "security.protocol=SSL", "sasl.mechanism=GSSAPI", "ssl.truststore.location="+w.caFile,
			"ssl.keystore.location="+w.file(dave.JKS(secret, secret)), "ssl.keystore.password="+secret),
		fromIssuer(secret),
	} {
		sh.run("user list" + flags)
	}
	for flags, phrase := range map[string]string{
		sasl + alice + " --tls":      "give its authority with --tls-ca",
		sasl + alice:                 "wants TLS (--tls)",
		sasl + trust:                 "a login (--username)",
		clear + alice:                "PLAIN is used only when named",
		certs + trust:                "--tls-cert",
		" -b " + broker.Addr + alice: "takes no password or token",
		" -b " + broker.Addr + trust: "has no TLS",
		fromIssuer("wrong"):          `cannot get a token: the issuer answers with status 401 and the error "invalid_client"`,

		sasl + trust + " --token " + w.signer.Token("carol", authtest.Claims{"aud": "others"}): "refused the token",
		sasl + trust + " --token-file absent":                                                  "absent: no such file",
		certs + trust + " --tls-cert " + w.file(dave.PKCS12(secret)):                           "the password is wrong or missing",
		properties("SASL", `sasl.jaas.config=Module required password="`+secret):               "a quotation mark is not closed",
	} {
		sh.fails(phrase, "user list"+flags)
	}
	w.awaitLog(broker, `user=carol reason="the token's audience is \"others\"`)
	w.contains(sh.exits(2, "user list --username alice"+sasl), "needs --password-file")
}

func TestProfiles(t *testing.T) {
	w := newWorld(t)
	broker, sh := w.start(w.options(nil)), w.shell()
	w.as("admin", adminPassword, broker.Addr).run("profile save prod")
	sh.run("topic create orders --profile prod")
	sh.fails("there is no profile", "topic list --profile absent")
	sh.run("profile use prod")
	w.contains(sh.run("topic list"), "orders")
	w.contains(sh.run("profile list"), "prod  yes     "+broker.Addr+"  yes  admin\n")
	sh.fails("refused the login", "topic list --password wrong")
	sh.fails("wants TLS", "topic list -b", broker.Addr) // The profile's password must not go to just any address.
	sh.run("topic list --profile prod -b", broker.Addr)

	files, err := filepath.Glob(filepath.Join(w.home, "*", "sillage", "*"))
	if w.check(err); len(files) == 0 { // macOS
		files, _ = filepath.Glob(filepath.Join(w.home, "*", "*", "sillage", "*"))
	}
	if info, err := os.Stat(files[0]); err != nil || len(files) != 1 || info.Mode() != 0o600 {
		t.Fatalf("the profiles are in %v: %v, %v", files, info, err)
	}
	w.check(os.Chmod(files[0], 0o644))
	sh.fails("chmod 600", "topic list --profile prod")
	w.check(os.Chmod(files[0], 0o600))
	sh.run("profile unuse")
	w.contains(sh.run("profile list --format json"), `"name":"prod","current":false`)
	sh.run("profile delete prod")
	w.contains(sh.run("profile list --format json"), "[]")
	authtest.Replace(t, files[0], `{"version":2,"profiles":[]}`)
	sh.fails("from a newer release", "profile save other")
}
