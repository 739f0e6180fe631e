package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestListsComeAPageAtATime(t *testing.T) {
	v := shared(t)
	var names []string
	for i := range 120 {
		names = append(names, fmt.Sprintf("listed-%03d", i))
	}
	created, err := v.admin().CreateTopics(t.Context(), 1, 1, nil, append(names, "_listed-apart")...)
	v.check(err)
	v.check(created.Error())
	type list struct {
		Rows         []struct{ Name string }
		First, Total int
	}
	for query, want := range map[string]string{
		"filter=LISTED-":            "50 of 120 at 0, from listed-000",
		"filter=listed-&first=50":   "50 of 120 at 50, from listed-050",
		"filter=listed-&first=999":  "20 of 120 at 100, from listed-100",
		"filter=listed-11&first=-1": "10 of 10 at 0, from listed-110",
		"filter=listed-&internal=1": "50 of 121 at 0, from _listed-apart",
	} {
		page := ask[list](v, "topics?"+query, nil)
		v.equal(fmt.Sprintf("%d of %d at %d, from %s", len(page.Rows), page.Total, page.First, page.Rows[0].Name), want)
	}
	v.gets(http.StatusOK, "topics?filter=no-such", nil, `{"rows":[],"first":0,"total":0}`)
}

func TestThroughputAndLagComeFromTheLog(t *testing.T) {
	v := shared(t)
	const group = "slow/&readers?"
	v.createTopic("charted", 2)
	var records []*kgo.Record
	for i, hoursAgo := range []int{5, 5, 5, 2, 2} {
		records = append(records, &kgo.Record{Topic: "charted", Partition: int32(i % 2), Timestamp: time.Now().Add(-time.Duration(hoursAgo)*time.Hour - 30*time.Minute)})
	}
	v.produce(records...)
	chart := ask[struct{ Counts []int }](v, "throughput?topic=charted&step=3600", nil)
	v.equal(chart.Counts, slices.Concat(make([]int, 54), []int{3, 0, 0, 2, 0, 0}))
	v.gets(http.StatusBadRequest, "throughput?topic=charted&step=0", nil, "step")

	v.check(v.admin().CommitAllOffsets(t.Context(), group, kadm.OffsetsList{{Topic: "charted", Partition: 0, At: 2}, {Topic: "charted", Partition: 1, At: 1}}.Offsets()))
	lag := ask[struct {
		Lag    int
		TimeMs int64 `json:"time_lag_ms"`
	}](v, "group?name="+url.QueryEscape(group), nil)
	v.equal(lag.Lag, 2)
	v.equal((time.Duration(lag.TimeMs) * time.Millisecond).Truncate(30*time.Minute), "2h30m0s")
	v.gets(http.StatusOK, "groups?filter=slow", nil, `"lag":2`, `"total":1`)
	v.gets(http.StatusNotFound, "group?name=fast", nil, "does not exist")
}

func TestAMoveAndALostBrokerAreShown(t *testing.T) {
	v, cluster := start(t, 3, options("follower.replication.throttled.rate", "1024"))
	admin := v.admin()
	v.gets(http.StatusOK, "topics", object{"name": "spread", "partitions": 1, "replicas": 3})
	v.gets(http.StatusOK, "topics", object{"name": "moved", "partitions": 1, "replicas": 1})
	producer := v.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 16 {
		v.check(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "moved", Value: make([]byte, 900_000)}).FirstErr())
	}
	topics, err := admin.ListTopics(t.Context(), "moved")
	v.check(err)
	from := topics["moved"].Partitions[0].Replicas[0]
	var move kadm.AlterPartitionAssignmentsReq
	move.Assign("moved", 0, []int32{from%3 + 1})
	_, err = admin.AlterPartitionAssignments(t.Context(), move)
	v.check(err)
	v.awaits("cluster", nil, fmt.Sprintf(`{"topic":"moved","partition":0,"from":[%d],"to":[%d],"copied_bytes":`, from, from%3+1))
	v.gets(http.StatusOK, "cluster", nil, `"addresses":["`+cluster.Broker(3).Addr+`"]`)

	v.check(cluster.Broker(3).Kill())
	v.awaits("cluster", nil, `"state":"down"`)
	v.awaits("cluster", nil, `{"topic":"spread"`)
	v.awaits("topics?filter=spread", nil, `"under_replicated":1`)

	v.check(cluster.Broker(2).Kill())
	v.awaits("search", object{"topic": "spread", "from": "newest", "partition": 0}, "is offline")
}
