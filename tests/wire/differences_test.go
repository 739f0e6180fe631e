package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A difference is a place where Sillage means to answer otherwise than Kafka.
// Its text is the name of its row in docs/compatibility.md.
type difference string

const (
	noTransactions   difference = "Transactions"
	onlyListedAPIs   difference = "Other APIs"
	strictBatches    difference = "Malformed batches"
	inflationIsBound difference = "Inflated batches"
)

// applies reports whether the test must expect Sillage's answer. Kafka is known
// by an API that only its own brokers send to each other.
func (d difference) applies(t *testing.T) bool {
	t.Helper()
	isKafka := slices.ContainsFunc(apiVersions(t).ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == kmsg.InitializeShareGroupState.Int16()
	})
	if !isKafka {
		t.Logf("intended difference from Kafka: %s", d)
	}
	return !isKafka
}
