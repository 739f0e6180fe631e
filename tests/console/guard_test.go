package console_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/tests/harness"
)

func TestOtherSitesAreRefused(t *testing.T) {
	v := shared(t)
	wanted := object{"name": "forged"}
	for _, other := range []visitor{v.with("X-Sillage-Console", ""), v.with("Origin", "http://pages.example"), v.with("Sec-Fetch-Site", "same-site")} {
		other.gets(http.StatusForbidden, "topics", wanted, "own page")
		other.gets(http.StatusForbidden, "sql", object{"sql": "SHOW JOBS"}, "own page")
	}
	v.with("X-Sillage-Console", "").gets(http.StatusForbidden, "topics", nil, "own page")
	v.gets(http.StatusNotFound, "topic?name=forged", nil)
	v.with("Origin", v.url).gets(http.StatusOK, "topics", wanted)
}

func TestReboundNamesAreRefused(t *testing.T) {
	v, _ := start(t, 1, options("http.allowed.hosts", "console.example"))
	for _, host := range []string{"localhost:1", "LOCALHOST", "192.0.2.1:9080", "[::1]:9080", "console.example:443"} {
		v.with("Host", host).gets(http.StatusOK, "/", nil, "<title>Sillage")
	}
	for _, host := range []string{"pages.example:9080", "localhost.pages.example", "127.0.0.1.pages.example"} {
		rebound := v.with("Host", host)
		rebound.gets(http.StatusForbidden, "/", nil, "http.allowed.hosts")
		rebound.gets(http.StatusForbidden, "topics", nil, "http.allowed.hosts")
		for _, path := range []string{"/subjects", "/metrics"} {
			rebound.gets(http.StatusOK, path, nil)
			rebound.with("User-Agent", "Mozilla/5.0").gets(http.StatusForbidden, path, nil, "http.allowed.hosts")
		}
	}
}

func TestTheConsoleCanBeTurnedOff(t *testing.T) {
	v, _ := start(t, 1, options("console.enable", "false"))
	v.gets(http.StatusNotFound, "/", nil, "console.enable")
	v.gets(http.StatusNotFound, "topics", nil, "console.enable")
	v.gets(http.StatusOK, "/subjects", nil)
}

// secured brokers have the users admin and ana, whose password is "secret".
func secured() harness.Options {
	return options(
		"listeners", "SASL_PLAINTEXT://:0", "sasl.enabled.mechanisms", "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config", `org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="secret" user_ana="secret";`,
		"authorizer.class.name", settings.StandardAuthorizer, "super.users", "User:admin")
}

func (v visitor) as(user, password string) visitor {
	return v.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

func (v visitor) allowAna(topic string, operation kadm.ACLOperation) {
	v.Helper()
	rule := kadm.NewACLs().Allow("User:ana").AllowHosts("127.0.0.1").Topics(topic).Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	created, err := v.admin(kgo.SASL(plain.Auth{User: "admin", Pass: "secret"}.AsMechanism())).CreateACLs(v.Context(), rule)
	v.check(err)
	v.check(created[0].Err)
}

// On two brokers, so that a visitor's rights are seen to follow a request to the other.
func TestAVisitorHasOnlyTheirOwnRights(t *testing.T) {
	open := secured()
	open.Args = []string{"--allow-unauthenticated", "http"}
	stranger, _ := start(t, 2, open)
	admin, ana := stranger.as("admin", "secret"), stranger.as("ana", "secret")
	for _, path := range []string{"/", "/console/main.js", "topics"} {
		stranger.gets(http.StatusUnauthorized, path, nil)
		stranger.as("ana", "guess").gets(http.StatusUnauthorized, path, nil)
	}
	admin.createTopic("ledger", 2)
	admin.register("ledger-value", `{"type":"record","name":"R","fields":[{"name":"owed","type":"int"}]}`)
	for partition := range 2 {
		admin.gets(http.StatusOK, "records", object{"topic": "ledger", "partition": partition, "value": `{"owed":7}`, "encode": true})
	}
	search, record := object{"topic": "ledger", "from": "oldest"}, object{"topic": "ledger", "value": "x"}
	query := object{"sql": "CREATE TEMPORARY TABLE ledger (owed INT) WITH ('format' = 'registry'); SELECT SUM(owed) FROM ledger"}

	ana.gets(http.StatusOK, "visitor", nil, "User:ana")
	ana.gets(http.StatusOK, "topics", nil, `"total":0`)
	for path, body := range map[string]any{"cluster": nil, "topic?name=ledger": nil, "throughput?topic=ledger&step=1": nil, "search": search, "records": record, "topics": object{"name": "mine"}} {
		ana.gets(http.StatusForbidden, path, body, "AUTHORIZATION_FAILED")
	}
	admin.allowAna("ledger", kadm.OpDescribe)
	ana.gets(http.StatusOK, "topic?name=ledger", nil, `"configs":null`, `"end_offset":1`)
	for partition := range 2 {
		ana.gets(http.StatusForbidden, "search", object{"topic": "ledger", "from": "oldest", "partition": partition}, "TOPIC_AUTHORIZATION_FAILED")
	}
	ana.gets(http.StatusOK, "sql", query, "TOPIC_AUTHORIZATION_FAILED")
	admin.allowAna("ledger", kadm.OpRead)
	ana.equal(ana.searchAll(search), `map[0:[{"owed":7}] 1:[{"owed":7}]]`)
	ana.gets(http.StatusOK, "sql", query, `"rows":[["14"]]`)
	ana.gets(http.StatusForbidden, "records", record, "AUTHORIZATION_FAILED")
	admin.allowAna("ledger", kadm.OpWrite)
	ana.gets(http.StatusOK, "records", record)
}
