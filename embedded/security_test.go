package embedded_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/internal/auth/authtest"
)

func TestAClusterWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	root := authtest.NewAuthority("root")
	own := root.Issue("broker")
	cluster := embedded.StartClusterForTest(t, 2,
		embedded.WithSetting("listeners", "SASL_SSL://:0"), embedded.WithSetting("sasl.enabled.mechanisms", "PLAIN"),
		embedded.WithSetting("ssl.keystore.key", own.KeyPEM()), embedded.WithSetting("ssl.keystore.certificate.chain", own.ChainPEM()),
		embedded.WithBootstrapUser("admin", "right"))
	for password, want := range map[string]error{"right": nil, "wrong": kerr.SaslAuthenticationFailed} {
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()[1]), kgo.DialTLSConfig(root.ClientConfig(nil)),
			kgo.SASL(plain.Auth{User: "admin", Pass: password}.AsMechanism()))
		if err != nil {
			t.Fatal(err)
		}
		if err := client.Ping(t.Context()); !errors.Is(err, want) {
			t.Errorf("the %s password: got %v, want %v", password, err, want)
		}
		client.Close()
	}
}
