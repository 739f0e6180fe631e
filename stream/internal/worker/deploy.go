package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/manifest"
	"github.com/sillage-io/sillage/stream/internal/member"
)

const (
	// How long a topic that should exist is waited for.
	sourcePatience   = 2 * time.Second
	internalPatience = 3 * time.Second

	// tombstoneRetention is a changelog's delete.retention.ms.
	tombstoneRetention = 24 * time.Hour
)

// errOtherVersion says that workers with other steps still run the job.
var errOtherVersion = errors.New("workers with another version of the pipeline are running")

// deployment is a plan with the manifest that it runs under.
type deployment struct {
	manifest.Manifest
	shape   flow.Shape
	sources map[string]int
	stages  map[string]*flow.Stage // by changelog
	writing kafka.WriterConfig
}

// deploy makes the job's manifest and topics fit the pipeline. Any number of workers can do so at once, and one that
// dies on the way leaves nothing that the next does not finish.
func (w *clusterWorker) deploy(ctx context.Context) (*deployment, error) {
	for {
		stored, err := w.log.Read(ctx)
		if err != nil {
			return nil, err
		}
		sources, err := w.config.describeSources(ctx, w.conn)
		if err != nil {
			return nil, err
		}
		next, err := manifest.Evolve(stored, manifest.Proposal{
			Job: w.config.Job, Plan: w.config.Plan, Sources: sources, Bounded: w.config.Bounded, StartMillis: w.config.StartMillis,
		})
		switch {
		case err != nil:
		case next.Deployed != stored.Deployed:
			err = w.checkHandover(ctx, stored, next)
		case next.Revision != stored.Revision:
		case !stored.Made:
			next, err = makeTopics(ctx, w.conn, stored)
		default:
			return w.adopt(ctx, stored)
		}
		if err == nil {
			err = w.log.Propose(ctx, next)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c Config) describeSources(ctx context.Context, conn *kafka.Conn) (map[string]manifest.Source, error) {
	topics, err := conn.Topics(ctx, sourcePatience, c.sourceTopics()...)
	if err != nil {
		return nil, err
	}
	sources := map[string]manifest.Source{}
	for _, name := range c.sourceTopics() {
		source := manifest.Source{ID: topics[name].ID, Partitions: len(topics[name].Leaders)}
		if source.Partitions == 0 {
			return nil, fmt.Errorf("the source topic %s does not exist: create it first", name)
		}
		if c.Bounded {
			partitions := partitionsOf(name, source.Partitions)
			ends, err := conn.Offsets(ctx, kafka.Latest, partitions)
			if err != nil {
				return nil, err
			}
			for _, partition := range partitions {
				source.Ends = append(source.Ends, ends[partition])
			}
		}
		sources[name] = source
	}
	return sources, nil
}

func partitionsOf(topic string, count int) (partitions []kafka.Partition) {
	for index := range int32(count) {
		partitions = append(partitions, kafka.Partition{Topic: topic, Index: index})
	}
	return partitions
}

// checkHandover says whether the steps may change now: two versions never run side by side, and a repartition that
// goes must have been read.
func (w *clusterWorker) checkHandover(ctx context.Context, stored, next manifest.Manifest) error {
	if len(stored.Steps) == 0 {
		return nil
	}
	if err := w.member.Leave(ctx); err != nil {
		return err
	}
	roster, err := member.Roster(ctx, w.conn, w.config.Job)
	if err != nil {
		return err
	}
	if len(roster) > 0 {
		return errOtherVersion
	}
	if err := abortOrphans(ctx, w.conn, w.config, w.id); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Steps)) {
		topic := stored.Steps[name].Topic
		if topic == "" || !slices.Contains(next.Retired, topic) || stored.Topics[topic].ID == uuid.Nil {
			continue
		}
		err := w.checkDrained(ctx, partitionsOf(topic, stored.Topics[topic].Partitions))
		if errors.Is(err, errUnread) {
			return manifest.Refuse(w.config.Job, name+" is gone, but has records that were not processed: run the earlier version until it has caught up")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errUnread = errors.New("unread records")

func (w *clusterWorker) checkDrained(ctx context.Context, partitions []kafka.Partition) error {
	starts, err := w.conn.Offsets(ctx, kafka.Earliest, partitions)
	if err != nil {
		return err
	}
	committed, err := w.conn.Admin.FetchOffsets(ctx, w.config.Job)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return kafka.Failed(err, "reading the offsets of group %s", w.config.Job)
	}
	for _, partition := range partitions {
		offset, _ := committed.Lookup(partition.Topic, partition.Index)
		_, err := w.conn.Scan(ctx, partition, max(offset.At, starts[partition]), func(frame *kgo.Record) error {
			if flow.HoldsValues(frame.Value) {
				return errUnread
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// makeTopics carries out a manifest, and returns the revision that says so.
func makeTopics(ctx context.Context, conn *kafka.Conn, stored manifest.Manifest) (manifest.Manifest, error) {
	made := stored
	made.Revision, made.Made, made.Retired, made.Topics = stored.Revision+1, true, nil, map[string]manifest.Topic{}
	if err := conn.Delete(ctx, stored.Retired...); err != nil {
		return made, err
	}
	for name, topic := range stored.Topics {
		var found kafka.Topic
		var err error
		if topic.ID == uuid.Nil {
			found, err = conn.Create(ctx, name, topic.Partitions, topicConfigs(topic))
			topic.ID = found.ID
		} else {
			var topics map[string]kafka.Topic
			topics, err = conn.Topics(ctx, internalPatience, name)
			found = topics[name]
		}
		if err == nil && len(found.Leaders) > 0 && len(found.Leaders) < topic.Partitions {
			_, err = conn.Grow(ctx, name, topic.Partitions)
		}
		if err != nil {
			return made, err
		}
		made.Topics[name] = topic
	}
	return made, nil
}

func topicConfigs(topic manifest.Topic) map[string]string {
	configs := map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
		"segment.bytes": strconv.Itoa(64 << 20), "max.message.bytes": strconv.Itoa(kafka.MaxBatchBytes),
	}
	if topic.Changelog {
		configs["cleanup.policy"], configs["delete.retention.ms"] = "compact", strconv.FormatInt(tombstoneRetention.Milliseconds(), 10)
	}
	return configs
}

// adopt checks that a manifest's topics are the ones that it made, and creates the sinks.
func (w *clusterWorker) adopt(ctx context.Context, stored manifest.Manifest) (*deployment, error) {
	topics, err := w.conn.Topics(ctx, internalPatience, stored.AllTopics()...)
	if err != nil {
		return nil, err
	}
	d := &deployment{Manifest: stored, stages: map[string]*flow.Stage{}, writing: kafka.WriterConfig{Internal: map[string]bool{}}}
	for name, topic := range stored.Topics {
		if found, exists := topics[name]; !exists || found.ID != topic.ID {
			return nil, fmt.Errorf("topic %s was deleted, and a part of the state of job %s with it: reset the job", name, w.config.Job)
		}
		d.writing.Internal[name] = true
	}
	for _, stage := range w.config.Plan.Stages {
		d.stages[stored.Changelog(stage)] = stage
	}
	if d.shape, d.sources, err = stored.Shape(w.config.Plan, stored); err != nil {
		return nil, err
	}
	d.writing.Limits, err = w.config.makeSinks(ctx, w.conn, d.shape)
	return d, err
}

// makeSinks creates the missing topics that the pipeline writes, each with a partition for each task that writes it.
// It returns the batch limits of them all.
func (c Config) makeSinks(ctx context.Context, conn *kafka.Conn, shape flow.Shape) (map[string]int, error) {
	partitions, compacted := map[string]int{}, map[string]bool{}
	if c.BadRecords.Topic != "" {
		partitions[c.BadRecords.Topic] = 1
	}
	for stage, tasks := range shape.Tasks {
		for _, node := range stage.Nodes {
			for _, topic := range node.Writes {
				partitions[topic], compacted[topic] = max(partitions[topic], tasks), compacted[topic] || node.Compacts
			}
		}
	}
	names := slices.Sorted(maps.Keys(partitions))
	existing, err := conn.Topics(ctx, 0, names...)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, exists := existing[name]; exists {
			continue
		}
		configs := map[string]string{}
		if compacted[name] {
			configs["cleanup.policy"] = "compact"
		}
		if _, err := conn.Create(ctx, name, partitions[name], configs); err != nil {
			return nil, err
		}
	}
	return conn.BatchLimits(ctx, names...)
}

// input returns the partition that a task reads for one of its stage's Sources, if it reads one.
func (d *deployment) input(node *flow.Node, index int32) (partition kafka.Partition, exists bool) {
	if node.Receives != nil {
		return kafka.Partition{Topic: d.Steps[node.StateName()].Topic, Index: index}, true
	}
	return kafka.Partition{Topic: node.Source.Topic, Index: index}, int(index) < d.sources[node.Source.Topic]
}

// tasks returns every task of the job, with the partitions that it reads.
func (d *deployment) tasks() map[member.Task][]kafka.Partition {
	tasks := map[member.Task][]kafka.Partition{}
	for changelog, stage := range d.stages {
		for _, task := range partitionsOf(changelog, d.shape.Tasks[stage]) {
			tasks[task] = nil
			for _, node := range stage.Sources {
				if partition, exists := d.input(node, task.Index); exists {
					tasks[task] = append(tasks[task], partition)
				}
			}
		}
	}
	return tasks
}

func (d *deployment) shuffleTopic(shuffle *flow.Shuffle) string {
	return d.Steps[(&flow.Node{Name: shuffle.Name, Receives: shuffle}).StateName()].Topic
}
