package serve_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func connect(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func admin(t *testing.T, addr string) *kadm.Client { return kadm.NewClient(connect(t, addr)) }

// produce returns the bare Kafka error of a refused write.
func produce(t *testing.T, addr, topic, value string) error {
	t.Helper()
	client := connect(t, addr, kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordDeliveryTimeout(patience))
	err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr()
	if code, refused := errors.AsType[*kerr.Error](err); refused {
		return code
	}
	return err
}

// ask sends a request to addr itself, whatever the broker advertises.
func ask[Response kmsg.Response](t *testing.T, addr string, request kmsg.Request) Response {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	response, err := connect(t, addr).SeedBrokers()[0].Request(ctx, request)
	must(t, err)
	return response.(Response)
}

func metadata(t *testing.T, addr string) *kmsg.MetadataResponse {
	t.Helper()
	return ask[*kmsg.MetadataResponse](t, addr, kmsg.NewPtrMetadataRequest())
}

// advertised returns the broker that clients of addr are told about, as ID@HOST:PORT.
func advertised(t *testing.T, addr string) string {
	t.Helper()
	var brokers []string
	for _, b := range metadata(t, addr).Brokers {
		brokers = append(brokers, fmt.Sprintf("%d@%s", b.NodeID, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))))
	}
	return strings.Join(brokers, ",")
}

// described returns the values of a resource's configs, without the null ones.
func described(t *testing.T, addr string, kind kmsg.ConfigResourceType, name string) map[string]string {
	t.Helper()
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	resource := ask[*kmsg.DescribeConfigsResponse](t, addr, request).Resources[0]
	equal(t, "the error code of DescribeConfigs", resource.ErrorCode, 0)
	values := map[string]string{}
	for _, config := range resource.Configs {
		if config.Value != nil {
			values[config.Name] = *config.Value
		}
	}
	return values
}
