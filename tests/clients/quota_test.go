//go:build clients

package clients

import (
	"testing"
)

func TestKafkaConfigsSetsQuotasThatJavaObeys(t *testing.T) {
	t.Parallel()
	w, name := newWitness(t, shared.Addr(t)), uniqueName(t)
	w.tool("kafka-configs --alter --entity-type clients --entity-name %s --add-config producer_byte_rate=20000,consumer_byte_rate=30000", name)
	requireLine(t, w.tool("kafka-configs --describe --entity-type clients --entity-name %s", name), `client-id '`+name+`' are .*producer_byte_rate=20000`)

	// Ten seconds' worth is granted at once, so the first batch is over the quota however slowly the JVM runs.
	w.tool("kafka-topics --create --topic %s", name)
	lines := w.tool("kafka-producer-perf-test --topic %s --num-records 240 --record-size 1000 --throughput -1 --print-metrics"+
		" --command-property client.id=%s batch.size=230000 linger.ms=60000", name, name)
	requireLine(t, lines, "^240 records sent")
	requireLine(t, lines, `produce-throttle-time-max.*: [1-9]`)

	w.tool("kafka-configs --alter --entity-type clients --entity-name %s --delete-config producer_byte_rate", name)
	requireLine(t, w.tool("kafka-configs --describe --entity-type clients"), `client-id '`+name+`' are consumer_byte_rate=30000.0$`)
}
