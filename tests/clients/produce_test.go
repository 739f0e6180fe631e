//go:build clients

package clients

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each client writes a topic with each of its codecs. Then each client reads what all of them wrote.
func TestClientsReadEachOthersRecords(t *testing.T) {
	t.Parallel()
	addr := shared.Addr(t)
	w := newWitness(t, addr)
	type writer struct{ client, codec string }
	topics := map[writer]string{}
	for _, c := range allConsumers() {
		for _, codec := range c.codecs {
			topics[writer{c.name, codec}] = w.createTopic(3)
		}
	}

	t.Run("write", func(t *testing.T) {
		for _, d := range drivers {
			t.Run(d.name, func(t *testing.T) {
				t.Parallel()
				w, call := newWitness(t, addr), d.start(t, addr)
				for _, codec := range d.codecs {
					produceWithDriver(w, call, topics[writer{d.name, codec}], codec)
				}
			})
		}
		t.Run("kcat", func(t *testing.T) {
			t.Parallel()
			for _, codec := range allCodecs {
				produceWithKcat(newWitness(t, addr), topics[writer{"kcat", codec}], codec)
			}
		})
	})

	stored := map[writer][]record{}
	for writer, topic := range topics {
		stored[writer] = recordsOf(w.read(topic))
	}
	t.Run("read", func(t *testing.T) {
		for _, c := range allConsumers() {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				var readable []string
				var want []record
				for writer, topic := range topics {
					if slices.Contains(c.codecs, writer.codec) {
						readable, want = append(readable, topic), append(want, stored[writer]...)
					}
				}
				m := c.join(t, addr, uniqueName(t), readable...)
				m.expectRecords(want)
				m.leave()
			})
		}
	})
}

func TestProducerCreatesItsTopic(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver, w *witness) {
		topic := uniqueName(t)
		produceWithDriver(w, d.start(t, w.addr), topic, "none")
		w.awaitPartitions(topic, 1)
	})
}

// produceWithDriver requires that each record is stored as it was sent, where its acknowledgement says.
func produceWithDriver(w *witness, call func(request) reply, topic, codec string) {
	t := w.t
	t.Helper()
	sent := sampleRecords(topic, 200)
	acks := call(request{Op: "produce", Topic: topic, Codec: codec, Records: sent}).Acks
	check(t, differs("acknowledgements", len(acks), len(sent)))
	for i, ack := range acks {
		sent[i].Topic, sent[i].Partition, sent[i].Offset = topic, ack.Partition, ack.Offset
	}
	stored := w.read(topic)
	check(t, sameRecords(recordsOf(stored), sent))
	requireCodecAndIdempotence(t, stored, codec)
}

// requireCodecAndIdempotence catches a client that quietly does without, as
// librdkafka does when it dislikes the versions that a broker advertises.
func requireCodecAndIdempotence(t *testing.T, stored []*kgo.Record, codec string) {
	t.Helper()
	for _, r := range stored {
		if r.ProducerID < 0 {
			t.Fatalf("%s: the record at offset %d has no producer id", codec, r.Offset)
		}
		if strings.Contains(string(r.Value), filler) {
			check(t, differs("stored codec", allCodecs[r.Attrs.CompressionType()], codec))
		}
	}
}
