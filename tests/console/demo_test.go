package console_test

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

var demoAddresses = regexp.MustCompile(`Console +http://(\S+)\s+Kafka +(\S+)`)

// startDemo also returns the folder that it keeps its data under.
func startDemo(t *testing.T) (_ visitor, _ *harness.Process, temporary string) {
	t.Parallel()
	v, temporary := visitor{T: t}, t.TempDir()
	binary, err := harness.Binary()
	v.check(err)
	demo, err := harness.NewProcess([]string{binary, "demo", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, "TMPDIR="+temporary, "SILLAGE_DATA_DIR=/unused")
	v.check(err)
	v.check(demo.Launch())
	t.Cleanup(func() { _ = demo.Stop() })
	v.until(demo.Log, "--follow")
	addresses := demoAddresses.FindStringSubmatch(demo.Log())
	return visit(t, addresses[2], addresses[1]), demo, temporary
}

func TestTheDemoRunsAndLeavesNothing(t *testing.T) {
	v, demo, temporary := startDemo(t)
	v.gets(http.StatusOK, "search", object{"topic": "orders", "from": "newest"}, `"form":"AVRO"`, "city")
	v.awaits("search", object{"topic": "sales", "from": "newest"}, "revenue")
	v.awaits("jobs", nil, `"watermarkMs":`)
	v.awaits("group?name=billing", nil, `"state":"Stable"`)
	folders := func() int {
		entries, err := os.ReadDir(temporary)
		v.check(err)
		return len(entries)
	}
	v.equal(folders(), 1)
	v.check(demo.Stop())
	v.equal(folders(), 0)
}
