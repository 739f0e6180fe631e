package schema_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

func (s *site) as(user string) *site {
	other := s.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":secret of "+user)))
	other.env = append(slices.Clone(s.env), "SILLAGE_USERNAME="+user, "SILLAGE_PASSWORD=secret of "+user)
	return other
}

// On a cluster, so that a user's rights are seen to follow a request to the leader.
func TestLoginsAndACLs(t *testing.T) {
	t.Parallel()
	authority := authtest.NewAuthority("root")
	cluster, err := harness.StartCluster(2, harness.Options{Settings: map[string]string{
		"listeners":               "SASL_SSL://:0",
		"sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_ssl.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`user_admin="secret of admin" user_writer="secret of writer" user_reader="secret of reader" user_stranger="secret of stranger";`,
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:admin",
		"ssl.keystore.location": authtest.File(t, authority.Issue("broker").PEM()),

		"connection.failed.authentication.delay.ms": "1",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Close() })
	var sites []*site
	for _, broker := range cluster.Brokers {
		s := newSite(t, broker)
		s.as("admin").refused(403, "GET /subjects")
		s.url, s.http.Transport = "https://"+broker.HTTPAddr, &http.Transport{TLSClientConfig: authority.ClientConfig(nil)}
		s.env = append(s.env, "SILLAGE_TLS_CA="+authtest.File(t, authority.ChainPEM()))
		sites = append(sites, s)
	}
	admin := sites[0].as("admin")
	admin.run("acl create --principal writer --topic orders --operation write")
	admin.run("acl create --principal reader --topic orders --operation read")
	hidden := admin.register("payroll-value", schema(record("Salary", "cents:long")))
	order := schema(record("Order", "id:long"))

	for _, s := range sites {
		writer, reader, stranger := s.as("writer"), s.as("reader"), s.as("stranger")
		s.refused(401, "GET /subjects")
		s.as("nobody").refused(401, "GET /subjects")
		s.contains(reader.refused(40301, "POST /subjects/orders-value/versions", order), "User:reader", "write", "'orders'")
		byID := fmt.Sprint("GET /schemas/ids/", writer.register("orders-value", order))
		admin.register("payroll-key", order)

		reader.ok(byID)
		reader.ok("POST /subjects/orders-value", order)
		s.equal(reader.ok("GET /subjects")+reader.ok(byID+"/subjects"), `["orders-value"]["orders-value"]`)
		s.equal(stranger.ok("GET /subjects")+stranger.ok("GET /schemas?deleted=true"), "[][]")
		reader.refused(40301, fmt.Sprint("GET /schemas/ids/", hidden))
		writer.refused(40301, "POST /subjects/orders-key/versions", schema(record("Key", "pay:Salary"), refersTo("Salary", "payroll-value", 1)))
		for _, line := range []string{
			byID, byID + "/schema", byID + "/subjects", byID + "/versions", "GET /config/orders-value", "GET /mode/orders-value",
			"GET /subjects/orders-value/versions", "GET /subjects/missing/versions", "GET /subjects/orders-value/versions/1",
			"GET /subjects/orders-value/versions/1/schema", "GET /subjects/orders-value/versions/1/referencedby", "POST /subjects/orders-value",
			"POST /compatibility/subjects/orders-value/versions", "POST /compatibility/subjects/orders-value/versions/1",
		} {
			stranger.refused(40301, line, order)
		}
		for _, line := range []string{
			"DELETE /subjects/orders-value", "DELETE /subjects/orders-value/versions/1", "PUT /config", "DELETE /config", "PUT /mode", "DELETE /mode",
			"PUT /config/orders-value", "DELETE /config/orders-value", "PUT /mode/orders-value", "DELETE /mode/orders-value",
		} {
			writer.refused(40301, line, "{}")
		}
	}

	writer := sites[1].as("writer")
	admin.run("acl create --principal writer --topic orders --operation alter-configs")
	writer.contains(writer.run("schema compatibility orders-value --set full"), "FULL")
	writer.contains(writer.exits(1, "schema mode orders-key --set IMPORT"), "lacks the permission", "This command needs permission")
	admin.ok("PUT /mode/orders-key", `{"mode":"IMPORT"}`)
	writer.refused(40301, "POST /subjects/orders-key/versions", schema(`"int"`, `"id":2147483647`))
	writer.contains(sites[1].exits(1, "schema list"), "wants a login")
}
