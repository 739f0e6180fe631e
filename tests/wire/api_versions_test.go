package wire

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type versionRange struct{ min, max int16 }

// advertised lists the APIs that Sillage serves, with Kafka 4.4's ranges.
var advertised = map[kmsg.Key]versionRange{
	kmsg.Produce:                 {0, 13},
	kmsg.Fetch:                   {4, 18},
	kmsg.ListOffsets:             {1, 11},
	kmsg.Metadata:                {0, 13},
	kmsg.OffsetCommit:            {2, 10},
	kmsg.OffsetFetch:             {1, 10},
	kmsg.FindCoordinator:         {0, 6},
	kmsg.JoinGroup:               {0, 9},
	kmsg.Heartbeat:               {0, 4},
	kmsg.LeaveGroup:              {0, 5},
	kmsg.SyncGroup:               {0, 5},
	kmsg.DescribeGroups:          {0, 6},
	kmsg.ListGroups:              {0, 5},
	kmsg.ApiVersions:             {0, 5},
	kmsg.CreateTopics:            {2, 7},
	kmsg.DeleteTopics:            {1, 6},
	kmsg.DeleteRecords:           {0, 2},
	kmsg.InitProducerID:          {0, 5},
	kmsg.OffsetForLeaderEpoch:    {2, 4},
	kmsg.DescribeACLs:            {1, 3},
	kmsg.CreateACLs:              {1, 3},
	kmsg.DeleteACLs:              {1, 3},
	kmsg.DescribeConfigs:         {1, 4},
	kmsg.AlterConfigs:            {0, 2},
	kmsg.DescribeLogDirs:         {1, 5},
	kmsg.CreatePartitions:        {0, 3},
	kmsg.DeleteGroups:            {0, 3},
	kmsg.IncrementalAlterConfigs: {0, 1},
	kmsg.OffsetDelete:            {0, 0},
	kmsg.DescribeCluster:         {0, 2},
	kmsg.ConsumerGroupHeartbeat:  {0, 1},
	kmsg.ConsumerGroupDescribe:   {0, 1},

	kmsg.SASLHandshake:                {0, 1},
	kmsg.SASLAuthenticate:             {0, 2},
	kmsg.DescribeUserSCRAMCredentials: {0, 0},
	kmsg.AlterUserSCRAMCredentials:    {0, 0},

	kmsg.AddPartitionsToTxn:   {0, 5},
	kmsg.AddOffsetsToTxn:      {0, 4},
	kmsg.EndTxn:               {0, 5},
	kmsg.WriteTxnMarkers:      {1, 2},
	kmsg.TxnOffsetCommit:      {0, 6},
	kmsg.DescribeProducers:    {0, 0},
	kmsg.DescribeTransactions: {0, 0},
	kmsg.ListTransactions:     {0, 2},
	kmsg.DescribeClientQuotas: {0, 1},
	kmsg.AlterClientQuotas:    {0, 1},

	kmsg.ElectLeaders:               {0, 2},
	kmsg.AlterPartitionAssignments:  {0, 1},
	kmsg.ListPartitionReassignments: {0, 0},
	kmsg.DescribeQuorum:             {0, 2},
	kmsg.UpdateFeatures:             {0, 2},
	kmsg.UnregisterBroker:           {0, 0},

	kmsg.AlterReplicaLogDirs:     {1, 2},
	kmsg.ListConfigResources:     {0, 1},
	kmsg.DescribeTopicPartitions: {0, 0},

	kmsg.ShareGroupHeartbeat:       {1, 1},
	kmsg.ShareGroupDescribe:        {1, 1},
	kmsg.ShareFetch:                {1, 2},
	kmsg.ShareAcknowledge:          {1, 2},
	kmsg.DescribeShareGroupOffsets: {0, 1},
	kmsg.AlterShareGroupOffsets:    {0, 0},
	kmsg.DeleteShareGroupOffsets:   {0, 0},
}

// Produce is advertised from v0 for old librdkafka's sake, but served from here.
const oldestProduce = 3

func newest(key kmsg.Key) int16 { return advertised[key].max }

func versionsOf(key kmsg.Key) []int16 {
	version := advertised[key].min
	if key == kmsg.Produce {
		version = oldestProduce
	}
	var versions []int16
	for ; version <= newest(key); version++ {
		versions = append(versions, version)
	}
	return versions
}

func apiVersionsRequest(version int16) *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: clientID, ClientSoftwareVersion: "1.0", NodeID: -1}
}

func apiVersions(t *testing.T) *kmsg.ApiVersionsResponse {
	t.Helper()
	return call[*kmsg.ApiVersionsResponse](t, seed(t), apiVersionsRequest(0))
}

func rangesIn(response *kmsg.ApiVersionsResponse) map[kmsg.Key]versionRange {
	ranges := map[kmsg.Key]versionRange{}
	for _, api := range response.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

// wantUsable checks that the next answer on a connection is to a new request.
func (c *conn) wantUsable(t *testing.T) {
	t.Helper()
	mustSucceed(t, "the next request", send[*kmsg.ApiVersionsResponse](t, c, apiVersionsRequest(3)).await(t).ErrorCode)
}

func TestApiVersionsAdvertisesKafkasRanges(t *testing.T) {
	eachVersion(t, kmsg.ApiVersions, func(t *testing.T, version int16) {
		response := call[*kmsg.ApiVersionsResponse](t, seed(t), apiVersionsRequest(version))
		mustSucceed(t, "ApiVersions", response.ErrorCode)
		ranges := rangesIn(response)
		equal(t, "entries, one for each API", len(response.ApiKeys), len(ranges))
		for key, want := range advertised {
			if got, ok := ranges[key]; !ok || got != want {
				t.Errorf("%s: got %v (listed: %v), want %v", key.Name(), got, ok, want)
			}
		}
		if onlyListedAPIs.applies(t) {
			for key := range ranges {
				if _, ok := advertised[key]; !ok {
					t.Errorf("%s is advertised, but has no conformance tests", key.Name())
				}
			}
		}
	})
}

func TestApiVersionsFromTheFutureGetsAVersionZeroAnswer(t *testing.T) {
	t.Parallel()
	c := dial(t, seed(t))
	for _, version := range []int16{newest(kmsg.ApiVersions) + 1, 99} {
		request := send[*kmsg.ApiVersionsResponse](t, c, apiVersionsRequest(version))
		request.request.SetVersion(0)
		response := request.await(t)
		wantCode(t, "ApiVersions", response.ErrorCode, kerr.UnsupportedVersion)
		equal(t, "the range to retry with", rangesIn(response)[kmsg.ApiVersions], advertised[kmsg.ApiVersions])
	}
	c.wantUsable(t)
}

func TestApiVersionsChecksTheClientsName(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, version string
		want          *kerr.Error
	}{
		{"confluent-kafka-python", "2.6.1-rdkafka-2.6.1", nil},
		{"a", "0", nil},
		{"", "1", kerr.InvalidRequest},
		{"client", "", kerr.InvalidRequest},
		{"two words", "1", kerr.InvalidRequest},
		{"client", "1.", kerr.InvalidRequest},
		{"-client", "1", kerr.InvalidRequest},
	} {
		request := apiVersionsRequest(3)
		request.ClientSoftwareName, request.ClientSoftwareVersion = c.name, c.version
		wantCode(t, c.name+"/"+c.version, call[*kmsg.ApiVersionsResponse](t, seed(t), request).ErrorCode, c.want)
	}
}

func TestApiVersionsChecksWhomTheClientMeantToReach(t *testing.T) {
	t.Parallel()
	cluster, id := metadata(t, metadataRequest(2)).ClusterID, brokerIDs(t)[0]
	for name, c := range map[string]struct {
		cluster *string
		node    int32
		want    *kerr.Error
	}{
		"this broker":     {cluster, id, nil},
		"another cluster": {new("another"), id, kerr.RebootstrapRequired},
		"another node":    {cluster, id + 1000, kerr.RebootstrapRequired},
		"only a cluster":  {cluster, -1, kerr.InvalidRequest},
		"only a node":     {nil, id, kerr.InvalidRequest},
	} {
		request := apiVersionsRequest(5)
		request.ClusterID, request.NodeID = c.cluster, c.node
		response := send[*kmsg.ApiVersionsResponse](t, dial(t, brokers(t)[id]), request).await(t)
		wantCode(t, name, response.ErrorCode, c.want)
	}
}

func TestVersionsThatAreNotServedCloseTheConnection(t *testing.T) {
	t.Parallel()
	for key := range advertised {
		if key == kmsg.ApiVersions {
			continue
		}
		t.Run(key.Name(), func(t *testing.T) {
			served := versionsOf(key)
			for version := int16(-1); version <= newest(key)+1; version++ {
				if slices.Contains(served, version) {
					continue
				}
				c, request := dial(t, seed(t)), key.Request()
				request.SetVersion(max(version, 0))
				frame := c.frame(request)
				binary.BigEndian.PutUint16(frame[6:], uint16(version))
				c.write(t, frame)
				c.wantClosed(t)
			}
		})
	}
}
