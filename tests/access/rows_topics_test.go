package access

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

// replicaStateVersion is where Fetch moved the replica's id.
const replicaStateVersion = 15

// fetchAsReplica names a leader epoch that is yet to come, since Kafka serves only its real replicas.
func (s *scene) fetchAsReplica(olderID, id int32) kmsg.Request {
	request := s.fetch()
	request.ReplicaID, request.ReplicaState.ID, request.Topics[0].Partitions[0].CurrentLeaderEpoch = olderID, id, 1<<30
	return request
}

func recordRows() []row {
	return []row{{
		api: kmsg.Produce, needs: []need{{acl.Write, topic}},
		request: func(s *scene) kmsg.Request { return s.produce() },
		done:    func(s *scene) bool { return s.offsetAt(latest) > 1 },
	}, {
		api: kmsg.InitProducerID, variant: "idempotent", needs: []need{{acl.IdempotentWrite, cluster}},
		or:      [][]need{{{acl.Write, topic}}, {{acl.Write, newTopic}}},
		request: func(*scene) kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() },
	}, {
		api: kmsg.Fetch, needs: []need{{acl.Read, topic}},
		request: func(s *scene) kmsg.Request { return s.fetch() },
	}, {
		api: kmsg.Fetch, variant: "as a replica", since: replicaStateVersion, needs: []need{{acl.ClusterAction, cluster}},
		refusal: kerr.TopicAuthorizationFailed, ends: kerr.UnknownLeaderEpoch,
		request: func(s *scene) kmsg.Request { return s.fetchAsReplica(-1, 7) },
	}, {
		api: kmsg.Fetch, variant: "as an older replica", before: replicaStateVersion, needs: []need{{acl.ClusterAction, cluster}},
		refusal: kerr.TopicAuthorizationFailed, ends: kerr.UnknownLeaderEpoch,
		request: func(s *scene) kmsg.Request { return s.fetchAsReplica(7, -1) },
	}, {
		api: kmsg.ListOffsets, needs: []need{{acl.Describe, topic}},
		request: func(s *scene) kmsg.Request { return s.listOffsets(latest) },
	}, {
		api: kmsg.OffsetForLeaderEpoch, needs: []need{{acl.Describe, topic}}, or: [][]need{{{acl.ClusterAction, cluster}}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
				Topic: s.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
			}}}
		},
	}, {
		api: kmsg.DeleteRecords, needs: []need{{acl.Delete, topic}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
				Topic: s.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}},
			}}}
		},
		done: func(s *scene) bool { return s.offsetAt(earliest) == 1 },
	}}
}

func (s *scene) describePartitions() kmsg.Request {
	return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 10, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.topic}}}
}

func topicRows() []row {
	created := func(s *scene) bool { return s.partitionsOf(s.newTopic) > 0 }
	deleted := func(s *scene) bool { return s.partitionsOf(s.topic) == 0 }
	return []row{{
		api: kmsg.Metadata, variant: "by name", needs: []need{{acl.Describe, topic}},
		request: func(s *scene) kmsg.Request { return metadata(s.topic) },
	}, {
		api: kmsg.Metadata, variant: "by id", since: 12, needs: []need{{acl.Describe, topic}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID}}}
		},
	}, {
		api: kmsg.Metadata, variant: "of all", needs: []need{{acl.Describe, topic}}, lists: topic,
		request: func(*scene) kmsg.Request { return metadata() },
	}, {
		api: kmsg.Metadata, variant: "creating", needs: []need{{acl.Describe, newTopic}, {acl.Create, newTopic}},
		or: [][]need{{{acl.Describe, newTopic}, {acl.Create, cluster}}}, done: created,
		request: func(s *scene) kmsg.Request {
			request := metadata(s.newTopic)
			request.AllowAutoTopicCreation = true
			return request
		},
	}, {
		api: kmsg.DescribeTopicPartitions, needs: []need{{acl.Describe, topic}},
		request: (*scene).describePartitions,
	}, {
		api: kmsg.DescribeTopicPartitions, variant: "of all", needs: []need{{acl.Describe, topic}}, lists: topic,
		request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeTopicPartitionsRequest() },
	}, {
		api: kmsg.CreateTopics, needs: []need{{acl.Create, newTopic}}, or: [][]need{{{acl.Create, cluster}}}, done: created,
		request: func(s *scene) kmsg.Request { return createTopics(s.newTopic) },
	}, {
		api: kmsg.CreateTopics, variant: "that exist", needs: []need{{acl.Create, topic}}, or: [][]need{{{acl.Create, cluster}}},
		ends:    kerr.TopicAlreadyExists,
		request: func(s *scene) kmsg.Request { return createTopics(s.topic) },
	}, {
		api: kmsg.CreatePartitions, needs: []need{{acl.Alter, topic}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic, Count: 2}}}
		},
		done: func(s *scene) bool { return s.partitionsOf(s.topic) == 2 },
	}, {
		api: kmsg.DeleteTopics, variant: "by name", needs: []need{{acl.Delete, topic}}, or: [][]need{{{acl.Delete, cluster}}}, done: deleted,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, TopicNames: []string{s.topic}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &s.topic}}}
		},
	}, {
		api: kmsg.DeleteTopics, variant: "by id", since: 6, needs: []need{{acl.Delete, topic}}, or: [][]need{{{acl.Delete, cluster}}}, done: deleted,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID}}}
		},
	}}
}

// configRows has the three APIs for each kind of resource that has configs.
func configRows() []row {
	rows := []row{{
		api: kmsg.ListConfigResources, needs: []need{{acl.DescribeConfigs, cluster}},
		request: func(*scene) kmsg.Request { return kmsg.NewPtrListConfigResourcesRequest() },
	}}
	for _, c := range []struct {
		kind       kmsg.ConfigResourceType
		on         func(*scene) acl.Resource
		key, value string
	}{
		{kmsg.ConfigResourceTypeTopic, topic, "retention.ms", "123456789"},
		{kmsg.ConfigResourceTypeGroupConfig, group, "consumer.session.timeout.ms", "54321"},
		{kmsg.ConfigResourceTypeBroker, cluster, "log.retention.ms", "123456789"},
	} {
		isBroker := c.kind == kmsg.ConfigResourceTypeBroker // whose configs all cases share, so changes are only validated
		name := func(s *scene) string {
			if isBroker {
				return "1"
			}
			return c.on(s).Name
		}
		describe := func(s *scene) kmsg.Request {
			return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: c.kind, ResourceName: name(s)}}}
		}
		var done func(*scene) bool
		if !isBroker {
			done = func(s *scene) bool { return mentions(succeed[kmsg.Response](s.admin, describe(s)), c.value) }
		}
		rows = append(rows, row{
			api: kmsg.DescribeConfigs, variant: c.kind.String(), needs: []need{{acl.DescribeConfigs, c.on}}, request: describe,
		}, row{
			api: kmsg.AlterConfigs, variant: c.kind.String(), needs: []need{{acl.AlterConfigs, c.on}}, done: done,
			request: func(s *scene) kmsg.Request {
				return &kmsg.AlterConfigsRequest{ValidateOnly: isBroker, Resources: []kmsg.AlterConfigsRequestResource{{
					ResourceType: c.kind, ResourceName: name(s), Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: c.key, Value: &c.value}},
				}}}
			},
		}, row{
			api: kmsg.IncrementalAlterConfigs, variant: c.kind.String(), needs: []need{{acl.AlterConfigs, c.on}}, done: done,
			request: func(s *scene) kmsg.Request {
				return &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: isBroker, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
					ResourceType: c.kind, ResourceName: name(s), Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: c.key, Value: &c.value}},
				}}}
			},
		})
	}
	return rows
}
