//go:build faults

package sqljobs_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestAJobGivesTheExactAnswerWhileItsBrokersAreKilled(t *testing.T) {
	options, login := secured(t)
	options.Settings["listener.security.protocol.map"] = "PEER:SSL"
	cluster, err := harness.StartCluster(3, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Log())
		}
		_ = cluster.Close()
	})
	admin := newUser(t, cluster.Addrs()...).with(login...)
	ana := admin.enrol("ana")
	admin.run("topic create clicks -p 3 -r 3")
	admin.run("acl create --principal ana --topic clicks --topic minutes --operation read,write,create")
	admin.run("acl create --principal ana --group sql- --pattern prefixed --operation alter-configs")
	ana.sql(clicks("clicks") + `CREATE TABLE minutes (window_start TIMESTAMP, who STRING, n BIGINT);
		CREATE JOB counting AS INSERT INTO minutes ` + perMinute("clicks"))
	awaitSpread := func() {
		ana.awaits(func() string {
			job := ana.describe("counting")
			busy := slices.DeleteFunc(job.Brokers, func(b worker) bool { return b.Partitions == 0 })
			return fmt.Sprint(job.State, " on ", len(busy), " brokers")
		}, "running on 3 brokers")
	}

	// Each part fills half a minute in every partition, so that windows are open at each kill.
	const people, partSeconds = 20, 30
	random, counts, parts := rand.New(rand.NewPCG(3, 4)), map[int]*[people]int{}, 0
	feed := func() {
		for partition := range 3 {
			var records strings.Builder
			for i := range 20 * partSeconds {
				second, who := parts*partSeconds+i/20, random.IntN(people)
				if counts[second/60] == nil {
					counts[second/60] = new([people]int)
				}
				counts[second/60][who]++
				records.WriteString(click(fmt.Sprintf("p%02d", who), second) + "\n")
			}
			ana.start(records.String(), "produce", "clicks", "--partition", fmt.Sprint(partition), "--timeout", "80s").exits(0)
		}
		parts++
	}
	// awaitAnswer waits for every window that the input has closed, and then wants each row exactly once.
	awaitAnswer := func() {
		var want []string
		for minute := range (parts - 1) / 2 {
			for who, count := range counts[minute] {
				want = append(want, minuteRow(minute, fmt.Sprintf("p%02d", who), count))
			}
		}
		const all = "SELECT * FROM minutes ORDER BY window_start, who"
		ana.awaits(ana.asking(all), want...)
		ana.equal(ana.sql(all), strings.Join(want, ""))
	}

	awaitSpread()
	feed()
	ana.check(cluster.Brokers[0].Kill())
	feed()
	feed()
	awaitAnswer()
	ana.check(cluster.Brokers[0].Restart())
	awaitSpread()
	feed()
	feed()
	for _, broker := range cluster.Brokers {
		ana.check(broker.Kill())
	}
	ana.check(cluster.Brokers[1].Wipe())
	ana.check(cluster.Start())
	feed()
	feed()
	awaitAnswer()
	ana.contains(ana.sql("SHOW JOBS"), `"late":0,"bad":0`)

	absent := cluster.Brokers[2]
	ana.check(absent.Stop())
	ana.sql("DROP JOB counting")
	ana.equal(hasState(absent), true)
	ana.check(absent.Restart())
	ana.awaits(func() string { return fmt.Sprint(slices.ContainsFunc(cluster.Brokers, hasState)) }, "false")
}
