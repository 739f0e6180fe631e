package security_test

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

func (w *world) adminClient(addr string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.DialTLSConfig(w.authority.ClientConfig(nil)),
		kgo.SASL(scram.Auth{User: "admin", Pass: adminPassword}.AsSha256Mechanism()))...)
	w.check(err)
	w.Cleanup(client.Close)
	return client
}

// A plain listener sends ranges of this size by sendfile, which would bypass the encryption.
func TestLargeFetchesAndRenewalsOverTLS(t *testing.T) {
	w := newWorld(t)
	const lifetime = 1500 * time.Millisecond
	broker := w.start(w.options(map[string]string{"connections.max.reauth.ms": fmt.Sprint(lifetime.Milliseconds())}))
	client := w.adminClient(broker.Addr, kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("large"), kgo.ConsumeTopics("large"),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
	for start := time.Now(); time.Since(start) < lifetime+lifetime/4; time.Sleep(50 * time.Millisecond) {
		value := strings.Repeat(rand.Text(), 20_000)
		w.check(client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		fetches := client.PollRecords(t.Context(), 1)
		if w.check(fetches.Err()); string(fetches.Records()[0].Value) != value {
			t.Fatal("the record came back changed")
		}
	}
	if strings.Contains(broker.Log(), "refused a login") {
		t.Error("a renewal was refused")
	}
}

func TestStoresAreReloaded(t *testing.T) {
	w := newWorld(t)
	keys, trust := w.file(w.authority.Issue("first").PEM()), w.file(w.authority.ChainPEM())
	broker := w.start(harness.Options{Settings: map[string]string{
		"listeners": "SSL://:0", "ssl.keystore.location": keys, "ssl.truststore.location": trust, "ssl.client.auth": "required",
	}})
	early, newcomers := w.authority.Issue("early"), authtest.NewAuthority("newcomers")
	shown := func() string {
		conn, err := tls.Dial("tcp", broker.Addr, w.authority.ClientConfig(early))
		w.check(err)
		defer func() { _ = conn.Close() }()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	connectAs := func(id *authtest.Identity) *kgo.Client {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.DialTLSConfig(w.authority.ClientConfig(id)))
		w.check(err)
		t.Cleanup(client.Close)
		return client
	}
	open := connectAs(early)
	w.check(open.Ping(t.Context()))

	authtest.Replace(t, keys, w.authority.Issue("half").PEM()[:400])
	w.eventually("the bad file to be noticed", func() bool {
		w.contains(shown(), "first")
		return strings.Contains(broker.Log(), "what it held before stays in use")
	})
	authtest.Replace(t, keys, w.authority.Issue("second").PKCS12(""))
	w.eventually("the new certificate", func() bool { return shown() == "second" })

	authtest.Replace(t, trust, newcomers.ChainPEM())
	w.eventually("the new authority", func() bool { return connectAs(newcomers.Issue("late")).Ping(t.Context()) == nil })
	if connectAs(early).Ping(t.Context()) == nil {
		t.Error("a client of the old authority was let in")
	}
	w.awaitLog(broker, "certificate signed by unknown authority")
	w.check(open.Ping(t.Context()))
	w.check(broker.Stop())
}

func TestALoginHasATimeLimit(t *testing.T) {
	w := newWorld(t)
	options := w.options(map[string]string{"connection.authentication.timeout.ms": "200"})
	delete(options.Settings, "listeners")
	options.Listeners = map[string]string{"TLS": "SSL", "SASL": "SASL_PLAINTEXT"}
	broker := w.start(options)
	for listener, start := range map[string]string{"TLS": "\x16\x03", "SASL": "\x00\x00\x00\x20abc"} {
		conn, err := net.Dial("tcp", broker.Listeners[listener])
		w.check(err)
		w.check(conn.SetDeadline(time.Now().Add(patience)))
		_, _ = io.WriteString(conn, start)
		if _, err := io.ReadAll(conn); err != nil && !strings.Contains(err.Error(), "reset") {
			t.Errorf("%s: %v", listener, err)
		}
		_ = conn.Close()
		w.awaitLog(broker, fmt.Sprintf(`listener=%s client=%s reason="it took longer than`, listener, conn.LocalAddr()))
	}
}

func TestHTTPHasTheListenersUsers(t *testing.T) {
	w := newWorld(t)
	options := w.options(map[string]string{
		"sasl.enabled.mechanisms":            "SCRAM-SHA-512,OAUTHBEARER",
		"sasl.oauthbearer.jwks.endpoint.url": "file:" + w.file(authtest.KeySet(w.signer)),
		"sasl.oauthbearer.expected.issuer":   authtest.Issuer, "sasl.oauthbearer.expected.audience": authtest.Audience,
		"ssl.client.auth": "required",
	})
	delete(options.Settings, "listeners")
	options.Listeners = map[string]string{"SASL": "SASL_SSL", "CERTS": "SSL"}
	broker := w.start(options)
	basic := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("admin", password) }
	}
	bearer := func(signer authtest.Signer) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+signer.Token("carol", nil)) }
	}
	// Only a user that has logged in learns that a route does not exist.
	const letIn, refused = http.StatusNotFound, http.StatusUnauthorized
	for name, c := range map[string]struct {
		url   string
		shown *authtest.Identity
		edit  func(*http.Request)
		want  int
	}{
		"a probe":              {"http://HOST/readyz", nil, nil, http.StatusOK},
		"a probe over TLS":     {"https://HOST/healthz", nil, nil, http.StatusOK},
		"metrics":              {"https://HOST/metrics", nil, basic(adminPassword), http.StatusOK},
		"metrics with no ACL":  {"https://HOST/metrics", nil, bearer(w.signer), http.StatusForbidden},
		"no TLS":               {"http://HOST/other", nil, basic(adminPassword), http.StatusForbidden},
		"no login":             {"https://HOST/other", nil, nil, refused},
		"a password":           {"https://HOST/other", nil, basic(adminPassword), letIn},
		"a wrong password":     {"https://HOST/other", nil, basic(secret), refused},
		"an empty password":    {"https://HOST/other", nil, basic(""), refused},
		"a token":              {"https://HOST/other", nil, bearer(w.signer), letIn},
		"a forged token":       {"https://HOST/other", nil, bearer(authtest.NewSigner("first")), refused},
		"a certificate":        {"https://HOST/other", w.authority.Issue("dave"), nil, letIn},
		"a forged certificate": {"https://HOST/other", authtest.NewAuthority("root").Issue("dave"), nil, refused},
	} {
		if got := w.get(strings.Replace(c.url, "HOST", broker.HTTPAddr, 1), w.authority.ClientConfig(c.shown), c.edit); got != c.want {
			t.Errorf("%s: status %d, want %d", name, got, c.want)
		}
	}
	w.contains(broker.Log(), `msg="refused a login" listener=HTTP`)
}

func TestAClusterWithMutualTLSBetweenItsBrokers(t *testing.T) {
	w := newWorld(t)
	options := w.options(map[string]string{"listener.security.protocol.map": "PEER:SSL", "super.users": "User:CN=node-1;User:CN=node-2;User:CN=node-3"})
	options.Customize = func(b *harness.Broker, own *harness.Options) {
		own.Settings["listener.name.peer.ssl.keystore.location"] = w.file(w.authority.Issue(fmt.Sprint("node-", b.ID)).PEM())
		if b.ID == 3 { // The others make the user, at the same time.
			own.Args = nil
		}
	}
	cluster, err := harness.StartCluster(3, options)
	w.check(err)
	t.Cleanup(func() {
		if w.wantNoSecret(cluster.Log()); t.Failed() {
			t.Log(cluster.Log())
		}
		_ = cluster.Close()
	})
	admin := w.as("admin", adminPassword, cluster.Broker(3).Addr)
	admin.run("topic create orders -p 3 -r 3")
	large := strings.Repeat(rand.Text(), 10_000)
	admin.feeding("before\n" + large + "\n").run("produce orders")
	w.check(cluster.Broker(1).Kill())
	admin.feeding("after\n").run("produce orders --timeout 50s")
	w.check(cluster.Broker(1).Restart())
	w.contains(w.as("admin", adminPassword, cluster.Broker(1).Addr).run("consume orders --until end --timeout 50s"), "before\n", large, "after\n")
	if made := strings.Count(cluster.Log(), "made the bootstrap user"); made != 1 {
		t.Errorf("the user was made %d times", made)
	}

	target := cluster.Broker(2)
	if strings.Contains(target.Log(), "TLS handshake") {
		t.Error("a broker spoke to another without TLS")
	}
	for reason, own := range map[string]map[string]string{
		"does not look like a TLS handshake": {"listener.security.protocol.map": "PEER:PLAINTEXT"},
		"signed by unknown authority":        {"ssl.keystore.location": w.file(authtest.NewAuthority("root").Issue("node-1").PEM())},
		`\"User:CN=client\" is not in super`: {"ssl.keystore.location": w.file(w.authority.Issue("client").PEM())},
	} {
		outsider := w.options(own)
		delete(outsider.Settings, "authorizer.class.name")
		if own["ssl.keystore.location"] != "" {
			outsider.Settings["listener.security.protocol.map"] = "PEER:SSL"
		}
		alone, err := harness.NewCluster(1, outsider)
		w.check(err)
		b := alone.Broker(1)
		b.AddArgs("--node-id", "4", "--peers", "2@"+target.PeerAddr)
		w.check(b.Launch())
		w.awaitLog(target, reason)
		w.check(alone.Close())
	}
	if status := admin.run("cluster status --format json"); !strings.Contains(status, `"id":3`) || strings.Contains(status, `"id":4`) {
		t.Errorf("the brokers have changed: %s", status)
	}
}
