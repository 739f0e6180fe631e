package console_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type found struct {
	Records []struct {
		Partition int32
		Value     struct{ Text string }
	}
	Left, Ends object
}

// searchAll returns the values of every page, by partition.
func (v visitor) searchAll(request object) map[int32][]string {
	values := map[int32][]string{}
	for {
		page := ask[found](v, "search", request)
		for _, record := range page.Records {
			values[record.Partition] = append(values[record.Partition], record.Value.Text)
		}
		if request["left"] = page.Left; len(page.Left) == 0 {
			return values
		}
	}
}

func TestPagesHoldEachCommittedRecordOnce(t *testing.T) {
	v := shared(t)
	v.createTopic("paged", 3)
	random, producer := rand.New(rand.NewPCG(1, 2)), v.client(kgo.TransactionalID("paged"))
	committed := map[int32][]string{}
	for round := range 9 {
		commits := round%3 != 1
		v.check(producer.BeginTransaction())
		var records []*kgo.Record
		for i := range 90 {
			partition, value := min(random.Int32N(4), 2), fmt.Sprintf("%d-%d %s", round, i, []string{"Hay", "hay", "NEEDLE"}[random.IntN(3)])
			records = append(records, &kgo.Record{Topic: "paged", Partition: partition, Value: []byte(value), Timestamp: time.UnixMilli(random.Int64N(1000))})
			if commits {
				committed[partition] = append(committed[partition], value)
			}
		}
		v.check(producer.ProduceSync(t.Context(), records...).FirstErr())
		v.check(producer.EndTransaction(t.Context(), kgo.TransactionEndTry(commits)))
	}
	for partition, values := range committed { // A commit is answered before its markers are written.
		v.awaits("search", object{"topic": "paged", "from": "newest", "partition": partition}, `"`+values[len(values)-1]+`"`)
	}
	for _, text := range []string{"", "Needle"} {
		for _, from := range []string{"oldest", "newest"} {
			want := map[int32][]string{}
			for partition, values := range committed {
				want[partition] = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !strings.Contains(value, strings.ToUpper(text)) })
				if from == "newest" {
					slices.Reverse(want[partition])
				}
			}
			v.equal(v.searchAll(object{"topic": "paged", "from": from, "text": text}), want)
		}
	}
}

func TestRecordsByOffsetTimeAndSince(t *testing.T) {
	v := shared(t)
	v.createTopic("placed", 2)
	at := func(partition int32, ms int64) *kgo.Record {
		return &kgo.Record{Topic: "placed", Partition: partition, Value: fmt.Append(nil, ms), Timestamp: time.UnixMilli(ms)}
	}
	v.produce(at(0, 10), at(1, 20), at(0, 30), at(1, 40), at(0, 50))
	newest := ask[found](v, "search", object{"topic": "placed", "from": "newest"})
	v.equal(newest.Records, "[{0 {50}} {1 {40}} {0 {30}} {1 {20}} {0 {10}}]")
	v.equal(v.searchAll(object{"topic": "placed", "from": "offset", "at": 1, "partition": 0}), "map[0:[30 50]]")
	v.equal(v.searchAll(object{"topic": "placed", "from": "offset", "at": 99}), "map[]")
	v.equal(v.searchAll(object{"topic": "placed", "from": "time", "at": 25}), "map[0:[30 50] 1:[40]]")
	v.produce(at(1, 60))
	v.equal(v.searchAll(object{"topic": "placed", "from": "newest", "since": newest.Ends}), "map[1:[60]]")

	v.gets(http.StatusNotFound, "search", object{"topic": "placed", "from": "newest", "partition": 2}, "partition 2 of topic")
	v.gets(http.StatusNotFound, "search", object{"topic": "misplaced", "from": "newest"}, "does not exist")
	v.gets(http.StatusBadRequest, "search", object{"topic": "placed", "from": "middle"}, "middle")
	v.gets(http.StatusBadRequest, "search", object{"topic": 7}, "cannot read the request")
}

func TestRecordsAreDecodedWhereTheyCanBe(t *testing.T) {
	v := shared(t)
	v.createTopic("decoded", 1)
	record := object{"topic": "decoded", "value": `{"n":9007199254740993}`, "encode": true}
	v.gets(http.StatusUnprocessableEntity, "records", record, "decoded-value")
	id := v.register("decoded-value", `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`)
	v.gets(http.StatusOK, "records", record, `"offset":0`)
	v.gets(http.StatusUnprocessableEntity, "records", object{"topic": "decoded", "value": `{"n":"one"}`, "encode": true}, "does not fit schema")
	v.produce(
		&kgo.Record{Topic: "decoded", Value: []byte("\x00\x00\x01\x00\x00lost")},
		&kgo.Record{Topic: "decoded", Value: []byte(strings.Repeat("é", 100_000) + "the end")},
		&kgo.Record{Topic: "decoded", Key: []byte{0, 0, 0, 0, 0, 0, 0, 7}, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}}},
	)
	for text, want := range map[string]string{
		"740993":  fmt.Sprintf(`{"text":"{\"n\":9007199254740993}","form":"AVRO","schema_id":%d,`, id),
		"lost":    `{"text":"00000100006c6f7374","form":"hex","bytes":9,"problem":"`,
		"the end": `é","form":"text","bytes":200007,"cut":true}`,
		"abc":     `"key":{"text":"0000000000000007","form":"hex","bytes":8},"value":null,"headers":[{"key":"trace"`,
	} {
		var answer string
		v.until(func() string { // On a busy machine a search can run out of time.
			answer = v.gets(http.StatusOK, "search", object{"topic": "decoded", "from": "oldest", "text": text})
			return answer
		}, want)
		v.equal(strings.Count(answer, `"offset"`), 1)
	}
}

// One fetch holds all of these batches, and may inflate only some of them.
func TestRecordsThatInflateFarAreAllRead(t *testing.T) {
	v := shared(t)
	v.createTopic("inflated", 1)
	producer := v.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.TransactionalID("inflated"))
	for i := range 6 {
		v.check(producer.BeginTransaction())
		v.check(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "inflated", Value: fmt.Appendf(nil, "%d%900000s", i, "")}).FirstErr())
		v.check(producer.EndTransaction(t.Context(), i%2 == 1))
	}
	v.awaits("search", object{"topic": "inflated", "from": "newest"}, `"text":"5 `)
	var firsts string
	for _, value := range v.searchAll(object{"topic": "inflated", "from": "oldest"})[0] {
		firsts += value[:1]
	}
	v.equal(firsts, "135")
}

func TestARefusedRecordIsNotStored(t *testing.T) {
	v := shared(t)
	v.gets(http.StatusOK, "topics", object{"name": "strict", "partitions": 1, "configs": object{"max.message.bytes": "100"}})
	v.gets(http.StatusUnprocessableEntity, "records", object{"topic": "strict", "value": fmt.Sprint(rand.Perm(200))}, "MESSAGE_TOO_LARGE")
	v.gets(http.StatusRequestEntityTooLarge, "records", object{"topic": "strict", "value": strings.Repeat("x", 2<<20)}, "more than")
	v.gets(http.StatusNotFound, "records", object{"topic": "strict", "partition": 1}, "partition 1")
	v.gets(http.StatusNotFound, "records", object{"topic": "unmade"}, "does not exist")
	v.gets(http.StatusOK, "topic?name=strict", nil, `"records":0`, `{"name":"max.message.bytes","value":"100","source":"topic"}`)
	v.gets(http.StatusUnprocessableEntity, "topics", object{"name": "strict"}, "TOPIC_ALREADY_EXISTS")
	v.gets(http.StatusUnprocessableEntity, "topics", object{"name": "a b"}, "INVALID_TOPIC_EXCEPTION")
}
