package server

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/settings"
)

func metadataFor(names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: 13, AllowAutoTopicCreation: true}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

func TestMetadataNamesTheEndpointsOfTheClientsListener(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	for listener, host := range map[string]string{"INSIDE": "inside.test", "OUTSIDE": "outside.test"} {
		reply := call[*kmsg.MetadataResponse](t, ts.dialListener(t, listener), metadataFor("trips"))
		if len(reply.Brokers) != 1 || reply.Brokers[0].Host != host || reply.Topics[0].Partitions[0].Leader != 1 {
			t.Errorf("%s: got %+v", listener, reply)
		}
	}
	reply := call[*kmsg.MetadataResponse](t, ts.dialListener(t, "UNADVERTISED"), metadataFor("trips"))
	if got := reply.Topics[0].Partitions[0]; len(reply.Brokers) > 0 || got.Leader != -1 || got.ErrorCode != kerr.ListenerNotFound.Code {
		t.Errorf("with no endpoint: got %+v", reply)
	}
}

func TestAutoCreationFollowsTheSettings(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"num.partitions": "3", "offsets.topic.num.partitions": "2"})
	topics := call[*kmsg.MetadataResponse](t, ts.dial(t), metadataFor("trips", "trips", offsetsTopic, "no spaces", "__transaction_state")).Topics
	var got string
	for _, topic := range topics {
		got += fmt.Sprintln(*topic.Topic, topic.ErrorCode, len(topic.Partitions), topic.IsInternal)
	}
	if want := "trips 0 3 false\n__consumer_offsets 0 2 true\nno spaces 17 0 false\n__transaction_state 0 50 true\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}

	ts = startServer(t, settings.Values{"auto.create.topics.enable": "false"})
	topics = call[*kmsg.MetadataResponse](t, ts.dial(t), metadataFor("trips")).Topics
	if topics[0].ErrorCode != kerr.UnknownTopicOrPartition.Code || ts.member.Image().Topic("trips") != nil {
		t.Errorf("with auto-creation off: got %+v", topics)
	}
}

func TestOneRequestCreatesOnlySoManyTopics(t *testing.T) {
	t.Parallel()
	names := make([]string, maxAutoCreatedTopics+1)
	for i := range names {
		names[i] = fmt.Sprint("topic-", i)
	}
	c := startServer(t, nil).dial(t)
	for _, wantLast := range []int16{kerr.UnknownTopicOrPartition.Code, 0} {
		topics := call[*kmsg.MetadataResponse](t, c, metadataFor(names...)).Topics[maxAutoCreatedTopics-1:]
		if topics[0].ErrorCode != 0 || topics[1].ErrorCode != wantLast {
			t.Errorf("the last two topics have the codes %d and %d", topics[0].ErrorCode, topics[1].ErrorCode)
		}
	}
}
