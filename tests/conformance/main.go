// Command conformance starts brokers on loopback and runs franz-go's own broker-backed tests on
// them, unmodified. It is a tool for this repository, not offered to other programs.
//
//	go run ./tests/conformance                    on one broker, then on three
//	go run ./tests/conformance -brokers 3 -records 500000
//	go run ./tests/conformance -run TxnEtl -v
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	suitePackage = "github.com/twmb/franz-go/pkg/kgo"
	// suitePattern selects the tests that need a broker and no security.
	suitePattern = `^Test(848RegexB|AddRemove|Client_Produce|Consume(Regex|MaxD)|DirectPartition|Group(ETL|Simple)|HookPollStart$|Issue([3-8FP]|1034)|PauseIssue|Ping|Pooling|ShareGroup|TxnEtl)`
	// suiteSize is how many it selects in the version that go.mod requires, so that none drops out unseen.
	suiteSize = 33

	// primer runs before the parallel tests. Without it, some look for an API before any has asked the broker, and skip.
	primer = `^TestClient_ProduceLargeMessages$`

	brokerLogLines = 30
	maxRuns        = 4
)

// brokerSettings shorten waits, but for the delivery limit, which the share tests count on.
var brokerSettings = map[string]string{
	"group.share.delivery.count.limit":         "10",
	"group.initial.rebalance.delay.ms":         "0",
	"group.consumer.heartbeat.interval.ms":     "500",
	"group.consumer.min.heartbeat.interval.ms": "500",
}

type options struct {
	sizes    []int
	records  int
	pattern  string
	parallel int
	kafka    bool
	verbose  bool
}

func main() {
	o := options{sizes: []int{1, 3}}
	flag.Func("brokers", "the `sizes` of cluster to run on, one after another (default 1,3)", o.setSizes)
	flag.IntVar(&o.records, "records", 50_000, "the records that each ETL test moves; franz-go's own default is 500000")
	flag.StringVar(&o.pattern, "run", suitePattern, "run only the tests that match this `pattern`")
	flag.IntVar(&o.parallel, "parallel", 8, "how many tests run at once; they mostly wait")
	flag.BoolVar(&o.kafka, "kafka", false, "run on Apache Kafka 4.4 instead")
	flag.BoolVar(&o.verbose, "v", false, "print all that the tests, their clients and the brokers log")
	flag.Parse()
	if flag.NArg() > 0 || o.records < 1 || o.parallel < 1 {
		fmt.Fprintln(os.Stderr, "There are no arguments, and -records and -parallel must be at least 1.")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, size := range o.sizes {
		if err := o.runOn(ctx, size); err != nil {
			fmt.Fprintf(os.Stderr, "FAIL on a cluster of %d:\n%v\n", size, err)
			os.Exit(1)
		}
	}
}

func (o *options) setSizes(text string) error {
	o.sizes = nil
	for item := range strings.SplitSeq(text, ",") {
		size, err := strconv.Atoi(item)
		if err != nil || size < 1 {
			return fmt.Errorf("%q is not a number of brokers", item)
		}
		o.sizes = append(o.sizes, size)
	}
	return nil
}

func (o *options) runOn(ctx context.Context, size int) (err error) {
	start := harness.StartCluster
	if o.kafka {
		start = harness.StartKafkaCluster
	}
	cluster, err := start(size, harness.Options{Settings: brokerSettings})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	began := time.Now()
	report, err := o.test(ctx, cluster)
	for runs := 1; runs < maxRuns && report != nil && report.lostOnlyTheRace(); runs++ {
		fmt.Println(racyTest, "lost its own race; running the suite again")
		report, err = o.test(ctx, cluster)
	}
	for _, broker := range cluster.Brokers {
		if o.verbose {
			fmt.Printf("The log of broker %d:\n%s", broker.ID, broker.Log())
		} else if err != nil {
			fmt.Printf("The log of broker %d ends:\n%s", broker.ID, harness.Tail(broker.Log(), brokerLogLines))
		}
	}
	for _, broker := range cluster.Brokers {
		err = errors.Join(err, broker.Stop()) // which also tells of a crash
	}
	if err == nil {
		fmt.Printf("ok on a cluster of %d with %d records: %s in %s\n", size, o.records, report.summary(), time.Since(began).Round(time.Second))
	}
	return err
}

func (o *options) test(ctx context.Context, cluster *harness.Cluster) (*report, error) {
	root, err := harness.ModuleRoot()
	if err != nil {
		return nil, err
	}
	test := harness.Command(ctx, "go", "test", "-json", "-count=1", "-vet=off", "-timeout=20m",
		"-parallel="+strconv.Itoa(o.parallel), "-run="+primer+"|"+o.pattern, suitePackage)
	test.Dir, test.Env, test.Stderr = root, o.environment(cluster), os.Stderr
	events, err := test.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := test.Start(); err != nil {
		return nil, err
	}
	echo := io.Discard
	if o.verbose {
		echo = os.Stdout
	}
	report, err := readReport(events, os.Stdout, echo)
	if err != nil {
		return nil, errors.Join(err, test.Cancel())
	}
	expected := 2 // the primer, and one that was asked for
	if o.pattern == suitePattern {
		expected = suiteSize
	}
	return report, errors.Join(report.verdict(expected), test.Wait())
}

func (o *options) environment(cluster *harness.Cluster) []string {
	var environment []string
	if !o.verbose {
		environment = append(environment, "KGO_LOG_LEVEL=none") // A later entry wins.
	}
	return append(append(environment, os.Environ()...),
		"KGO_SEEDS="+strings.Join(cluster.Addrs(), ","),
		"KGO_TEST_RF="+strconv.Itoa(min(len(cluster.Brokers), 3)),
		"KGO_TEST_RECORDS="+strconv.Itoa(o.records),
	)
}
