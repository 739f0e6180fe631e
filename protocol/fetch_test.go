package protocol

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAFetchResponseWithItsGapsFilledIsKmsgs(t *testing.T) {
	full, failed := kmsg.NewFetchResponseTopicPartition(), kmsg.NewFetchResponseTopicPartition()
	full.Partition, full.HighWatermark, full.LastStableOffset, full.LogStartOffset = 1, 40, 30, 20
	full.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5, FirstOffset: 25}}
	full.RecordBatches = bytes.Repeat([]byte("r"), 300)
	failed.ErrorCode, failed.RecordBatches = 6, []byte{}
	failed.CurrentLeader.LeaderID, failed.CurrentLeader.LeaderEpoch = 2, 9
	failed.DivergingEpoch.Epoch, failed.DivergingEpoch.EndOffset = 3, 17
	topic := kmsg.FetchResponseTopic{Topic: "trips", TopicID: [16]byte{7}, Partitions: []kmsg.FetchResponseTopicPartition{full, failed}}
	response := &kmsg.FetchResponse{
		SessionID: 11, Topics: []kmsg.FetchResponseTopic{topic, topic},
		Brokers: []kmsg.FetchResponseBroker{{NodeID: 2, Host: "b", Port: 1}, {NodeID: 3, Host: "c", Port: 2, Rack: new("r")}},
	}
	for response.Version = 4; response.Version <= response.MaxVersion(); response.Version++ {
		gaps := []Gap{{Size: 300}, {}, {Size: 300}, {}}
		got := AppendFetchResponse(nil, 7, response, gaps)
		for _, gap := range slices.Backward(gaps) {
			got = slices.Insert(got, gap.At, full.RecordBatches[:gap.Size]...)
		}
		if want := AppendResponse(nil, 7, response); !bytes.Equal(got, want) {
			t.Errorf("v%d:\n got %x\nwant %x", response.Version, got, want)
		}
	}
}
