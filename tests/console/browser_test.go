//go:build browser

package console_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// browse runs a scene of browser/scenes.js. SILLAGE_TEST_SCREENSHOTS names a folder for its pictures.
func (v visitor) browse(scene string, arguments ...string) {
	v.Helper()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("SILLAGE_TEST_CHROMIUM"), "chromium"))
	v.check(err)
	cmd := harness.Command(v.Context(), "node", append([]string{"browser/run.js", chromium, v.url, scene}, arguments...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+harness.Installed(v, "playwright/node_modules"))
	output, err := cmd.CombinedOutput()
	v.Logf("%s", output)
	v.check(err)
}

func TestInChromiumTheDemoShowsEveryPage(t *testing.T) {
	v, _, _ := startDemo(t)
	v.browse("tour")
}

func TestInChromiumATopicIsMadeWrittenAndTailed(t *testing.T) { shared(t).browse("forms") }

func TestInChromiumMarkupStaysText(t *testing.T) {
	v := shared(t)
	const markup = `<img src=x onerror=alert(1)>"'&amp;<b>`
	v.createTopic("markup", 1)
	v.produce(&kgo.Record{Topic: "markup", Key: []byte(markup), Value: fmt.Appendf(nil, `{"text":%q}`, markup), Headers: []kgo.RecordHeader{{Key: markup, Value: []byte(markup)}}})
	v.check(v.client(kgo.ConsumerGroup(markup), kgo.ClientID(markup), kgo.ConsumeTopics("markup")).PollFetches(t.Context()).Err())
	v.register(url.PathEscape(markup), `{"type":"record","name":"R","fields":[]}`)
	v.register(url.PathEscape(markup), fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"f","type":"string","default":%q}]}`, markup))
	v.browse("markup", markup)
}

func TestInChromiumAnotherSiteGetsNothing(t *testing.T) {
	v := shared(t)
	v.browse("otherSite")
	v.gets(http.StatusNotFound, "topic?name=from-another-site", nil)
}

func TestInChromiumAUserLogsIn(t *testing.T) {
	v, _ := start(t, 1, secured())
	for _, topic := range []string{"open", "hidden"} {
		v.as("admin", "secret").createTopic(topic, 1)
		v.as("admin", "secret").gets(http.StatusOK, "records", object{"topic": topic, "value": "private"})
	}
	v.allowAna("open", kadm.OpDescribe)
	v.browse("login")
}

func TestInChromiumTenThousandTopics(t *testing.T) {
	v, _ := start(t, 1, options())
	var names []string
	for i := range 10_000 {
		names = append(names, fmt.Sprintf("topic-%04d", i))
	}
	for some := range slices.Chunk(names, 2000) {
		created, err := v.admin().CreateTopics(t.Context(), 1, 1, nil, some...)
		v.check(err)
		v.check(created.Error())
	}
	v.browse("crowd")
}
