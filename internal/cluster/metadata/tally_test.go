package metadata

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/replication"
)

// editTopicsAtRandom ignores refusals, which leave the draft as it was.
func editTopicsAtRandom(d *Draft, random *rand.Rand) {
	name, brokers := fmt.Sprint("t", random.IntN(3)), []int32{1 + random.Int32N(3)}
	switch random.IntN(6) {
	case 0:
		_, _ = d.CreateTopic(TopicSpec{Name: name, Partitions: 1 + random.Int32N(3), ReplicationFactor: 1})
	case 1:
		_ = d.GrowTopic(name, 1+random.Int32N(5), nil)
	case 2:
		_ = d.DeleteTopic(name)
	case 3:
		_ = d.Reassign(name, random.Int32N(2), brokers)
	case 4:
		for _, moving := range slices.Collect(d.Image().Moves()) {
			d.FinishMove(moving, 0)
		}
	default:
		d.ReserveProducerIDs(1)
	}
}

func (w *world) requireTally(image *Image) {
	w.Helper()
	want := tally{0, map[replication.ShardID]int{}, map[replication.ShardID]int{}}
	for topic := range image.Topics() {
		for _, partition := range topic.Partitions {
			want.partitions++
			want.bound[partition.Destination()]++
			if partition.Move != nil {
				want.leaving[partition.Shard]++
			}
		}
	}
	w.equal("tally", image.tally, want)
}

func TestEveryImageKnowsItsCountsAndItsRecentChanges(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, "", "", "")
		var images []*Image
		for range rememberedChanges + 4 {
			images = append(images, w.Image())
			w.do(func(d *Draft) {
				for range 3 {
					editTopicsAtRandom(d, random)
					w.requireTally(d.Image())
				}
			})
		}
		latest := w.Image()
		for _, old := range append(images, latest) {
			w.requireTally(old)
			changed, known := latest.TopicsChangedSince(old.Revision)
			w.equal("known", known, latest.Revision-old.Revision <= rememberedChanges)
			for _, topic := range slices.AppendSeq(slices.Collect(old.Topics()), latest.Topics()) {
				before, after := old.TopicByID(topic.ID), latest.TopicByID(topic.ID)
				if known && !reflect.DeepEqual(before, after) && changed[topic.ID] < len(topic.Partitions) {
					t.Fatalf("%+v became %+v, and %d partitions are said to have changed", before, after, changed[topic.ID])
				}
			}
		}
	})
}

func TestAChangeNamesOnlyTheTopicsThatItTouches(t *testing.T) {
	w := newWorld(t, "")
	w.create("old", 5, 1)
	since := w.Image().Revision
	w.create("new", 2, 1)
	w.do(func(d *Draft) { d.ReserveProducerIDs(1) })
	changed, _ := w.Image().TopicsChangedSince(since)
	w.equal("changed topics", changed, map[[16]byte]int{w.Image().Topic("new").ID: 2})
}

func TestNamesCollideExactlyWhenOnlyTheirSeparatorsDiffer(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w, taken := newWorld(t, ""), map[string]bool{}
		for range 20 {
			name := "t"
			for range random.IntN(5) {
				name += string("a._"[random.IntN(3)])
			}
			switch unified := strings.ReplaceAll(name, ".", "_"); {
			case w.Image().Topic(name) != nil:
			case taken[unified]:
				w.refuses(kerr.InvalidTopicException, creating(TopicSpec{Name: name, Partitions: 1}))
			default:
				w.create(name, 1, 1)
				taken[unified] = true
			}
		}
	})
}
