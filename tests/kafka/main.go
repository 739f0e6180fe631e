// Command kafka starts Apache Kafka 4.4 on loopback, runs the wire,
// command-line and access tests on it and stops it. It is a tool for this repository,
// not offered to other programs.
//
//	go run ./tests/kafka                  all the tests
//	go run ./tests/kafka -v -run Fetch    arguments go to go test
//	go run ./tests/kafka -serve           print the address, run until interrupted
//	go run ./tests/kafka -classpath       print the class path of Kafka's jars
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/sillage-io/sillage/tests/harness"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	if len(args) == 1 && args[0] == "-classpath" {
		classpath, err := harness.KafkaClasspath()
		fmt.Println(classpath)
		return err
	}
	root, err := harness.ModuleRoot()
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting Apache Kafka; the first run fetches it with mvn.")
	kafka, err := harness.StartKafka(harness.Options{Settings: harness.WireSettings()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kafka.Close()) }()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	target := harness.BrokerVariable + "=" + kafka.Addr
	if len(args) == 1 && (args[0] == "-serve" || args[0] == "--serve") {
		fmt.Println(target)
		<-ctx.Done()
		return nil
	}

	test := harness.Command(ctx, "go", append([]string{"test", "./tests/wire", "./tests/cli", "./tests/access", "-count=1"}, args...)...)
	test.Dir, test.Env = root, append(os.Environ(), target, harness.KafkaVariable+"=1")
	test.Stdout, test.Stderr = os.Stdout, os.Stderr
	if err := test.Run(); err != nil {
		return fmt.Errorf("the tests failed on Apache Kafka: %w", err)
	}
	return nil
}
