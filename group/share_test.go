package group

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newShareStory(t testing.TB) *story {
	return newStory(t, func(c *Config) {
		c.Share = func(string) ShareSettings {
			return ShareSettings{SessionTimeout: sessionTimeout, HeartbeatInterval: 3 * time.Second, AssignmentInterval: time.Second, MaxSize: 5}
		}
	})
}

// shareBeat joins a member that the group lacks, and otherwise sends its current epoch.
func (s *story) shareBeat(member string, topics ...string) (*kmsg.ShareGroupHeartbeatResponse, ShareOpening, error) {
	req := &kmsg.ShareGroupHeartbeatRequest{GroupID: testGroup, MemberID: member, SubscribedTopicNames: topics}
	if g := s.c.shareGroup(testGroup); g != nil && g.members[member] != nil {
		req.MemberEpoch = g.members[member].epoch
	}
	if err := CheckShareHeartbeat(req); err != nil {
		return nil, ShareOpening{}, err
	}
	defer s.collect()
	return s.c.ShareHeartbeat(s.now, Client{ID: "worker", Host: "/10.0.0.1"}, req)
}

func TestASharerIsCalledBackForItsAssignment(t *testing.T) {
	s := newShareStory(t)
	beat := func(member string, topics ...string) string {
		resp, _, err := s.shareBeat(member, topics...)
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(len(s.c.shareGroup(testGroup).members[member].assigned), " for ", resp.HeartbeatIntervalMillis)
	}
	got := []string{beat("ann", "orders", "refunds")}
	s.wait(400 * time.Millisecond)
	got = append(got, beat("bob", "orders", "refunds"))
	s.wait(601 * time.Millisecond)
	got = append(got, beat("bob"), beat("ann"))
	if want := []string{"6 for 3000", "0 for 601", "3 for 3000", "3 for 3000"}; !slices.Equal(got, want) {
		t.Errorf("partitions and intervals: got %q, want %q", got, want)
	}
}

func TestSharePartitionsAreOpenedUntilThatHasSucceeded(t *testing.T) {
	s := newShareStory(t)
	wantOpening := func(when string, topics int) ShareOpening {
		t.Helper()
		_, opening, err := s.shareBeat("ann", "orders", "later")
		if err != nil || len(opening.Topics) != topics {
			t.Fatalf("%s: got %v and %v, want %d topics", when, opening.Topics, err, topics)
		}
		return opening
	}
	wantOpening("at first", 1)
	first := wantOpening("while unconfirmed", 1)
	s.c.ShareOpened(s.now, first)
	wantOpening("once confirmed", 0)
	s.createTopic("later")
	s.announceTopics()
	wantOpening("with a new topic", 2)
	s.c.ShareOpened(s.now, first)
	s.c.ShareOpened(s.now, wantOpening("after a stale confirmation", 2))

	s.wait(sessionTimeout)
	if err := s.c.HoldShareGroup(s.now, testGroup, false, s.now.Add(time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := s.shareBeat("ann", "orders", "later"); !errors.Is(err, kerr.CoordinatorLoadInProgress) {
		t.Errorf("joining a group that is held: %v", err)
	}
	s.wait(time.Second)
	wantOpening("after a hold", 2)
}

func TestReplayingTheLogGivesTheLiveShareGroup(t *testing.T) {
	for seed := range uint64(10) {
		rng, s := rand.New(rand.NewPCG(seed, 0)), newShareStory(t)
		for range 150 {
			switch n := rng.IntN(20); {
			case n < 13: // Refusals are part of the run.
				_, _, _ = s.shareBeat(fmt.Sprint(rng.IntN(7)), pick(rng, nil, []string{"orders"}, []string{"refunds", "orders"})...)
			case n < 17:
				s.wait(pick(rng, time.Second, time.Second, 8*time.Second))
			case n == 17:
				pick(rng, s.createTopic, s.deleteTopic)("refunds")
				s.announceTopics()
			case n == 18:
				s.c.Delete(s.now, testGroup)
				s.collect()
			default:
				s.restart()
			}
			recovered := s.recover(compact(s.log))
			recovered.topics = s.topics
			if got, want := recovered.DescribeShare(testGroup), s.c.DescribeShare(testGroup); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: the compacted log gives %+v, and the coordinator has %+v", seed, got, want)
			}
		}
	}
}

func TestSharesAreEvenAndSticky(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		partitions := 1 + rng.Int32N(12)
		topics := topicSet{"jobs": {Name: "jobs", ID: [16]byte{1}, Partitions: partitions}}
		bystander := &shareMember{topics: []string{"missing"}}
		var members []*shareMember
		for range 20 {
			if len(members) > 1 && rng.IntN(3) == 0 {
				leaver := rng.IntN(len(members))
				members = slices.Delete(members, leaver, leaver+1)
			} else {
				members = append(members, &shareMember{topics: []string{"jobs"}})
			}
			targets := assignShares(append(slices.Clone(members), bystander), topics)
			readers, loads, moved := make([]int, partitions), make([]int, len(members)), 0
			for i, m := range members {
				for _, p := range targets[i] {
					readers[p.index]++
					moved += count(!m.target.has(p))
				}
				m.target, loads[i] = targets[i], len(targets[i])
			}
			sharing := (len(members) + int(partitions) - 1) / int(partitions)
			if slices.Min(readers) != sharing || slices.Max(readers) != sharing || slices.Min(loads) == 0 || slices.Max(loads) > slices.Min(loads)+1 {
				t.Fatalf("partitions have %v readers, and members have %v partitions", readers, loads)
			}
			if sharing == 1 && len(members) < int(partitions) && moved > slices.Max(loads) {
				t.Fatalf("%d partitions moved for one member, with loads of %v", moved, loads)
			}
			if again := assignShares(members, topics); len(targets[len(members)]) > 0 || !reflect.DeepEqual(again, targets[:len(members)]) {
				t.Fatalf("%v became %v with no change, or a member got a topic that it does not read", targets, again)
			}
		}
	}
}
