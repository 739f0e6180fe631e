package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sendAs is send under another client id.
func sendAs[R kmsg.Response](t *testing.T, c *conn, id string, request kmsg.Request) pending[R] {
	t.Helper()
	c.lastID++
	c.write(t, kmsg.NewRequestFormatter(kmsg.FormatterClientID(id)).AppendRequest(nil, request, c.lastID))
	return pending[R]{c, request, c.lastID}
}

// callAs uses a new connection, which no earlier throttle has muted.
func callAs[R kmsg.Response](t *testing.T, addr, id string, request kmsg.Request) R {
	t.Helper()
	return sendAs[R](t, dial(t, addr), id, request).await(t)
}

func TestAProducerOverItsQuotaIsAnsweredAndMuted(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), uniqueName(t)
	setQuota(t, 1, "client-id="+id, rateOf(produceRate, 100))
	request := p.produceRequest(newest(kmsg.Produce), values(strings.Repeat("x", 50_000)).bytes())
	var c *conn
	var response *kmsg.ProduceResponse
	eventually(t, "throttled", true, func() bool {
		c = dial(t, p.leader)
		response = sendAs[*kmsg.ProduceResponse](t, c, id, request).await(t)
		return response.ThrottleMillis > 0
	})
	wantCode(t, "the write", onlyProduced(t, response).ErrorCode, nil)
	// The bytes are worth 500 s, of which ten are granted.
	if response.ThrottleMillis < 480_000 {
		t.Errorf("the throttle time is %d ms", response.ThrottleMillis)
	}
	send[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{})
	c.wantHeld(t)
	equal(t, "another client's throttle", callAs[*kmsg.ProduceResponse](t, p.leader, id+"-other", request).ThrottleMillis, 0)
}

func TestAMutedConnectionIsReadAgainAfterItsThrottleTime(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), uniqueName(t)
	setQuota(t, 1, "client-id="+id, rateOf(produceRate, 50_000))
	c, request := dial(t, p.leader), p.produceRequest(newest(kmsg.Produce), values(strings.Repeat("x", 35_000)).bytes())
	var sent time.Time
	var pause time.Duration
	eventually(t, "throttled", true, func() bool {
		sent = time.Now()
		pause = time.Duration(sendAs[*kmsg.ProduceResponse](t, c, id, request).await(t).ThrottleMillis) * time.Millisecond
		return pause > 0
	})
	send[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{}).await(t)
	if waited := time.Since(sent); waited < pause-time.Millisecond {
		t.Errorf("answered after %v of a throttle of %v", waited, pause)
	}
}

func TestAConsumerOverItsQuotaGetsNoRecords(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), uniqueName(t)
	p.append(t, values(strings.Repeat("x", 50_000)))
	setQuota(t, 1, "client-id="+id+",user=ANONYMOUS", rateOf(fetchRate, 100))
	request := fetchRequest(newest(kmsg.Fetch), p.at(0))
	var first *kmsg.FetchResponse
	eventually(t, "throttled", true, func() bool {
		first = callAs[*kmsg.FetchResponse](t, p.leader, id, request)
		return first.ThrottleMillis > 0
	})
	equal(t, "records with the first throttle", len(first.Topics) > 0, quotaIsDebt.applies(t))

	c := dial(t, p.leader)
	again := sendAs[*kmsg.FetchResponse](t, c, id, request).await(t)
	for _, result := range fetchedIn(t, again) {
		equal(t, "bytes while throttled", len(result.RecordBatches), 0)
	}
	equal(t, "still throttled", again.ThrottleMillis > 0, true)
	send[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{})
	c.wantHeld(t)
}

func TestTopicChangesOverTheQuota(t *testing.T) {
	t.Parallel()
	existing, id := newPartition(t).topic, uniqueName(t)
	setQuota(t, 1, "client-id="+id, rateOf(mutationRate, 0.001))
	create := func(version int16, spec kmsg.CreateTopicsRequestTopic) (code int16, throttled bool) {
		response := callAs[*kmsg.CreateTopicsResponse](t, seed(t), id, createRequest(version, spec))
		if code = only(t, response.Topics).ErrorCode; code == 0 && spec.Topic != existing {
			deleteAfterTest(t, spec.Topic)
		}
		return code, response.ThrottleMillis > 0
	}
	code, _ := create(7, topicSpec(t, 1))
	wantCode(t, "the change that passes the quota", code, nil)
	eventually(t, "creating", kerr.ThrottlingQuotaExceeded.Message+" true", func() string {
		code, throttled := create(7, topicSpec(t, 1))
		return codeName(code) + " " + show(throttled)
	})

	again := topicSpec(t, 1)
	again.Topic = existing
	code, _ = create(7, again)
	wantCode(t, "a change that fails anyway", code, kerr.TopicAlreadyExists)
	grown := callAs[*kmsg.CreatePartitionsResponse](t, seed(t), id,
		&kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: foreverMs, Topics: []kmsg.CreatePartitionsRequestTopic{growth(existing, 2)}})
	wantCode(t, "growing", only(t, grown.Topics).ErrorCode, kerr.ThrottlingQuotaExceeded)
	deleted := callAs[*kmsg.DeleteTopicsResponse](t, seed(t), id, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: foreverMs, TopicNames: []string{existing}})
	wantCode(t, "deleting", only(t, deleted.Topics).ErrorCode, kerr.ThrottlingQuotaExceeded)
	equal(t, "both have a throttle time", grown.ThrottleMillis > 0 && deleted.ThrottleMillis > 0, true)
	equal(t, "partitions", len(describeTopic(t, existing).Partitions), 1)

	code, throttled := create(5, topicSpec(t, 1))
	wantCode(t, "a version that does not know the error", code, nil)
	equal(t, "it is slowed down", throttled, true)
}

func TestShareFetchesCountAsFetchedBytes(t *testing.T) {
	t.Parallel()
	g, p, id := newShareGroup(t), newPartition(t), uniqueName(t)
	setQuota(t, 1, "client-id="+id, rateOf(fetchRate, 1000))
	eventually(t, "throttled", true, func() bool {
		p.append(t, values(strings.Repeat("x", 20_000)))
		s := g.joinToRead(t, p)
		return sendAs[*kmsg.ShareFetchResponse](t, s.conn, id, s.fetchRequest()).await(t).ThrottleMillis > 0
	})
}
