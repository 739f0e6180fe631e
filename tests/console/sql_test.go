package console_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const ended = `{"ended":true}`

func TestAScriptGivesAResultForEachStatement(t *testing.T) {
	v := shared(t)
	v.createTopic("numbers", 1)
	var records []*kgo.Record
	for n := range 1500 {
		records = append(records, &kgo.Record{Topic: "numbers", Value: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	v.produce(append(records, &kgo.Record{Topic: "numbers", Value: []byte("junk")})...)
	for sql, phrases := range map[string][]string{
		"SELECT SUM(n) AS total, CAST(NULL AS STRING) AS nothing FROM numbers": {`"statement":1`, `{"name":"total","type":"BIGINT","numeric":true}`, `[["1124250",null]]`, "Dropped 1 row", ended},
		"SELECT n FROM numbers ORDER BY n":                                     {`["999"]],"partial":true`, ended},
		"\nSELECT m FROM numbers":                                              {`"error":"line 2, column 8: there is no column`},
	} {
		v.gets(http.StatusOK, "sql", object{"sql": "CREATE TEMPORARY TABLE numbers (n INT);" + sql}, phrases...)
	}
	v.gets(http.StatusOK, "sql", object{"sql": "-- nothing"}, "no statement")
	v.gets(http.StatusRequestEntityTooLarge, "sql", object{"sql": strings.Repeat(" ", 300<<10)}, "broker sql -f")
}

func TestAQueryIsLimitedAndEndsWithItsPage(t *testing.T) {
	v, cluster := start(t, 1, options("console.max.queries", "1"))
	v.createTopic("ticks", 1)
	following := v.open("sql", object{"sql": "CREATE TEMPORARY TABLE ticks (n INT); SELECT SUM(n) FROM ticks", "follow": true})
	lines := bufio.NewScanner(following.Body)
	for _, sum := range []string{`[["2"]]`, `[["4"]]`} {
		v.gets(http.StatusOK, "records", object{"topic": "ticks", "value": `{"n":2}`})
		for lines.Scan() && !strings.Contains(lines.Text(), sum) {
			v.equal(strings.Contains(lines.Text(), "ended"), false)
		}
		v.contains(lines.Text(), sum)
	}
	show := object{"sql": "SHOW JOBS"}
	v.gets(http.StatusOK, "sql", show, "console.max.queries")
	v.check(following.Body.Close())
	v.awaits("sql", show, ended)
	left, err := os.ReadDir(filepath.Join(cluster.Brokers[0].DataDir, "jobs", "queries"))
	v.check(err)
	v.equal(len(left), 0)

	_, err = v.admin().AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "sql.job.memory.bytes", Value: new("1048576")}}, 1)
	v.check(err)
	v.gets(http.StatusOK, "sql", object{"sql": "CREATE TEMPORARY TABLE ticks (n INT); SELECT n FROM ticks", "follow": true}, "of sql.job.memory.bytes")
}
