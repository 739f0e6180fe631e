// Package wire holds the conformance tests: requests at pinned versions, with
// Apache Kafka 4.4's answers as the expected values. It is not offered to other
// programs.
//
// The tests share one broker: ours, or the one at SILLAGE_TEST_BROKER, which
// needs the settings of harness.WireSettings. They run in parallel under unique
// names, and send each request to the leader or coordinator that it concerns.
// SILLAGE_TEST_CLUSTER_SIZE=3 runs them on three of ours.
package wire
