package wire

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type spec = kmsg.CreateTopicsRequestTopic

func wantAbsent(t *testing.T, names ...string) {
	t.Helper()
	settle(t)
	all := topicNames(metadata(t, metadataRequest(0)))
	for _, name := range names {
		if slices.Contains(all, name) {
			t.Errorf("topic %q exists", name)
		}
	}
}

func TestCreateTopicsReportsWhatItMade(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, func(t *testing.T, version int16) {
		asked := topicSpec(t, 3, "retention.ms=1000000")
		result := only(t, createTopics(t, createRequest(version, asked)))
		mustSucceed(t, "create", result.ErrorCode)
		p := awaitTopic(t, asked.Topic, 3)[2]
		equal(t, "name", result.Topic, asked.Topic)
		equal(t, "id", result.TopicID, since(version, 7, p.topicID, [16]byte{}))
		equal(t, "error message", result.ErrorMessage, nil)
		equal(t, "partitions", result.NumPartitions, since[int32](version, 5, 3, -1))
		equal(t, "replication factor", result.ReplicationFactor, since(version, 5, asked.ReplicationFactor, -1))
		equal(t, "the config", topicResource(p.topic).value(t, "retention.ms"), "1000000")

		again := only(t, createTopics(t, createRequest(version, asked)))
		wantCode(t, "the same again", again.ErrorCode, kerr.TopicAlreadyExists)
		wantMessage(t, again.ErrorMessage)
	})
}

func TestCreateTopicsFillsInDefaults(t *testing.T) {
	eachVersion(t, kmsg.CreateTopics, func(t *testing.T, version int16) {
		asked := topicSpec(t, -1, "retention.ms=1000000")
		asked.ReplicationFactor = -1
		result := only(t, createTopics(t, createRequest(version, asked)))
		mustSucceed(t, "create", result.ErrorCode)
		awaitTopic(t, asked.Topic, 1)
		if version < 5 {
			return
		}
		equal(t, "partitions", result.NumPartitions, 1)
		equal(t, "replication factor", int(result.ReplicationFactor), len(describeTopic(t, asked.Topic).Partitions[0].Replicas))
		described := topicResource(asked.Topic).configs(t)
		equal(t, "configs", len(result.Configs), len(described))
		for _, config := range result.Configs {
			want := described[config.Name]
			equal(t, config.Name, config.Value, want.Value)
			equal(t, config.Name+": source", kmsg.ConfigSource(config.Source), want.Source)
		}
	})
}

func TestCreateTopicsOnlyValidates(t *testing.T) {
	t.Parallel()
	fresh, taken, invalid := topicSpec(t, 4), topicSpec(t, 1), topicSpec(t, 1, "retention.ms=soon")
	newTopicFrom(t, taken)
	request := createRequest(7, fresh, taken, invalid)
	request.ValidateOnly = true
	results := byTopic(createTopics(t, request))
	wantCode(t, "a new topic", results[fresh.Topic].ErrorCode, nil)
	equal(t, "partitions", results[fresh.Topic].NumPartitions, 4)
	equal(t, "configs", len(results[fresh.Topic].Configs), len(topicDefaults))
	wantCode(t, "an existing topic", results[taken.Topic].ErrorCode, kerr.TopicAlreadyExists)
	wantCode(t, "an invalid config", results[invalid.Topic].ErrorCode, kerr.InvalidConfig)
	wantAbsent(t, fresh.Topic)
}

func byTopic(results []kmsg.CreateTopicsResponseTopic) map[string]kmsg.CreateTopicsResponseTopic {
	named := map[string]kmsg.CreateTopicsResponseTopic{}
	for _, result := range results {
		named[result.Topic] = result
	}
	return named
}

func TestCreateTopicsRefusesEachBadTopicOnItsOwn(t *testing.T) {
	t.Parallel()
	ids := brokerIDs(t)
	here := ids[:1]
	edited := func(s spec, edit func(*spec)) spec { edit(&s); return s }
	assigned := func(replicas ...[]int32) spec { return assignedSpec(uniqueName(t), replicas...) }
	replicated := func(factor int) spec {
		return edited(topicSpec(t, 1), func(s *spec) { s.ReplicationFactor = int16(factor) })
	}
	type badTopic struct {
		spec spec
		want *kerr.Error
	}
	cases := map[string]badTopic{
		"no partitions":              {topicSpec(t, 0), kerr.InvalidPartitions},
		"negative partitions":        {topicSpec(t, -2), kerr.InvalidPartitions},
		"no replicas":                {replicated(0), kerr.InvalidReplicationFactor},
		"negative replicas":          {replicated(-2), kerr.InvalidReplicationFactor},
		"more replicas than brokers": {replicated(len(ids) + 1), kerr.InvalidReplicationFactor},
		"an unknown config":          {topicSpec(t, 1, "retention.mss=1"), kerr.InvalidConfig},
		"a bad config":               {topicSpec(t, 1, "retention.ms=soon"), kerr.InvalidConfig},
		"a null config":              {topicSpec(t, 1, "retention.ms"), kerr.InvalidConfig},
		"an assignment and a count":  {edited(assigned(here), func(s *spec) { s.NumPartitions = 1 }), kerr.InvalidRequest},
		"an assignment and a factor": {edited(assigned(here), func(s *spec) { s.ReplicationFactor = 1 }), kerr.InvalidRequest},
		"an unknown broker":          {assigned([]int32{999}), kerr.InvalidReplicaAssignment},
		"a broker twice":             {assigned(slices.Repeat(here, 2)), kerr.InvalidReplicaAssignment},
		"no broker":                  {assigned(nil), kerr.InvalidReplicaAssignment},
		"a partition skipped":        {edited(assigned(here, here), func(s *spec) { s.ReplicaAssignment[1].Partition = 2 }), kerr.InvalidReplicaAssignment},
		"a partition twice":          {edited(assigned(here, here), func(s *spec) { s.ReplicaAssignment[1].Partition = 0 }), kerr.InvalidReplicaAssignment},
		"the metadata log's name":    {assignedSpec("__cluster_metadata", here), kerr.InvalidRequest},
	}
	for _, name := range invalidTopicNames {
		cases["the name "+show(name)] = badTopic{assignedSpec(name, here), kerr.InvalidTopicException}
	}
	good, twice := topicSpec(t, 1), topicSpec(t, 1)
	cases["named twice"] = badTopic{twice, kerr.InvalidRequest}
	request := createRequest(7, good, twice)
	for _, c := range cases {
		request.Topics = append(request.Topics, c.spec)
	}

	results := byTopic(createTopics(t, request))
	equal(t, "topics answered", len(results), len(cases)+1)
	wantCode(t, "the good topic", results[good.Topic].ErrorCode, nil)
	delete(results, good.Topic)
	for name, c := range cases {
		wantCode(t, name, results[c.spec.Topic].ErrorCode, c.want)
		wantMessage(t, results[c.spec.Topic].ErrorMessage)
	}
	wantAbsent(t, slices.Collect(maps.Keys(results))...)
}

func TestCreateTopicsAcceptsEveryLegalName(t *testing.T) {
	t.Parallel()
	base := uniqueName(t)
	names := []string{base + strings.Repeat("x", 249-len(base)), "..." + base, "__" + base, strings.ToLower(base), strings.ToUpper(base)}
	for _, name := range names {
		p := newTopicFrom(t, assignedSpec(name, brokerIDs(t)[:1]))[0]
		p.append(t, values(name))
		p.wantValues(t, name)
		equal(t, "internal", describeTopic(t, name).IsInternal, false)
	}
}

func TestCreateTopicsRefusesNamesThatCollideInMetrics(t *testing.T) {
	t.Parallel()
	dotted, underscored := topicSpec(t, 1), topicSpec(t, 1)
	dotted.Topic, underscored.Topic = dotted.Topic+".x", dotted.Topic+"_x"
	newTopicFrom(t, dotted)
	wantCode(t, "create", only(t, createTopics(t, createRequest(7, underscored))).ErrorCode, kerr.InvalidTopicException)
}

func TestCreateTopicsFollowsAnAssignment(t *testing.T) {
	t.Parallel()
	ids := brokerIDs(t)
	reversed := slices.Clone(ids)
	slices.Reverse(reversed)
	name := newTopicFrom(t, assignedSpec(uniqueName(t), ids, reversed))[0].topic
	equal(t, "replicas", replicasOf(t, name), map[int32][]int32{0: ids, 1: reversed})
}

func replicasOf(t *testing.T, topic string) map[int32][]int32 {
	t.Helper()
	replicas := map[int32][]int32{}
	for _, p := range describeTopic(t, topic).Partitions {
		replicas[p.Partition] = p.Replicas
	}
	return replicas
}

func TestCreateTopicsHasOneWinner(t *testing.T) {
	t.Parallel()
	asked := topicSpec(t, 1)
	deleteAfterTest(t, asked.Topic)
	var racers []pending[*kmsg.CreateTopicsResponse]
	for range 8 {
		racers = append(racers, send[*kmsg.CreateTopicsResponse](t, dial(t, seed(t)), createRequest(7, asked)))
	}
	outcomes := map[string]int{}
	for _, racer := range racers {
		outcomes[codeName(only(t, racer.await(t).Topics).ErrorCode)]++
	}
	equal(t, "outcomes", outcomes, map[string]int{"no error": 1, "TOPIC_ALREADY_EXISTS": 7})
}

func growth(topic string, count int32, replicas ...[]int32) kmsg.CreatePartitionsRequestTopic {
	asked := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, ids := range replicas {
		asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: ids})
	}
	return asked
}

func grow(t *testing.T, version int16, validateOnly bool, topics ...kmsg.CreatePartitionsRequestTopic) kmsg.CreatePartitionsResponseTopic {
	t.Helper()
	request := &kmsg.CreatePartitionsRequest{Version: version, Topics: topics, TimeoutMillis: foreverMs, ValidateOnly: validateOnly}
	return only(t, call[*kmsg.CreatePartitionsResponse](t, seed(t), request).Topics)
}

func TestCreatePartitionsGrowsATopic(t *testing.T) {
	eachVersion(t, kmsg.CreatePartitions, func(t *testing.T, version int16) {
		old := newPartition(t)
		old.append(t, values("old"))
		wantCode(t, "only validating", grow(t, version, true, growth(old.topic, 9)).ErrorCode, nil)
		equal(t, "the answer", grow(t, version, false, growth(old.topic, 3)), kmsg.CreatePartitionsResponseTopic{Topic: old.topic})
		ids := brokerIDs(t)[:replicationFactor(t)]
		wantCode(t, "with an assignment", grow(t, version, false, growth(old.topic, 4, ids)).ErrorCode, nil)

		ps := awaitTopic(t, old.topic, 4)
		equal(t, "the old partition", ps[0], old)
		equal(t, "the assigned replicas", replicasOf(t, old.topic)[3], ids)
		old.wantValues(t, "old")
		for _, p := range ps[1:] {
			p.wantOffset(t, "a new partition", values("new"), 0)
		}
	})
}

func TestCreatePartitionsErrors(t *testing.T) {
	t.Parallel()
	here := brokerIDs(t)[:1]
	name := newTopicFrom(t, assignedSpec(uniqueName(t), here, here))[0].topic
	for what, c := range map[string]struct {
		asked kmsg.CreatePartitionsRequestTopic
		want  *kerr.Error
	}{
		"as many":             {growth(name, 2), kerr.InvalidPartitions},
		"fewer":               {growth(name, 1), kerr.InvalidPartitions},
		"a negative count":    {growth(name, -1), kerr.InvalidPartitions},
		"an unknown topic":    {growth(name+"-unknown", 3), kerr.UnknownTopicOrPartition},
		"too few assignments": {growth(name, 4, here), kerr.InvalidReplicaAssignment},
		"an unknown broker":   {growth(name, 3, []int32{999}), kerr.InvalidReplicaAssignment},
		"a broker twice":      {growth(name, 3, slices.Repeat(here, 2)), kerr.InvalidReplicaAssignment},
		"no broker":           {growth(name, 3, nil), kerr.InvalidReplicaAssignment},
	} {
		for _, validateOnly := range []bool{true, false} {
			wantCode(t, what, grow(t, 3, validateOnly, c.asked).ErrorCode, c.want)
		}
	}
	wantCode(t, "named twice", grow(t, 3, false, growth(name, 3), growth(name, 4)).ErrorCode, kerr.InvalidRequest)
	settle(t)
	equal(t, "partitions afterwards", len(replicasOf(t, name)), 2)
}

func TestDeleteTopicsByName(t *testing.T) {
	eachVersion(t, kmsg.DeleteTopics, func(t *testing.T, version int16) {
		p, twice := newPartition(t), newPartition(t).topic
		p.append(t, values("doomed"))
		unknown := p.inUnknownTopic().topic
		got := map[string]string{}
		for _, result := range deleteTopics(t, version, p.topic, unknown, twice, twice) {
			got[*result.Topic] = codeName(result.ErrorCode)
			if result.ErrorCode == 0 {
				equal(t, "id", result.TopicID, since(version, 6, p.topicID, [16]byte{}))
			}
		}
		equal(t, "answers", got, map[string]string{p.topic: "no error", unknown: "UNKNOWN_TOPIC_OR_PARTITION", twice: "INVALID_REQUEST"})
		wantAbsent(t, p.topic)
		wantCode(t, "the topic named twice", describeTopic(t, twice).ErrorCode, nil)
		wantRefused(t, p.produceWith(t, p.produceRequest(9, values("x").bytes())), kerr.UnknownTopicOrPartition)
		wantFailed(t, "fetch", p.fetch(t, 0), kerr.UnknownTopicID)
	})
}

func TestDeleteTopicsByID(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	remove := func(name *string, id [16]byte) kmsg.DeleteTopicsResponseTopic {
		request := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: foreverMs, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: name, TopicID: id}}}
		return only(t, call[*kmsg.DeleteTopicsResponse](t, seed(t), request).Topics)
	}
	wantCode(t, "a name and an id", remove(&p.topic, p.topicID).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "neither", remove(nil, [16]byte{}).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "an unknown id", remove(nil, randomID()).ErrorCode, kerr.UnknownTopicID)
	equal(t, "the answer", remove(nil, p.topicID), kmsg.DeleteTopicsResponseTopic{Topic: &p.topic, TopicID: p.topicID})
	wantAbsent(t, p.topic)
}

func TestARecreatedTopicInheritsNothing(t *testing.T) {
	t.Parallel()
	old, producer := newPartition(t, "retention.ms=1000000"), newProducerID(t)
	old.append(t, values("old", "older").from(producer, 5, 0))
	old.trim(t, 1)
	p := recreate(t, old)
	equal(t, "the same id", p.topicID == old.topicID, false)
	equal(t, "overrides", topicResource(p.topic).overrides(t), map[string]string{})
	wantRefused(t, old.produce(t, values("by the old id")), kerr.UnknownTopicID)
	p.wantOffset(t, "an epoch that the old topic would fence", values("new").from(producer, 0, 0), 0)
	p.wantValues(t, "new")
}

// logSizes returns the size of each replica of a topic that a broker reports.
func logSizes(t *testing.T, p partition, request *kmsg.DescribeLogDirsRequest) map[int32]int64 {
	t.Helper()
	response := call[*kmsg.DescribeLogDirsResponse](t, p.leader, request)
	mustSucceed(t, "describe log dirs", response.ErrorCode)
	dir := only(t, response.Dirs)
	mustSucceed(t, "the dir", dir.ErrorCode)
	equal(t, "the path is absolute", filepath.IsAbs(dir.Dir), true)
	equal(t, "cordoned", dir.IsCordoned, false)
	if request.Version >= 4 && (dir.UsableBytes <= 0 || dir.TotalBytes < dir.UsableBytes) {
		t.Errorf("%d of %d bytes are usable", dir.UsableBytes, dir.TotalBytes)
	}
	sizes := map[int32]int64{}
	for _, topic := range dir.Topics {
		if topic.Topic != p.topic {
			equal(t, "other topics were asked for", request.Topics == nil, true)
			continue
		}
		for _, replica := range topic.Partitions {
			sizes[replica.Partition] = replica.Size
			equal(t, "lag", replica.OffsetLag, 0)
			equal(t, "future", replica.IsFuture, false)
		}
	}
	return sizes
}

func TestDescribeLogDirs(t *testing.T) {
	eachVersion(t, kmsg.DescribeLogDirs, func(t *testing.T, version int16) {
		here := brokerIDs(t)[:1]
		p, b := newTopicFrom(t, assignedSpec(uniqueName(t), here, here))[0], values("a", "b")
		p.append(t, b, b)
		size := int64(2 * len(b.bytes()))
		request := &kmsg.DescribeLogDirsRequest{Version: version}
		equal(t, "all topics", logSizes(t, p, request), map[int32]int64{0: size, 1: 0})
		request.Topics = []kmsg.DescribeLogDirsRequestTopic{}
		equal(t, "no topics", logSizes(t, p, request), map[int32]int64{})
		request.Topics = []kmsg.DescribeLogDirsRequestTopic{{Topic: p.topic, Partitions: []int32{0, 7}}, {Topic: "unknown", Partitions: []int32{0}}}
		equal(t, "named partitions", logSizes(t, p, request), map[int32]int64{0: size})
	})
}
