// Package harness runs the real broker binary, and Apache Kafka, for the tests
// and benchmarks under tests/. It is not offered to other programs.
//
// Every process that it starts and every temporary file that it makes goes away
// when the calling process ends, however that happens.
package harness
