//go:build faults

package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	bulk            = "bulk"
	bulkRecordBytes = 64 << 10
)

// fullDisk is a cluster whose last broker has a small disk. Beside the workload it has a topic for filling that.
type fullDisk struct {
	*cluster
	work   *workload
	disk   *smallDisk
	victim int32
	admin  *kadm.Client
}

func onOneAndOnThree(t *testing.T, test func(*fullDisk)) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			f := &fullDisk{disk: mountSmallDisk(t), victim: int32(size)}
			f.cluster = startCluster(t, size, options{
				dataDirs: map[int32]string{f.victim: f.disk.dataDir()},
				settings: map[string]string{"log.retention.check.interval.ms": "200", "log.segment.bytes": "4194304"},
			})
			f.admin = kadm.NewClient(f.client())
			f.work = f.startWorkload()
			f.createBulk()
			test(f)
			f.work.awaitProgress()
			f.awaitHealthy()
			f.work.finish()
		})
	}
}

func (f *fullDisk) createBulk() { must(f.t, f.node(1).createTopic(bulk, partitions, -1)) }

// writeBulk writes to every partition until that many bytes are stored, or a disk is too full for it.
func (f *fullDisk) writeBulk(bytes int) (refused bool) {
	producer := f.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.RecordRetries(1), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	value := make([]byte, bulkRecordBytes)
	_, _ = rand.Read(value) // It never fails.
	for deadline := time.Now().Add(patience); bytes > 0; {
		var records []*kgo.Record
		for p := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: bulk, Partition: p, Value: value})
		}
		for _, result := range producer.ProduceSync(f.context(patience), records...) {
			if result.Err == nil {
				bytes -= len(value)
			} else if errors.Is(result.Err, kerr.KafkaStorageError) {
				return true
			} else if time.Now().After(deadline) {
				f.t.Fatal(result.Err)
			}
		}
	}
	return false
}

// awaitRefusals returns once every partition's leader refuses records, whether or not the full disk is its own.
func (f *fullDisk) awaitRefusals() {
	f.t.Helper()
	await(f.t, "refusals", func() error {
		f.writeBulk(1) // A checkpoint may have given up some more of the journal.
		for _, p := range topicIn(f.awaitHealthy(), bulk).Partitions {
			answer, err := f.node(p.Leader).produce(bulk, p.Partition)
			if !errors.Is(err, kerr.KafkaStorageError) || !strings.Contains(*answer.ErrorMessage, fmt.Sprintf("broker %d is full", f.victim)) {
				return fmt.Errorf("partition %d answers %+v, %v", p.Partition, answer, err)
			}
		}
		return nil
	})
}

// fillWithRecords goes on until the disk stays full: giving up journal files makes room at first.
func (f *fullDisk) fillWithRecords() {
	f.t.Helper()
	await(f.t, "a disk that stays full", func() error {
		if !f.writeBulk(2 * smallDiskBytes) {
			f.t.Fatal("more was stored than the disk holds")
		}
		time.Sleep(2500 * time.Millisecond)
		log := f.node(f.victim).Log()
		return unless(strings.LastIndex(log, "the disk is full") > strings.LastIndex(log, "has room again"), "it has room again")
	})
	f.awaitRefusals()
}

// expectAllButWrites reads from the full disk, and commits offsets.
func (f *fullDisk) expectAllButWrites() {
	f.t.Helper()
	await(f.t, "a read", func() error {
		entries, err := f.node(f.victim).readReplica(topic, 0)
		return errors.Join(err, unless(len(entries) > 0, "no records"))
	})
	for offset := range int64(5) {
		var offsets kadm.Offsets
		offsets.AddOffset(bulk, 0, offset, -1)
		await(f.t, "a commit", func() error { return f.admin.CommitAllOffsets(f.context(askTimeout), "bystander", offsets) })
	}
}

func (f *fullDisk) deleteBulk() {
	f.t.Helper()
	_, err := f.admin.DeleteTopic(f.context(patience), bulk)
	must(f.t, err)
}

func TestADiskFullOfRecords(t *testing.T) {
	onOneAndOnThree(t, func(f *fullDisk) {
		f.fillWithRecords()
		f.expectAllButWrites()
		f.kill(f.victim)
		f.start(f.victim)
		f.expectAllButWrites()
		ends, err := f.admin.ListEndOffsets(f.context(patience), bulk)
		must(f.t, errors.Join(err, ends.Error()))
		await(f.t, "a trim", func() error {
			trimmed, err := f.admin.DeleteRecords(f.context(patience), kadm.Offsets{bulk: {0: ends.Offsets()[bulk][0]}})
			return errors.Join(err, trimmed.Error())
		})
		f.work.awaitProgress()

		f.fillWithRecords()
		_, err = f.admin.AlterTopicConfigs(f.context(patience), []kadm.AlterConfig{{Name: "retention.bytes", Value: new("1")}}, bulk)
		must(f.t, err)
	})
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	onOneAndOnThree(t, func(f *fullDisk) {
		await(f.t, "records to delete", func() error { return unless(!f.writeBulk(smallDiskBytes/4), "they were refused") })
		stop, _ := f.disk.hog()
		f.awaitRefusals()
		f.expectAllButWrites()
		f.kill(f.victim)
		f.start(f.victim)
		stop()
		f.expectAllButWrites()
		f.stop(f.victim)
		f.start(f.victim)
		f.deleteBulk()
	})
}

func TestEvenTheBallastRunsOut(t *testing.T) {
	onOneAndOnThree(t, func(f *fullDisk) {
		_, remove := f.disk.hog()
		// Reading writes out the last small batches, which could otherwise still wait in memory when the ballast is gone.
		f.awaitRefusals()
		f.awaitEqualReplicas(topic, topicIn(f.awaitHealthy(), topic).Partitions[0])
		await(f.t, "the last of the ballast", func() error {
			// Changes to the metadata are never refused. The last one has to wait.
			names := make([]string, 16)
			for i := range names {
				names[i] = rand.Text()
			}
			_, _ = f.admin.CreateTopics(f.context(time.Second), 1, -1, map[string]*string{"follower.replication.throttled.replicas": new(replicaList())}, names...)
			return unless(strings.Contains(f.node(f.victim).Log(), "no space left at all"), "there is some left")
		})
		entries, err := f.node(f.victim).readReplica(topic, 0)
		must(f.t, errors.Join(err, unless(len(entries) > 0, "no records")))
		remove()
	})
}

// replicaList is a long value for a config that has no effect.
func replicaList() string {
	items := make([]string, 2000)
	for i := range items {
		items[i] = fmt.Sprintf("%d:%d", i, time.Now().Nanosecond())
	}
	return strings.Join(items, ",")
}

func TestAFullReplicaThatIsBehindStopsNobody(t *testing.T) {
	disk := mountSmallDisk(t)
	f := &fullDisk{disk: disk, victim: 3, cluster: startCluster(t, 3, options{dataDirs: map[int32]string{3: disk.dataDir()}})}
	f.work = f.startWorkload()
	f.createBulk()
	f.stop(f.victim)
	_, remove := disk.hog()
	if f.writeBulk(smallDiskBytes / 4) {
		t.Fatal("records were refused for a broker that is down")
	}
	f.launch(f.victim)
	f.expectInLog(f.victim, "the disk is full")
	f.work.awaitProgress()
	remove()
	f.awaitReady(f.victim)
	f.work.expectFullMember(f.victim)
	f.work.finish()
}
