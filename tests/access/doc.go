// Package access tests logins and ACLs on every API of the real binary. With
// SILLAGE_TEST_KAFKA set, it starts Apache Kafka instead and runs the same cases there.
//
// It is not offered to other programs.
package access
