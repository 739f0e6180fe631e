package wire

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

// A difference is a place where Sillage means to answer otherwise than Kafka.
// Its text is the name of its row in docs/compatibility.md.
type difference string

const (
	onlyListedAPIs     difference = "Other APIs"
	fewerResourceTypes difference = "Config resources"
	noDeadLetters      difference = "Dead-letter queues"
	eagerCompaction    difference = "Compaction"
	emptyLastBatches   difference = "Empty batches"
	fewerQuotas        difference = "Other quotas"
	quotaIsDebt        difference = "Fetch quotas"
	strictBatches      difference = "Malformed batches"
	inflationIsBound   difference = "Inflated batches"
	requestsAreBound   difference = "Large requests"
	morePartitions     difference = "Partitions per topic"
	fixedOffsetsTopic  difference = "Growing the offsets topic"
	noReplicaFetch     difference = "Fetching as a replica"
	noUncleanElections difference = "Unclean elections"
	ownFeature         difference = "Feature levels"
	staticRejoin       difference = "A static consumer joining again"
	repeatedNonce      difference = "SCRAM nonces"
	releasesWake       difference = "Released records"
	sharesAreFenced    difference = "Resetting a share group"
	noTransactions     difference = "Adding partitions to no transaction"
	gentleUnregister   difference = "Unregistering a broker"
)

// isKafka knows Kafka by an API that only its own brokers send to each other.
func isKafka(t *testing.T) bool {
	t.Helper()
	_, ok := rangesIn(apiVersions(t))[kmsg.InitializeShareGroupState]
	return ok
}

// applies reports whether the test must expect Sillage's answer. It fails the
// test if the difference is not documented.
func (d difference) applies(t *testing.T) bool {
	t.Helper()
	if !strings.Contains(compatibilityPage(t), "\n| "+string(d)+" |") {
		t.Errorf("docs/compatibility.md has no row for %q", d)
	}
	return !isKafka(t)
}

func (d difference) choose(t *testing.T, sillage, kafka *kerr.Error) *kerr.Error {
	t.Helper()
	if d.applies(t) {
		return sillage
	}
	return kafka
}

func compatibilityPage(t *testing.T) string {
	t.Helper()
	root, err := harness.ModuleRoot()
	must(t, err)
	page, err := os.ReadFile(filepath.Join(root, "docs", "compatibility.md"))
	must(t, err)
	return string(page)
}

func TestTheDocumentedAPIsAreTheAdvertisedOnes(t *testing.T) {
	t.Parallel()
	kafkaSpelling := strings.NewReplacer("ID", "Id", "SASL", "Sasl", "SCRAM", "Scram", "ACLs", "Acls", "PartitionAssignments", "PartitionReassignments")
	want := "| API | Key | Versions |\n|---|---|---|\n"
	for _, key := range slices.Sorted(maps.Keys(advertised)) {
		versions := show(advertised[key].min)
		if newest(key) != advertised[key].min {
			versions += " to " + show(newest(key))
		}
		want += fmt.Sprintf("| %s | %d | %s |\n", kafkaSpelling.Replace(key.Name()), key, versions)
	}
	if !strings.Contains(compatibilityPage(t), want+"\n") {
		t.Errorf("docs/compatibility.md should have this table:\n%s", want)
	}
}

func TestConfigsOfOtherResources(t *testing.T) {
	t.Parallel()
	for _, r := range []resource{
		{kmsg.ConfigResourceTypeBrokerLogger, show(brokerIDs(t)[0])},
		{kmsg.ConfigResourceTypeClientMetrics, "subscription"},
	} {
		wantCode(t, r.kind.String(), r.describeWith(t, r.describeRequest(4)).ErrorCode, fewerResourceTypes.choose(t, kerr.InvalidRequest, nil))
	}
}

func TestTheMostPartitionsThatATopicStartsWith(t *testing.T) {
	t.Parallel()
	for count, sillage := range map[int32]*kerr.Error{10_001: nil, 100_001: kerr.InvalidPartitions, 2_000_000_000: kerr.InvalidPartitions} {
		request := createRequest(7, topicSpec(t, count))
		request.ValidateOnly = true
		wantCode(t, show(count), only(t, createTopics(t, request)).ErrorCode, morePartitions.choose(t, sillage, kerr.PolicyViolation))
	}
}

func TestGrowingTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	newGroup(t)
	wantCode(t, "validating", grow(t, 3, true, growth(offsetsTopic, 100)).ErrorCode, fixedOffsetsTopic.choose(t, kerr.InvalidRequest, nil))
}

func TestFetchingAsAReplica(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	request := fetchRequest(12, p.at(0))
	request.ReplicaID = 999
	wantCode(t, "fetch", p.fetchWith(t, request).ErrorCode, noReplicaFetch.choose(t, nil, kerr.NotLeaderForPartition))
}
