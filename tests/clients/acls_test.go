//go:build clients

package clients

import (
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestToolsManageACLs(t *testing.T) {
	t.Parallel()
	broker, err := harness.Start(harness.Options{Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	}})
	check(t, err)
	t.Cleanup(func() { check(t, broker.Close()) })
	w := newWitness(t, broker.Addr)

	w.tool("kafka-acls --add --allow-principal User:alice --deny-principal User:bob --deny-host 10.0.0.0/8 --operation Read --operation Write --topic ord --resource-pattern-type prefixed")
	w.tool("kafka-acls --add --allow-principal User:carol --consumer --topic orders --group billing")
	w.tool("kafka-acls --remove --force --allow-principal User:alice --operation Write --topic ord --resource-pattern-type prefixed")
	listed := w.tool("kafka-acls --list --topic orders --resource-pattern-type match")
	requireLine(t, listed, `resourceType=TOPIC, name=ord, patternType=PREFIXED`)
	requireLine(t, listed, `principal=User:alice, host=\*, operation=READ, permissionType=ALLOW`)
	requireLine(t, listed, `principal=User:bob, host=10.0.0.0/8, operation=WRITE, permissionType=DENY`)
	requireLine(t, listed, `principal=User:carol, host=\*, operation=DESCRIBE, permissionType=ALLOW`)
	entries := slices.DeleteFunc(listed, func(line string) bool { return !strings.Contains(line, "principal=") })
	check(t, differs("the ACLs that apply", len(entries), 5))
}
