package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

func administer(brokers []string, req request) (_ reply, err error) {
	admin, err := sarama.NewClusterAdmin(brokers, sarama.NewConfig())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, admin.Close()) }()

	switch req.Op {
	case "createTopic":
		detail := sarama.TopicDetail{NumPartitions: req.Partitions, ReplicationFactor: -1, ConfigEntries: req.Configs}
		return nil, admin.CreateTopic(req.Topic, &detail, false)
	case "growTopic":
		return nil, admin.CreatePartitions(req.Topic, req.Partitions, nil, false)
	case "setConfigs":
		changes := map[string]sarama.IncrementalAlterConfigsEntry{}
		for name, value := range req.Configs {
			changes[name] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: value}
		}
		return nil, admin.IncrementalAlterConfig(sarama.TopicResource, req.Topic, changes, false)
	case "describeTopic":
		return describeTopic(admin, req.Topic)
	case "listTopics":
		topics, err := admin.ListTopics()
		return reply{"names": slices.Collect(maps.Keys(topics))}, err
	case "deleteTopic":
		return nil, admin.DeleteTopic(req.Topic)
	case "listGroups":
		groups, err := admin.ListConsumerGroups()
		return reply{"names": slices.Collect(maps.Keys(groups))}, err
	case "describeGroup":
		groups, err := admin.DescribeConsumerGroups([]string{req.Group})
		if err != nil {
			return nil, err
		}
		return reply{"state": groups[0].State, "members": len(groups[0].Members)}, nil
	case "groupOffsets":
		return groupOffsets(admin, req.Group, req.Topic)
	case "deleteGroup":
		return nil, admin.DeleteConsumerGroup(req.Group)
	}
	return nil, fmt.Errorf("unknown op %q", req.Op)
}

func describeTopic(admin sarama.ClusterAdmin, topic string) (reply, error) {
	topics, err := admin.DescribeTopics([]string{topic})
	if err != nil {
		return nil, err
	}
	resources := []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}
	described, err := admin.DescribeConfigs(resources, sarama.DescribeConfigsOptions{})
	if err != nil {
		return nil, err
	}
	configs := map[string]string{}
	for _, entry := range described[0].Configs {
		configs[entry.Name] = entry.Value
	}
	return reply{"partitions": len(topics[0].Partitions), "configs": configs}, nil
}

func groupOffsets(admin sarama.ClusterAdmin, group, topic string) (reply, error) {
	offsets, err := admin.ListConsumerGroupOffsets(group, nil)
	if err != nil {
		return nil, err
	}
	committed := map[int32]int64{}
	for partition, block := range offsets.Blocks[topic] {
		committed[partition] = block.Offset
	}
	return reply{"committed": committed}, nil
}
