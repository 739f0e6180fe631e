//go:build clients

package clients

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

// Each script, for each format, writes a record with an old schema and one with a new, reads both as an old and
// as a new consumer, and offers a third schema that changes the type of a field. It prints what it saw.
func TestSerializersThroughASchemaChange(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t)
	registry := "http://" + broker.HTTPAddr
	python := harness.Command(t.Context(), harness.Installed(t, "python-clients/bin/python"), "-B", "python/serializers.py", broker.Addr, registry)
	node := harness.Command(t.Context(), "node", "kafkajs/serializers.js", broker.Addr, registry)
	node.Env = append(os.Environ(), "NODE_PATH="+harness.Installed(t, "kafkajs/node_modules"))

	for name, client := range map[string]struct {
		cmd  *exec.Cmd
		want string
	}{
		"confluent-kafka": {python, `
avro old reads [{"quantity": 1}, {"quantity": 2}]
avro new reads [{"quantity": 1, "note": ""}, {"quantity": 2, "note": "gift"}]
avro refusal 409 409 names quantity: True
avro versions [1, 2]
protobuf old reads [{"quantity": 1}, {"quantity": 2}]
protobuf new reads [{"quantity": 1}, {"quantity": 2, "note": "gift", "price": {"cents": 5}, "at": "2024-03-01T00:00:00Z"}]
protobuf refusal 409 409 names quantity: True
protobuf versions [1, 2]
json old reads [{"quantity": 1}, {"quantity": 2, "note": "gift"}]
json new reads [{"quantity": 1}, {"quantity": 2, "note": "gift"}]
json refusal 409 409 names quantity: True
json versions [1, 2]
by a guid in a header {"note": "urgent"}`},
		"kafkajs": {node, `
AVRO old reads [{"quantity":1},{"quantity":2}]
AVRO new reads [{"quantity":1,"note":""},{"quantity":2,"note":"gift"}]
AVRO refusal 409 names quantity: true
PROTOBUF reads [{"quantity":1},{"quantity":2,"note":"gift"}]
PROTOBUF refusal 409 names quantity: true
JSON reads [{"quantity":1},{"quantity":2,"note":"gift"}]
JSON refusal 409 names quantity: true`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, differs("what it saw", "\n"+strings.Join(output(t, client.cmd, ""), "\n"), client.want))
		})
	}
}
