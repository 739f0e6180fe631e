// Command sarama drives the sarama client for the stock-client tests; it is not offered to other programs.
// The protocol is described in driver_test.go.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync"

	"github.com/IBM/sarama"
)

type request struct {
	Op         string
	Topic      string
	Topics     []string
	Group      string
	Partitions int32
	Configs    map[string]*string
	Codec      sarama.CompressionCodec
	Records    []record
	Commits    []bool
}

type record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Timestamp  int64
	Key, Value *string
	Headers    []header
}

type header struct{ Key, Value string }

type reply map[string]any

func main() {
	sarama.Logger = log.Default()
	brokers := os.Args[1:]
	for requests := json.NewDecoder(os.Stdin); ; {
		var req request
		err := requests.Decode(&req)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			log.Fatal(err)
		}
		operation := administer
		switch req.Op {
		case "produce":
			operation = produce
		case "transact":
			operation = transact
		case "consume":
			operation = consume
		}
		result, err := operation(brokers, req)
		if err != nil {
			log.Fatal(err)
		}
		emit(result)
	}
}

var output sync.Mutex

func emit(r reply) {
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		log.Fatal(err)
	}
}
