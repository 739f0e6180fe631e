package settings

import (
	"strconv"
	"time"
)

// Broker holds the settings in force on one broker. It never changes; an
// altered setting resolves to a new one.
type Broker struct {
	NumPartitions            int32
	DefaultReplicationFactor int16 // 0 when not set: the cluster picks
	AutoCreateTopics         bool
	DeleteTopics             bool
	MaxPartitionsPerPage     int32

	CheckACLs                 bool
	AllowEveryoneIfNoACLFound bool
	SuperUsers                []string

	ConsoleEnabled   bool
	HTTPAllowedHosts []string

	MaxRequestBytes   int32
	ConnectionMaxIdle time.Duration // not positive: no limit
	FetchMaxBytes     int32
	FetchSessionSlots int

	AutoLeaderRebalance    bool
	AutoPartitionRebalance bool
	MoveBytesPerSecond     int64
	JournalCheckpointBytes int64
	LogPageCacheBytes      int64
	JournalRetentionBytes  int64

	CleanerEnabled        bool
	CleanerBackoff        time.Duration
	CleanerDedupeBytes    int64
	CleanerBytesPerSecond float64

	CheckEveryFetch     bool
	ScrubInterval       time.Duration // 0: never
	ScrubBytesPerSecond int64

	RetentionCheckInterval            time.Duration
	ProducerIDExpiration              time.Duration
	ProducerIDExpirationCheckInterval time.Duration

	GroupProtocols
	Limits

	GroupInitialRebalanceDelay    time.Duration
	GroupMinSessionTimeout        time.Duration
	GroupMaxSessionTimeout        time.Duration
	GroupMaxSize                  int
	OffsetMetadataMaxBytes        int
	OffsetsCommitTimeout          time.Duration
	OffsetsRetention              time.Duration
	OffsetsRetentionCheckInterval time.Duration
	OffsetsTopicPartitions        int32
	OffsetsTopicSegmentBytes      int32
	OffsetsTopicReplicationFactor int16 // 0 when not set: the cluster picks

	Transactions

	static, clusterDefault, perBroker Values
	topicDefaults                     Topic
	groupDefaults                     Group
}

// typedSetting is a broker setting with a field in Broker.
type typedSetting struct {
	definition
	dynamic bool
	apply   func(*Broker, value)
}

// When a setting can be changed.
const (
	atStart = false
	anyTime = true
)

var typedSettings = []typedSetting{
	{definition{"allow.everyone.if.no.acl.found", typeBoolean, "false", nil, "Whether a resource that no ACL matches is open to everyone."},
		atStart, func(b *Broker, v value) { b.AllowEveryoneIfNoACLFound = v.bool() }},
	{definition{"authorizer.class.name", typeString, "", standardAuthorizer, "Turns ACLs on when it is " + StandardAuthorizer + "."},
		atStart, func(b *Broker, v value) { b.CheckACLs = v != "" }},
	{definition{"auto.create.topics.enable", typeBoolean, "true", nil, "Whether asking for a missing topic creates it."},
		atStart, func(b *Broker, v value) { b.AutoCreateTopics = v.bool() }},
	{definition{"auto.leader.rebalance.enable", typeBoolean, "true", nil, "Whether partitions return to their preferred leader by themselves."},
		atStart, func(b *Broker, v value) { b.AutoLeaderRebalance = v.bool() }},
	{definition{"auto.partition.rebalance.enable", typeBoolean, "false", nil, "Whether partitions are spread anew when a broker joins."},
		anyTime, func(b *Broker, v value) { b.AutoPartitionRebalance = v.bool() }},
	{definition{"connections.max.idle.ms", typeLong, "600000", nil, "How long a silent connection stays open; -1 for ever."},
		atStart, func(b *Broker, v value) { b.ConnectionMaxIdle = v.millis() }},
	{definition{"console.enable", typeBoolean, "true", nil, "Whether the HTTP port serves the web console."},
		anyTime, func(b *Broker, v value) { b.ConsoleEnabled = v.bool() }},
	{definition{"default.replication.factor", typeInt, "1", between(1, 32767), "The replicas of a topic that does not say."},
		atStart, func(b *Broker, v value) { b.DefaultReplicationFactor = int16(v.int64()) }},
	{definition{"delete.topic.enable", typeBoolean, "true", nil, "Whether topics can be deleted."},
		atStart, func(b *Broker, v value) { b.DeleteTopics = v.bool() }},
	{definition{"fetch.max.bytes", typeInt, "57671680", atLeast(1024), "The most that one fetch returns, unless its first batch is larger."},
		atStart, func(b *Broker, v value) { b.FetchMaxBytes = v.int32() }},
	{definition{"follower.replication.throttled.rate", typeLong, "104857600", atLeast(1), "The bytes a second that a broker copies for the partitions that move to it."},
		anyTime, func(b *Broker, v value) { b.MoveBytesPerSecond = v.int64() }},
	{definition{"group.initial.rebalance.delay.ms", typeInt, "3000", atLeast(0), "How long an empty group waits for more members."},
		atStart, func(b *Broker, v value) { b.GroupInitialRebalanceDelay = v.millis() }},
	{definition{"group.max.session.timeout.ms", typeInt, "1800000", nil, "The longest session timeout that a member may ask for."},
		atStart, func(b *Broker, v value) { b.GroupMaxSessionTimeout = v.millis() }},
	{definition{"group.max.size", typeInt, maxInt, atLeast(1), "The most members in a group."},
		atStart, func(b *Broker, v value) { b.GroupMaxSize = int(v.int64()) }},
	{definition{"group.min.session.timeout.ms", typeInt, "6000", nil, "The shortest session timeout that a member may ask for."},
		atStart, func(b *Broker, v value) { b.GroupMinSessionTimeout = v.millis() }},
	{definition{"http.allowed.hosts", typeList, "", nil, "More names by which a browser with no login may call the HTTP port, or * for any."},
		anyTime, func(b *Broker, v value) { b.HTTPAllowedHosts = SplitList(string(v)) }},
	{definition{"journal.checkpoint.bytes", typeLong, "268435456", atLeast(1 << 18), "How much journal a broker gathers before it syncs the segment files. More makes checkpoints rarer; less shortens a start after a crash."},
		atStart, func(b *Broker, v value) { b.JournalCheckpointBytes = v.int64() }},
	{definition{"log.page.cache.bytes", typeLong, "268435456", atLeast(-1), "How much of the newest data stays in the page cache. A partition whose consumers lag further is left to the kernel, as all are with -1."},
		atStart, func(b *Broker, v value) { b.LogPageCacheBytes = v.int64() }},
	{definition{"journal.retention.bytes", typeLong, "536870912", atLeast(1 << 20), "How much of a shard's journal is kept for a replica that is behind. One that is further behind copies partition files."},
		atStart, func(b *Broker, v value) { b.JournalRetentionBytes = v.int64() }},
	{definition{"log.cleaner.backoff.ms", typeLong, "15000", atLeast(0), "How often partitions that are due for compaction are looked for."},
		anyTime, func(b *Broker, v value) { b.CleanerBackoff = v.millis() }},
	{definition{"log.cleaner.dedupe.buffer.size", typeLong, "134217728", atLeast(1), "The most memory that compaction takes for keys. A partition with more new keys than fit takes several passes."},
		anyTime, func(b *Broker, v value) { b.CleanerDedupeBytes = v.int64() }},
	{definition{"log.cleaner.enable", typeBoolean, "true", nil, "Whether this broker compacts. If not, its internal topics only grow."},
		atStart, func(b *Broker, v value) { b.CleanerEnabled = v.bool() }},
	{definition{"log.cleaner.io.max.bytes.per.second", typeDouble, maxDouble, atLeastOne, "The bytes a second that compaction reads and writes, together."},
		anyTime, func(b *Broker, v value) { b.CleanerBytesPerSecond = v.float64() }},
	{definition{"log.retention.check.interval.ms", typeLong, "300000", atLeast(1), "How often retention runs."},
		atStart, func(b *Broker, v value) { b.RetentionCheckInterval = v.millis() }},
	{definition{"log.scrub.bytes.per.second", typeLong, "8388608", atLeast(1), "How fast a broker reads its stored data in search of damage."},
		anyTime, func(b *Broker, v value) { b.ScrubBytesPerSecond = v.int64() }},
	{definition{"log.scrub.every.fetch", typeBoolean, "false", nil, "Whether all batches are checked for damage before they are sent, for clients that skip checksums."},
		anyTime, func(b *Broker, v value) { b.CheckEveryFetch = v.bool() }},
	{definition{"log.scrub.interval.ms", typeLong, "86400000", atLeast(0), "How long after one search for damage began the next begins. 0 turns the scrub off."},
		anyTime, func(b *Broker, v value) { b.ScrubInterval = v.millis() }},
	{definition{"max.incremental.fetch.session.cache.slots", typeInt, "1000", atLeast(0), "The most fetch sessions kept."},
		atStart, func(b *Broker, v value) { b.FetchSessionSlots = int(v.int64()) }},
	{definition{"max.request.partition.size.limit", typeInt, "2000", atLeast(1), "The most partitions in one page of DescribeTopicPartitions."},
		atStart, func(b *Broker, v value) { b.MaxPartitionsPerPage = v.int32() }},
	{definition{"num.partitions", typeInt, "1", atLeast(1), "The partitions of a topic that does not say."},
		atStart, func(b *Broker, v value) { b.NumPartitions = v.int32() }},
	{definition{"offset.metadata.max.bytes", typeInt, "4096", nil, "The longest metadata on a committed offset."},
		atStart, func(b *Broker, v value) { b.OffsetMetadataMaxBytes = int(v.int64()) }},
	{definition{"offsets.commit.timeout.ms", typeInt, "5000", atLeast(1), "How long a group's write may take."},
		atStart, func(b *Broker, v value) { b.OffsetsCommitTimeout = v.millis() }},
	{definition{"offsets.retention.check.interval.ms", typeLong, "600000", atLeast(1), "How often old committed offsets are looked for."},
		atStart, func(b *Broker, v value) { b.OffsetsRetentionCheckInterval = v.millis() }},
	{definition{"offsets.retention.minutes", typeInt, "10080", atLeast(1), "How long committed offsets outlive their last consumer."},
		atStart, func(b *Broker, v value) { b.OffsetsRetention = v.duration(time.Minute) }},
	{definition{"offsets.topic.num.partitions", typeInt, "50", atLeast(1), "The partitions that __consumer_offsets is created with."},
		atStart, func(b *Broker, v value) { b.OffsetsTopicPartitions = v.int32() }},
	{definition{"offsets.topic.replication.factor", typeShort, "3", atLeast(1), "The most replicas that __consumer_offsets gets."},
		atStart, func(b *Broker, v value) { b.OffsetsTopicReplicationFactor = int16(v.int64()) }},
	{definition{"offsets.topic.segment.bytes", typeInt, "104857600", atLeast(1), "The segment size that __consumer_offsets is created with."},
		atStart, func(b *Broker, v value) { b.OffsetsTopicSegmentBytes = v.int32() }},
	{definition{"producer.id.expiration.check.interval.ms", typeInt, "600000", atLeast(1), "How often silent producers are looked for."},
		atStart, func(b *Broker, v value) { b.ProducerIDExpirationCheckInterval = v.millis() }},
	{definition{"producer.id.expiration.ms", typeInt, "86400000", atLeast(1), "How long a partition remembers a silent idempotent producer."},
		anyTime, func(b *Broker, v value) { b.ProducerIDExpiration = v.millis() }},
	{definition{"socket.request.max.bytes", typeInt, "104857600", atLeast(1), "The largest request accepted."},
		atStart, func(b *Broker, v value) { b.MaxRequestBytes = v.int32() }},
	{definition{"super.users", typeString, "", principalList, "The principals that no ACL limits, with semicolons between them."},
		atStart, func(b *Broker, v value) { b.SuperUsers = v.principals() }},
}

// nodeSettings say who a broker is and where it listens. Package node reads them.
var nodeSettings = []definition{
	{"advertised.listeners", typeList, noDefault, nil, "The address that clients of each listener are told to use."},
	{"broker.id", typeInt, "1", atLeast(-1), "An older name for node.id."},
	{"broker.rack", typeString, noDefault, nil, "The rack that this broker reports to clients."},
	{"controller.listener.names", typeList, noDefault, nil, "The listeners that are never served to clients. The first is the peer port."},
	{"controller.quorum.bootstrap.servers", typeList, "", nil, "The peer ports of brokers whose cluster this one joins."},
	{"controller.quorum.voters", typeList, "", nil, "The brokers that found the cluster, as ID@HOST:PORT of their peer ports."},
	{"inter.broker.listener.name", typeString, noDefault, nil, "If this listener has TLS, so has the peer port."},
	{"listener.security.protocol.map", typeString, "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT", nil, "The protocol of each named listener."},
	{"listeners", typeList, "PLAINTEXT://127.0.0.1:9092", nil, "The addresses to listen on, as NAME://HOST:PORT."},
	{"log.dir", typeList, "./data", nil, "The data folder, unless log.dirs is set."},
	{"log.dirs", typeList, noDefault, nil, "The data folder."},
	{"node.id", typeInt, "1", atLeast(0), "This broker's id."},
	{"process.roles", typeList, "broker,controller", each(oneOf("broker", "controller")), "Must include broker."},
	{"security.inter.broker.protocol", typeString, "PLAINTEXT", oneOfFold("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"), "Stands for inter.broker.listener.name where that is not set."},
}

// Resolve layers validated settings over the defaults. Later layers win.
func Resolve(static, clusterDefault, perBroker Values) *Broker {
	b := &Broker{static: static, clusterDefault: clusterDefault, perBroker: perBroker}
	for i := range typedSettings {
		typedSettings[i].apply(b, b.inForce(&typedSettings[i].definition))
	}
	if _, set := b.lookup(&brokerSettings["default.replication.factor"].definition); !set {
		b.DefaultReplicationFactor = 0
	}
	if _, set := b.lookup(&brokerSettings["offsets.topic.replication.factor"].definition); !set {
		b.OffsetsTopicReplicationFactor = 0
	}
	for i := range transactionSettings {
		transactionSettings[i].apply(b, b.inForce(&transactionSettings[i].definition))
	}
	b.resolveGroups()
	for i := range limitSettings {
		limitSettings[i].apply(b, b.inForce(&limitSettings[i].definition))
	}
	for i := range topicConfigs {
		config := &topicConfigs[i]
		if v := b.topicDefault(config); config.apply != nil && v != noDefault {
			config.apply(&b.topicDefaults, v)
		}
	}
	return b
}

func (b *Broker) inForce(setting *definition) value {
	if v, set := b.lookup(setting); set {
		return v
	}
	return value(setting.fallback)
}

// lookup finds a setting in the highest layer that has it.
func (b *Broker) lookup(setting *definition) (value, bool) {
	for _, layer := range []Values{b.perBroker, b.clusterDefault, b.static} {
		if text, set := layer[setting.name]; set {
			if v, err := setting.parse(text); err == nil {
				return v, true
			}
		}
	}
	return "", false
}

// topicDefault is a config's value in a topic that does not set it. As in
// Kafka, a finer unit beats a coarser one, whichever layers they are in.
func (b *Broker) topicDefault(config *topicConfig) value {
	for _, synonym := range config.synonyms() {
		v, set := b.lookup(&brokerSettings[synonym.name].definition)
		switch {
		case !set:
			continue
		case config.name == "retention.ms" && v.int64() < 0:
			return "-1"
		case synonym.millis > 1:
			return value(strconv.FormatInt(v.int64()*synonym.millis, 10))
		}
		return v
	}
	return value(config.fallback)
}
