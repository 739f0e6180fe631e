package cli_test

import (
	"strings"
	"testing"
)

func TestQuotaLifecycle(t *testing.T) {
	c := newCLI(t)
	user := uniqueName()
	listed := func(want string) {
		t.Helper()
		c.eventually("the quotas", func() bool {
			return strings.Join(strings.Fields(c.run("quota", "list", "--user", user)), " ") == "USER CLIENT-ID QUOTA RATE"+want
		})
	}
	c.equal(c.run("quota", "set", "--user", user, "producer_byte_rate=1048576", "controller_mutation_rate=0.5"), "Set 2 quotas of user "+user+".\n")
	c.equal(c.run("quota", "set", "--user", user, "--default-client-id", "consumer_byte_rate=2e9", "--format", "json"),
		`{"entity":{"client-id":null,"user":"`+user+`"},"quotas":{"consumer_byte_rate":2000000000}}`+"\n")
	forClients := " " + user + " <default> consumer_byte_rate 2000000000"
	listed(" " + user + " - controller_mutation_rate 0.5 " + user + " - producer_byte_rate 1048576" + forClients)

	c.fails("INVALID_REQUEST", "quota", "set", "--user", user, "producer_bytes=1")
	c.fails("only controller_mutation_rate, producer_byte_rate", "quota", "delete", "--user", user, "consumer_byte_rate")
	c.feed("", "quota", "set", "producer_byte_rate=1").exits(2, "whose quota")
	c.feed("", "quota", "set", "--user", user, "--default-user", "producer_byte_rate=1").exits(2, "either")
	c.feed("", "quota", "set", "--user", user, "producer_byte_rate=1MB").exits(2, "KEY=RATE")

	c.equal(c.run("quota", "delete", "--user", user), "Deleted 2 quotas of user "+user+".\n")
	listed(forClients)
	c.run("quota", "delete", "--user", user, "--default-client-id", "consumer_byte_rate")
	listed("")
	c.fails("has no quotas", "quota", "delete", "--user", user)
}
