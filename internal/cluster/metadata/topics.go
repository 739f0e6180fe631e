package metadata

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxTopicPartitions bounds the partitions of one topic.
	maxTopicPartitions = 100_000
	maxTopicNameLength = 249
	// QuorumTopic is reserved, because Kafka's tools ask about the metadata's shard under that name.
	QuorumTopic = "__cluster_metadata"
)

// TopicSpec asks for a topic. Its configs must be valid.
type TopicSpec struct {
	Name       string
	Partitions int32
	// ReplicationFactor is 0 for three, or as many as there are brokers.
	ReplicationFactor int16
	// Assignments lists each partition's brokers, in place of the two counts.
	Assignments [][]int32
	Configs     settings.Values
}

// OffsetsTopic holds the state of consumer groups.
const OffsetsTopic = "__consumer_offsets"

// TransactionTopic holds the state of transactions.
const TransactionTopic = "__transaction_state"

// ShareStateTopic holds the progress of share groups.
const ShareStateTopic = "__share_group_state"

// SchemaTopic holds the schema registry. Its name leaves _schemas to a Confluent registry that runs on this cluster.
const SchemaTopic = "__schemas"

// internalPrefix begins the name of every internal topic.
const internalPrefix = "__"

// IsInternal reports whether a topic's name is kept for a coordinator, as in Kafka, or for the registry.
func IsInternal(name string) bool {
	return name == OffsetsTopic || name == TransactionTopic || name == ShareStateTopic || name == SchemaTopic
}

// NewID returns a random id for a topic or a cluster. As in Kafka, its text never starts with a dash.
func NewID() [16]byte {
	for {
		if id := uuid.New(); !strings.HasPrefix(FormatID(id), "-") {
			return id
		}
	}
}

// FormatID writes an id as Kafka does.
func FormatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// ValidateTopicName applies Kafka's rules for the name of a topic.
func ValidateTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case len(name) > maxTopicNameLength:
		return protocol.Errorf(kerr.InvalidTopicException, "a topic's name has at most %d characters, and this one has %d", maxTopicNameLength, len(name))
	case name == "" || name == "." || name == "..":
		return protocol.Errorf(kerr.InvalidTopicException, "%q cannot be a topic's name", name)
	case strings.ContainsFunc(name, illegal):
		return protocol.Errorf(kerr.InvalidTopicException, "the topic name %q has a character other than ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// CreateTopic adds a topic and places its partitions.
func (d *Draft) CreateTopic(spec TopicSpec) (*Topic, error) {
	if err := d.checkNewName(spec.Name); err != nil {
		return nil, err
	}
	count, factor := int(spec.Partitions), int(spec.ReplicationFactor)
	if len(spec.Assignments) > 0 {
		count, factor = len(spec.Assignments), len(spec.Assignments[0])
	}
	if err := d.checkPartitionCap(spec.Name, count); err != nil {
		return nil, err
	}
	partitions, err := d.place(0, count, factor, spec.Assignments)
	if err != nil {
		return nil, err
	}
	return d.putTopic(Topic{Name: spec.Name, ID: NewID(), Partitions: partitions, Configs: maps.Clone(spec.Configs)}), nil
}

// checkPartitionCap leaves a count that no topic may have to place, which has the error for it.
func (d *Draft) checkPartitionCap(topic string, added int) error {
	have := d.image.PartitionCount()
	if d.MaxPartitions == 0 || IsInternal(topic) || added <= 0 || added > maxTopicPartitions || have+added <= d.MaxPartitions {
		return nil
	}
	return protocol.Errorf(kerr.PolicyViolation, "the cluster has %d partitions, and %d more would pass max.partitions, which is %d", have, added, d.MaxPartitions)
}

func (d *Draft) checkNewName(name string) error {
	if err := ValidateTopicName(name); err != nil {
		return err
	}
	if name == QuorumTopic {
		return protocol.Errorf(kerr.InvalidRequest, "the name %s is reserved", name)
	}
	if d.image.Topic(name) != nil {
		return protocol.Errorf(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	if other := d.image.lookalike("", name); other != nil {
		return protocol.Errorf(kerr.InvalidTopicException, "topic %q collides with topic %q: '.' and '_' count as the same character", name, other.Name)
	}
	return nil
}

// lookalike returns a topic whose name is prefix and then rest, with '.' and '_' swapped anywhere in rest.
// It follows only the spellings that some name begins with.
func (im *Image) lookalike(prefix, rest string) *Topic {
	at := strings.IndexAny(rest, "._")
	if at < 0 {
		return im.Topic(prefix + rest)
	}
	for _, separator := range []string{".", "_"} {
		longer := prefix + rest[:at] + separator
		begun := false
		im.topics.Root().WalkPrefix([]byte(longer), func([]byte, *Topic) bool { begun = true; return true })
		if !begun {
			continue
		}
		if found := im.lookalike(longer, rest[at+1:]); found != nil {
			return found
		}
	}
	return nil
}

// GrowTopic adds partitions until the topic has total. Assignments, unless nil, lists the brokers of each new one.
func (d *Draft) GrowTopic(name string, total int32, assignments [][]int32) error {
	topic, err := d.copyOfTopic(name)
	if err != nil {
		return err
	}
	added := int(total) - len(topic.Partitions)
	if added <= 0 {
		return protocol.Errorf(kerr.InvalidPartitions, "topic %q has %d partitions, and can only get more", name, len(topic.Partitions))
	}
	if assignments != nil && len(assignments) != added {
		return protocol.Errorf(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d are assigned", added, len(assignments))
	}
	if err := d.checkPartitionCap(name, added); err != nil {
		return err
	}
	partitions, err := d.place(len(topic.Partitions), added, len(d.image.Shard(topic.Partitions[0].Destination()).Founders), assignments)
	if err != nil {
		return err
	}
	topic.Partitions = slices.Concat(topic.Partitions, partitions)
	d.putTopic(topic)
	return nil
}

// SetTopicConfigs replaces a topic's configs with valid ones.
func (d *Draft) SetTopicConfigs(name string, configs settings.Values) error {
	topic, err := d.copyOfTopic(name)
	if err == nil {
		topic.Configs = maps.Clone(configs)
		d.putTopic(topic)
	}
	return err
}

// DeleteTopic removes a topic and its records.
func (d *Draft) DeleteTopic(name string) error {
	_, err := d.copyOfTopic(name)
	if err == nil {
		d.set(change{Topics: map[string]*Topic{name: nil}})
	}
	return err
}

func (d *Draft) copyOfTopic(name string) (Topic, error) {
	topic := d.image.Topic(name)
	if topic == nil {
		return Topic{}, protocol.Errorf(kerr.UnknownTopicOrPartition, "topic %.249q does not exist", name)
	}
	return *topic, nil
}

func (d *Draft) putTopic(topic Topic) *Topic {
	d.set(change{Topics: map[string]*Topic{topic.Name: &topic}})
	return &topic
}
