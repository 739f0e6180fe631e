package cluster

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

type placement = kmsg.MetadataResponseTopicPartition

// ask sends one request to one broker, once.
func ask[Response kmsg.Response](n *node, request kmsg.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*askTimeout)
	defer cancel()
	return askWithin[Response](ctx, n, request)
}

func askWithin[Response kmsg.Response](ctx context.Context, n *node, request kmsg.Request) (Response, error) {
	response, err := n.direct.Request(ctx, request)
	typed, _ := response.(Response)
	if err != nil {
		return typed, fmt.Errorf("broker %d: %w", n.ID, err)
	}
	return typed, nil
}

func (n *node) metadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return askWithin[*kmsg.MetadataResponse](ctx, n, kmsg.NewPtrMetadataRequest())
}

// committedOffsets returns the group's offsets, with 0 for none, if this broker is its coordinator.
func (n *node) committedOffsets(ctx context.Context) (offsets [partitions]int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Groups = []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}
	response, err := askWithin[*kmsg.OffsetFetchResponse](ctx, n, request)
	if err != nil {
		return offsets, err
	}
	for _, fetched := range response.Groups[0].Topics {
		for _, p := range fetched.Partitions {
			offsets[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return offsets, errors.Join(err, kerr.ErrorForCode(response.Groups[0].ErrorCode))
}

func topicIn(metadata *kmsg.MetadataResponse, name string) kmsg.MetadataResponseTopic {
	for _, described := range metadata.Topics {
		if *described.Topic == name {
			return described
		}
	}
	return kmsg.MetadataResponseTopic{}
}

// awaitMetadata waits until what every present broker says passes check, and returns the last answer.
func (c *cluster) awaitMetadata(what string, check func(*kmsg.MetadataResponse) error) (last *kmsg.MetadataResponse) {
	c.t.Helper()
	await(c.t, what, func() (err error) {
		for _, id := range c.present() {
			if last, err = c.node(id).metadata(c.t.Context()); err != nil {
				return err
			}
			if err := check(last); err != nil {
				return fmt.Errorf("broker %d says: %w", id, err)
			}
		}
		return nil
	})
	return last
}

func (c *cluster) awaitPartitions(what string, holds func(topic string, p placement) bool) *kmsg.MetadataResponse {
	c.t.Helper()
	return c.awaitMetadata(what, func(metadata *kmsg.MetadataResponse) error {
		for _, described := range metadata.Topics {
			for _, p := range described.Partitions {
				if !holds(*described.Topic, p) {
					return fmt.Errorf("%s %+v", *described.Topic, p)
				}
			}
		}
		return unless(len(metadata.Topics) > 0, "there are no topics")
	})
}

func (c *cluster) awaitHealthy() *kmsg.MetadataResponse {
	c.t.Helper()
	return c.awaitPartitions("all replicas in sync under their preferred leaders", func(_ string, p placement) bool {
		return p.Leader == p.Replicas[0] && len(p.ISR) == len(p.Replicas)
	})
}

func (c *cluster) awaitFailover() *kmsg.MetadataResponse {
	c.t.Helper()
	defer func() { c.t.Logf("%s all partitions have leaders", clock()) }()
	present := c.present()
	return c.awaitPartitions("leaders among the brokers that are left", func(_ string, p placement) bool {
		return slices.Contains(present, p.Leader)
	})
}

// awaitVoters waits until the metadata has the given number of voters, all present, and returns its leader.
func (c *cluster) awaitVoters(count int) (leader int32) {
	c.t.Helper()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	await(c.t, "the metadata's voters", func() error {
		response, err := ask[*kmsg.DescribeQuorumResponse](c.node(c.present()[0]), request)
		if err != nil || len(response.Topics) == 0 {
			return fmt.Errorf("%+v, %v", response, err)
		}
		quorum := response.Topics[0].Partitions[0]
		leader = quorum.LeaderID
		absent := func(voter kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
			return !slices.Contains(c.present(), voter.ReplicaID) || voter.LogEndOffset < quorum.HighWatermark
		}
		return unless(quorum.ErrorCode == 0 && len(quorum.CurrentVoters) == count && !slices.ContainsFunc(quorum.CurrentVoters, absent), "%+v", quorum)
	})
	return leader
}

func (n *node) createTopic(name string, partitions int32, replicas int16) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}}
	response, err := ask[*kmsg.CreateTopicsResponse](n, request)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// produce writes one record, outside the workload and without a retry.
func (n *node) produce(topic string, partition int32) (kmsg.ProduceResponseTopicPartition, error) {
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{
		{Partition: partition, Records: protocol.NewBatch([]protocol.Record{{Value: []byte("probe"), Timestamp: now()}})},
	}}}
	response, err := ask[*kmsg.ProduceResponse](n, request)
	if err != nil {
		return kmsg.ProduceResponseTopicPartition{}, err
	}
	answer := response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

func (n *node) fetch(topic string, partition int32, offset int64, epoch int32) (*kmsg.FetchResponseTopicPartition, error) {
	metadata, err := n.metadata(context.Background())
	if err != nil {
		return nil, err
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.CurrentLeaderEpoch, wanted.PartitionMaxBytes = partition, offset, epoch, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: topicIn(metadata, topic).TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := ask[*kmsg.FetchResponse](n, request)
	if err != nil || len(response.Topics) == 0 {
		return nil, errors.Join(err, fmt.Errorf("broker %d gave no answer for the partition", n.ID))
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

// readReplica returns all that this broker's own replica holds.
func (n *node) readReplica(topic string, partition int32) (entries []entry, _ error) {
	for offset := int64(0); ; {
		answer, err := n.fetch(topic, partition, offset, -1)
		if err != nil {
			return nil, fmt.Errorf("the replica of %s %d on broker %d: %w", topic, partition, n.ID, err)
		}
		fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || next == offset {
			return entries, fetched.Err
		}
		for _, record := range fetched.Records {
			entries = append(entries, entryOf(record))
		}
		offset = next
	}
}

func entryOf(record *kgo.Record) entry {
	return entry{record.Offset, record.LeaderEpoch, fmt.Sprint(digestOf(record.Key, record.Value), timeInDigest, record.Timestamp.UnixMilli())}
}

const timeInDigest = ", at "

func digestOf(key, value []byte) string {
	return fmt.Sprintf("%q with checksum %08x", key, crc32.ChecksumIEEE(value))
}

// awaitEqualReplicas returns each replica's records, once all have the same.
func (c *cluster) awaitEqualReplicas(topic string, p placement) map[int32][]entry {
	c.t.Helper()
	replicas := map[int32][]entry{}
	await(c.t, fmt.Sprintf("the replicas of %s %d to be equal", topic, p.Partition), func() (err error) {
		for _, id := range p.Replicas {
			if replicas[id], err = c.node(id).readReplica(topic, p.Partition); err != nil {
				return err
			}
		}
		return checkReplicas(replicas[p.Replicas[0]], replicas)
	})
	return replicas
}
