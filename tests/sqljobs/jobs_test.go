package sqljobs_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/tests/harness"
)

func TestAJobEmitsEachWindowAsItCloses(t *testing.T) {
	u, broker := onOwnBroker(t, options(nil))
	u.produce("clicks", click("ana", 1), click("ana", 2))
	u.sql(clicks("clicks") + `CREATE TABLE minutes (window_start TIMESTAMP, who STRING, n BIGINT);
		CREATE JOB counting AS INSERT INTO minutes ` + perMinute("clicks") + `;
		CREATE TABLE revised (window_start TIMESTAMP, who STRING, n BIGINT, PRIMARY KEY (window_start, who) NOT ENFORCED);
		CREATE JOB revising WITH ('mode' = 'complete') AS INSERT INTO revised ` + perMinute("clicks") + "; DROP TABLE clicks")
	output := u.start("", "sql", "--follow", "--format", "json", "-e", "SELECT * FROM minutes")
	u.awaits(u.asking("DESCRIBE JOB counting"), `"state":"running","mode":"append","workers":1,"lag":0,"watermark":"2024-03-01 00:00:0`, `"read":2,"written":0`)

	u.produce("clicks", click("bo", 61))
	u.awaits(output.stdout.String, minuteRow(0, "ana", 2))
	u.produce("clicks", click("ana", 3), "not JSON", click("bo", 62), click("cy", 121))
	u.awaits(output.stdout.String, minuteRow(1, "bo", 2))
	u.awaits(u.asking("SHOW JOBS"), `"late":1,"bad":1`)
	u.awaits(u.asking("SELECT * FROM revised ORDER BY 1"), minuteRow(0, "ana", 3)+minuteRow(1, "bo", 2)+minuteRow(2, "cy", 1))
	output.interrupt()
	u.equal(output.stdout.String(), minuteRow(0, "ana", 2)+minuteRow(1, "bo", 2))

	u.contains(u.start("DESCRIBE JOB counting; EXPLAIN JOB counting", "sql").exits(0), "offset 4", "memory_bytes", "write to the topic minutes")
	u.checkMetrics(broker)
	u.refused("CREATE JOB counting AS INSERT INTO revised SELECT * FROM minutes", `job "counting" already exists`)
}

func (u user) checkMetrics(broker *harness.Broker) {
	request, err := http.NewRequestWithContext(u.Context(), http.MethodGet, "http://"+broker.HTTPAddr+"/metrics", nil)
	u.check(err)
	response, err := http.DefaultClient.Do(request)
	u.check(err)
	defer func() { _ = response.Body.Close() }()
	served, err := io.ReadAll(response.Body)
	u.check(err)
	page, err := os.ReadFile("../../docs/monitoring.md")
	u.check(err)
	names := regexp.MustCompile(`sillage_sql_\w+`)
	u.contains(string(page), names.FindAllString(string(served), -1)...)
	u.contains(string(served), names.FindAllString(string(page), -1)...)
	u.contains(string(served), `sillage_sql_job_rows_total{outcome="late",sql_job="counting"} 1`)
}

const totalsJob = `CREATE TABLE totals (who STRING, n BIGINT, PRIMARY KEY (who) NOT ENFORCED);
	CREATE JOB totalling AS INSERT INTO totals SELECT who, COUNT(*) FROM clicks GROUP BY who`

const allTotals = "SELECT * FROM totals ORDER BY who"

func hasEnded(pid int) func() string {
	return func() string {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		// In a container, nothing may collect an orphan.
		return fmt.Sprint("ended: ", syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z "))
	}
}

func hasState(broker *harness.Broker) bool {
	folders, _ := os.ReadDir(filepath.Join(broker.DataDir, "jobs"))
	return len(folders) > 0
}

func TestAJobIsPausedResumedAndDropped(t *testing.T) {
	u, broker := onOwnBroker(t, options(map[string]string{"sql.max.jobs": "1"}))
	u.produce("clicks", click("ana", 1), click("bo", 2), click("ana", 3))
	u.sql(clicks("clicks") + totalsJob)
	u.awaits(u.asking(allTotals), `{"who":"ana","n":2}`+"\n"+`{"who":"bo","n":1}`)
	u.contains(u.run("topic describe totals"), "compact")
	u.refused("CREATE TABLE copies (who STRING); CREATE JOB second AS INSERT INTO copies SELECT who FROM clicks", "sql.max.jobs")
	u.refused("SELECT * FROM copies", `topic "copies" does not exist`)
	running := u.describe("totalling")

	u.contains(u.sql("PAUSE JOB totalling; SHOW JOBS"), `"state":"paused","mode":"update","workers":0`)
	u.equal(hasEnded(running.Brokers[0].PID)(), "ended: true")
	u.produce("clicks", click("bo", 4))
	u.check(broker.Restart())
	u.contains(u.sql("SHOW JOBS;"+allTotals+"; RESUME JOB totalling"), `"state":"paused"`, `{"who":"bo","n":1}`)
	u.awaits(u.asking(allTotals), `{"who":"ana","n":2}`+"\n"+`{"who":"bo","n":2}`)

	leftovers := func() string {
		return fmt.Sprint("topics:", strings.Contains(u.run("topic list"), running.Group), " group:", strings.Contains(u.run("group list"), running.Group), " state:", hasState(broker))
	}
	u.equal(leftovers(), "topics:true group:true state:true")
	u.equal(u.sql("DROP JOB totalling; DROP JOB IF EXISTS totalling; SHOW JOBS"), "")
	u.equal(leftovers(), "topics:false group:false state:false")
	u.contains(u.sql(allTotals), `{"who":"bo","n":2}`)
}

func TestAJobOverItsMemoryLimitIsRestartedWhileTheBrokerServes(t *testing.T) {
	u, broker := onOwnBroker(t, options(map[string]string{"sql.job.memory.bytes": "1048576"}))
	u.produce("clicks", click("ana", 1))
	u.sql(clicks("clicks") + totalsJob)
	u.awaits(u.asking("SHOW JOBS"), `"state":"failing"`, "over the 1.0 MiB of sql.job.memory.bytes")
	u.produce("clicks", click("ana", 2))

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr))
	u.check(err)
	defer client.Close()
	altered, err := kadm.NewClient(client).AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "sql.job.memory.bytes", Value: new("4000000000")}})
	u.check(err)
	u.check(altered[0].Err)
	u.awaits(u.asking(allTotals), `{"who":"ana","n":2}`)

	u.awaits(u.asking("SHOW JOBS"), `"state":"running"`)
	pid := u.describe("totalling").Brokers[0].PID
	u.check(broker.Kill())
	u.awaits(hasEnded(pid), "ended: true")
	u.run("log verify --data-dir " + broker.DataDir)
}

func TestAJobReadsAndWritesWithTheRegistrysSchemas(t *testing.T) {
	u, _ := onOwnBroker(t, options(nil))
	schema := filepath.Join(t.TempDir(), "sale.avsc")
	u.check(os.WriteFile(schema, []byte(`{"type":"record","name":"Sale","fields":[{"name":"item","type":"string"},{"name":"cents","type":"long"}]}`), 0o600))
	u.run("schema register sales-value " + schema)
	u.run("schema register large-value " + schema)
	u.sql(`CREATE TABLE sales; CREATE TABLE large; INSERT INTO sales VALUES ('pen', 150), ('desk', 20000);
		CREATE JOB sifting AS INSERT INTO large SELECT * FROM sales WHERE cents > 1000`)
	u.awaits(u.asking("SELECT * FROM large"), `{"item":"desk","cents":20000}`)
}

func TestAnEmbeddedBrokerAnswersQueriesAndRefusesJobs(t *testing.T) {
	t.Parallel()
	u := newUser(t, embedded.StartForTest(t).Addr())
	u.produce("clicks", click("ana", 1))
	u.refused(clicks("clicks")+totalsJob, "cannot run jobs", "broker serve")
	u.equal(u.sql("SELECT who FROM clicks"), `{"who":"ana"}`+"\n")
	u.start("", "sql-worker", "totalling").exits(1, "only a broker can start")
}
