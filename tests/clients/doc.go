// Package clients drives the real binary with stock Kafka clients and tools. It
// holds only tests, and is not offered to other programs.
//
//	bash .ci/install
//	go test -tags clients -parallel 6 ./tests/clients
package clients
