package sqljobs_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/tests/harness"
)

const password = "hunter2"

// secured are the options of brokers that take only TLS and logins, from clients and from each other, and check ACLs.
func secured(t *testing.T) (_ harness.Options, asAdmin []string) {
	authority := authtest.NewAuthority("root")
	trusted := authtest.File(t, authority.ChainPEM())
	secured := options(map[string]string{
		"listeners":               "SASL_SSL://:0",
		"authorizer.class.name":   settings.StandardAuthorizer,
		"ssl.keystore.location":   authtest.File(t, authority.Issue("broker").PEM()),
		"ssl.truststore.location": trusted,
	})
	secured.Args = []string{"--bootstrap-user", "admin", "--bootstrap-password-file", authtest.File(t, password)}
	secured.Env = []string{"KAFKA_SSL_TRUSTSTORE_PASSWORD=" + password}
	return secured, []string{"SILLAGE_TLS_CA=" + trusted, "SILLAGE_USERNAME=admin", "SILLAGE_PASSWORD=" + password}
}

func (u user) enrol(name string) user {
	u.run("user create " + name + " --new-password-file " + authtest.File(u.T, password))
	return u.with("SILLAGE_USERNAME=" + name)
}

func TestAJobHasItsCreatorsRights(t *testing.T) {
	options, login := secured(t)
	admin, _ := onOwnBroker(t, options)
	admin = admin.with(login...)
	ana, bo := admin.enrol("ana"), admin.enrol("bo")
	admin.produce("clicks", click("ana", 1))
	admin.run("topic create totals -c cleanup.policy=compact")
	tables, create, _ := strings.Cut(totalsJob, ";")
	admin.sql(clicks("clicks") + tables)

	ana.equal(ana.sql("SHOW TABLES"), "")
	ana.refused("CREATE TABLE mine (a INT)", `lacks the permission alter-configs on the group "sql-mine"`, "TEMPORARY")
	admin.run("acl create --principal ana --topic clicks --topic totals --operation describe")
	ana.refused("SELECT * FROM clicks", "TOPIC_AUTHORIZATION_FAILED")
	ana.refused(create, `User:ana lacks the permission alter-configs on the group "sql-totalling"`)
	admin.run("acl create --principal ana --group sql-totalling --operation alter-configs")
	ana.refused(create, `read on the topic "clicks"`)
	admin.run("acl create --principal ana --topic clicks --operation read --host 127.0.0.1")
	ana.refused(create, `write on the topic "totals"`)
	admin.run("acl create --principal ana --topic totals --operation write")
	ana.sql(create)
	admin.awaits(admin.asking(allTotals), `{"who":"ana","n":1}`)

	bo.equal(bo.sql("SHOW JOBS"), "")
	bo.refused("PAUSE JOB totalling", "lacks the permission alter-configs")
	bo.refused("DROP JOB totalling", "lacks the permission delete")
	bo.refused("DROP TABLE clicks", "lacks the permission delete")
	ana.contains(ana.sql("DESCRIBE JOB totalling"), `"creator":"User:ana"`)
	if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", ana.describe("totalling").Brokers[0].PID)); err == nil {
		ana.equal(strings.Contains(string(environment), password), false)
	}

	admin.run("acl delete --principal ana --topic clicks --operation read")
	admin.awaits(admin.asking("SHOW JOBS"), "TOPIC_AUTHORIZATION_FAILED")
	admin.produce("clicks", click("ana", 2))
	admin.equal(admin.sql(allTotals), `{"who":"ana","n":1}`+"\n")
	admin.run("acl create --principal ana --topic clicks --operation read")
	admin.awaits(admin.asking(allTotals), `{"who":"ana","n":2}`)
	ana.sql("DROP JOB totalling")
}
