package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
)

// Survey is a cluster at one moment.
type Survey struct {
	ID string
	// Version is nil on a cluster that is not Sillage.
	Version    *int16
	Brokers    []*Broker
	Partitions []Partition
	// Quorum is nil, and the moves are unknown, while the metadata has no leader.
	Quorum *kmsg.DescribeQuorumResponseTopicPartition
	Moves  []Move
}

type Broker struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	Up      bool   `json:"up"`
	// Only a broker that is up tells the rest.
	Leaving    bool   `json:"decommissioning"`
	MaxVersion *int16 `json:"max_version"`
	sizes      map[TopicPartition]int64
}

type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p TopicPartition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

type Partition struct {
	TopicPartition
	Leader   *int32  `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
}

func (s *Survey) Partition(which TopicPartition) (Partition, bool) {
	i, found := slices.BinarySearchFunc(s.Partitions, which, func(p Partition, which TopicPartition) int { return p.Compare(which) })
	if !found {
		return Partition{}, false
	}
	return s.Partitions[i], true
}

// Survey asks the controller, and asks for the moves before the partitions, so that a move is never missing from both.
func (c *Client) Survey(ctx context.Context) (*Survey, error) {
	anyone, err := describeBrokers(ctx, c.Kafka)
	if err != nil {
		return nil, err
	}
	controller := c.Kafka.Broker(int(anyone.ControllerID))
	s := &Survey{ID: anyone.ClusterID}
	if err := s.readFromLeader(ctx, controller, c.Timeout/3); err != nil {
		return nil, err
	}
	if err := errors.Join(s.readBrokers(ctx, controller), s.readPartitions(ctx, controller)); err != nil {
		return nil, err
	}
	if _, s.Version, err = readVersions(ctx, controller); err != nil {
		return nil, err
	}
	c.askEachBroker(ctx, s)
	s.measureMoves()
	return s, nil
}

// readFromLeader reads what only the metadata's leader can tell. Not getting it in time is no error, but means that there is none.
func (s *Survey) readFromLeader(ctx context.Context, from kmsg.Requestor, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.Quorum, err = describeQuorum(ctx, from); err == nil {
		s.Moves, err = listMoves(ctx, from, timeout)
	}
	if errors.Is(err, kerr.RequestTimedOut) || (err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)) {
		s.Quorum, s.Moves, err = nil, nil, nil
	}
	return err
}

func describeBrokers(ctx context.Context, to kmsg.Requestor) (*kmsg.DescribeClusterResponse, error) {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	response, err := request.RequestWith(ctx, to)
	if err != nil {
		return nil, err
	}
	return response, kerr.ErrorForCode(response.ErrorCode)
}

func describeQuorum(ctx context.Context, to kmsg.Requestor) (*kmsg.DescribeQuorumResponseTopicPartition, error) {
	request := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: metadata.QuorumTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}
	response, err := request.RequestWith(ctx, to)
	switch {
	case err != nil:
		return nil, err
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the broker's answer has no quorum"))
	}
	quorum := &response.Topics[0].Partitions[0]
	return quorum, kerr.ErrorForCode(quorum.ErrorCode)
}

func (s *Survey) readBrokers(ctx context.Context, from kmsg.Requestor) error {
	response, err := describeBrokers(ctx, from)
	if err != nil {
		return err
	}
	for _, broker := range response.Brokers {
		s.Brokers = append(s.Brokers, &Broker{
			ID: broker.NodeID, Address: net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), Rack: OrZero(broker.Rack), Up: !broker.IsFenced,
		})
	}
	slices.SortFunc(s.Brokers, func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (s *Survey) readPartitions(ctx context.Context, from kmsg.Requestor) error {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, from)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			partition := Partition{TopicPartition{OrZero(topic.Topic), p.Partition}, nil, p.Replicas, append([]int32{}, p.ISR...)}
			if p.Leader >= 0 {
				partition.Leader = &p.Leader
			}
			s.Partitions = append(s.Partitions, partition)
		}
	}
	slices.SortFunc(s.Partitions, func(a, b Partition) int { return a.Compare(b.TopicPartition) })
	return nil
}

// readVersions returns the newest cluster version that a broker supports, and the one in force.
func readVersions(ctx context.Context, from kmsg.Requestor) (supported, inForce *int16, _ error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "sillage-cli", "1"
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, nil, err
	}
	for _, feature := range response.SupportedFeatures {
		if feature.Name == metadata.VersionFeature {
			supported = &feature.MaxVersion
		}
	}
	for _, feature := range response.FinalizedFeatures {
		if feature.Name == metadata.VersionFeature {
			inForce = &feature.MaxVersionLevel
		}
	}
	return supported, inForce, kerr.ErrorForCode(response.ErrorCode)
}

// askEachBroker adds what only a broker knows of itself. One that does not answer leaves that unknown.
func (c *Client) askEachBroker(ctx context.Context, s *Survey) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout/3)
	defer cancel()
	moving := []kmsg.DescribeLogDirsRequestTopic{}
	for _, m := range s.Moves {
		if len(moving) == 0 || moving[len(moving)-1].Topic != m.Topic {
			moving = append(moving, kmsg.DescribeLogDirsRequestTopic{Topic: m.Topic})
		}
		last := &moving[len(moving)-1]
		last.Partitions = append(last.Partitions, m.Partition)
	}
	var asking sync.WaitGroup
	for _, broker := range s.Brokers {
		if broker.Up {
			asking.Go(func() { broker.ask(ctx, c.Kafka.Broker(int(broker.ID)), moving) })
		}
	}
	asking.Wait()
}

func (b *Broker) ask(ctx context.Context, itself kmsg.Requestor, sizesOf []kmsg.DescribeLogDirsRequestTopic) {
	b.MaxVersion, _, _ = readVersions(ctx, itself)
	response, err := (&kmsg.DescribeLogDirsRequest{Topics: sizesOf}).RequestWith(ctx, itself)
	if err != nil {
		return
	}
	b.sizes = map[TopicPartition]int64{}
	b.Leaving = len(response.Dirs) > 0
	for _, dir := range response.Dirs {
		b.Leaving = b.Leaving && dir.IsCordoned
		for _, topic := range dir.Topics {
			for _, partition := range topic.Partitions {
				b.sizes[TopicPartition{topic.Topic, partition.Partition}] = partition.Size
			}
		}
	}
}
