package cli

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

var errNoMajority = errors.New("the metadata has no leader: a majority of its voters is down or cut off")

// survey is a cluster at one moment.
type survey struct {
	id string
	// version is nil on a cluster that is not Sillage.
	version    *int16
	brokers    []*surveyedBroker
	partitions []surveyedPartition
	// quorum is nil, and the moves are unknown, while the metadata has no leader.
	quorum *kmsg.DescribeQuorumResponseTopicPartition
	moves  []move
}

type surveyedBroker struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	Up      bool   `json:"up"`
	// Only a broker that is up tells the rest.
	Leaving    bool   `json:"decommissioning"`
	MaxVersion *int16 `json:"max_version"`
	sizes      map[topicPartition]int64
}

type topicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p topicPartition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

func (p topicPartition) compare(other topicPartition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

type surveyedPartition struct {
	topicPartition
	Leader   *int32  `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
}

func (s *survey) broker(id int32) *surveyedBroker {
	if i := slices.IndexFunc(s.brokers, func(b *surveyedBroker) bool { return b.ID == id }); i >= 0 {
		return s.brokers[i]
	}
	return nil
}

func (s *survey) existingBroker(id int32) (*surveyedBroker, error) {
	if broker := s.broker(id); broker != nil {
		return broker, nil
	}
	return nil, fmt.Errorf("there is no broker %d; the cluster has %s", id, joinIDs(s.brokerIDs(func(*surveyedBroker) bool { return true })))
}

func (s *survey) brokerIDs(wanted func(*surveyedBroker) bool) (ids []int32) {
	for _, broker := range s.brokers {
		if wanted(broker) {
			ids = append(ids, broker.ID)
		}
	}
	return ids
}

func (s *survey) partition(which topicPartition) (surveyedPartition, bool) {
	i, found := slices.BinarySearchFunc(s.partitions, which, func(p surveyedPartition, which topicPartition) int { return p.compare(which) })
	if !found {
		return surveyedPartition{}, false
	}
	return s.partitions[i], true
}

// survey starts over if the broker that it asks goes away.
func (c *client) survey(ctx context.Context) (s *survey, err error) {
	gaveUp := c.await(ctx, "the cluster", func() (bool, error) {
		s, err = c.surveyOnce(ctx)
		return err == nil || isDenial(err), nil
	})
	if errors.Is(gaveUp, context.Canceled) {
		return nil, gaveUp
	}
	if err != nil {
		return nil, fmt.Errorf("describe the cluster: %w", c.connectionCause(refusal(err, "")))
	}
	return s, c.checkSeesEveryTopic(ctx, s)
}

// surveyToChange is survey for a command that needs the metadata to have a leader.
func (c *client) surveyToChange(ctx context.Context) (*survey, error) {
	s, err := c.survey(ctx)
	if err == nil && s.quorum == nil {
		return nil, fmt.Errorf("%w; see 'broker cluster status'", errNoMajority)
	}
	return s, err
}

// surveyOnce asks the controller, and asks for the moves before the partitions, so that a move is never missing from both.
func (c *client) surveyOnce(ctx context.Context) (*survey, error) {
	anyone, err := describeBrokers(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	controller := c.kafka.Broker(int(anyone.ControllerID))
	s := &survey{id: anyone.ClusterID}
	if err := s.readFromLeader(ctx, controller, c.timeout/3); err != nil {
		return nil, err
	}
	if err := errors.Join(s.readBrokers(ctx, controller), s.readPartitions(ctx, controller)); err != nil {
		return nil, err
	}
	if _, s.version, err = readVersions(ctx, controller); err != nil {
		return nil, err
	}
	c.askEachBroker(ctx, s)
	s.measureMoves()
	return s, nil
}

// readFromLeader reads what only the metadata's leader can tell. Not getting it in time is no error, but means that there is none.
func (s *survey) readFromLeader(ctx context.Context, from kmsg.Requestor, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.quorum, err = describeQuorum(ctx, from); err == nil {
		s.moves, err = listMoves(ctx, from, timeout)
	}
	if errors.Is(err, kerr.RequestTimedOut) || (err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)) {
		s.quorum, s.moves, err = nil, nil, nil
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

func (s *survey) readBrokers(ctx context.Context, from kmsg.Requestor) error {
	response, err := describeBrokers(ctx, from)
	if err != nil {
		return err
	}
	for _, broker := range response.Brokers {
		s.brokers = append(s.brokers, &surveyedBroker{
			ID: broker.NodeID, Address: net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), Rack: textOf(broker.Rack), Up: !broker.IsFenced,
		})
	}
	slices.SortFunc(s.brokers, func(a, b *surveyedBroker) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (s *survey) readPartitions(ctx context.Context, from kmsg.Requestor) error {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, from)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			partition := surveyedPartition{topicPartition{textOf(topic.Topic), p.Partition}, nil, p.Replicas, append([]int32{}, p.ISR...)}
			if p.Leader >= 0 {
				partition.Leader = &p.Leader
			}
			s.partitions = append(s.partitions, partition)
		}
	}
	slices.SortFunc(s.partitions, func(a, b surveyedPartition) int { return a.compare(b.topicPartition) })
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
func (c *client) askEachBroker(ctx context.Context, s *survey) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout/3)
	defer cancel()
	moving := []kmsg.DescribeLogDirsRequestTopic{}
	for _, m := range s.moves {
		if len(moving) == 0 || moving[len(moving)-1].Topic != m.Topic {
			moving = append(moving, kmsg.DescribeLogDirsRequestTopic{Topic: m.Topic})
		}
		last := &moving[len(moving)-1]
		last.Partitions = append(last.Partitions, m.Partition)
	}
	var asking sync.WaitGroup
	for _, broker := range s.brokers {
		if broker.Up {
			asking.Go(func() { broker.ask(ctx, c.kafka.Broker(int(broker.ID)), moving) })
		}
	}
	asking.Wait()
}

func (b *surveyedBroker) ask(ctx context.Context, itself kmsg.Requestor, sizesOf []kmsg.DescribeLogDirsRequestTopic) {
	b.MaxVersion, _, _ = readVersions(ctx, itself)
	response, err := (&kmsg.DescribeLogDirsRequest{Topics: sizesOf}).RequestWith(ctx, itself)
	if err != nil {
		return
	}
	b.sizes = map[topicPartition]int64{}
	b.Leaving = len(response.Dirs) > 0
	for _, dir := range response.Dirs {
		b.Leaving = b.Leaving && dir.IsCordoned
		for _, topic := range dir.Topics {
			for _, partition := range topic.Partitions {
				b.sizes[topicPartition{topic.Topic, partition.Partition}] = partition.Size
			}
		}
	}
}

func textOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
