package cli_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestSingleBrokerServesAroundDamageAndIsRepaired(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{Settings: map[string]string{"log.scrub.interval.ms": "100"}})
	f := folder{cli{t, ""}, broker.DataDir}
	c.run("topic", "create", "orders", "-c", "retention.ms=-1", "-c", "segment.ms=9000000000000000")
	for _, letters := range []string{"ab", "cd", "e"} {
		c.store("orders", 0, letters)
	}
	f.log("repair").exits(1, "stop that broker first")
	c.check(broker.Stop())
	c.equal(f.log("repair").exits(0), "No damage was found.\n")

	var first, last, position int
	_, err := fmt.Sscanf(f.rows("first_offset,last_offset,position", "batches", "--topic", "orders", "--from", "2", "--until", "3"), "%d,%d,%d", &first, &last, &position)
	c.check(err)
	segment := f.rows("path", "segments", "--topic", "orders")
	f.flip(segment, position+65)
	c.check(broker.Restart())
	c.eventually("the damage in the metrics", func() bool {
		response, err := http.Get("http://" + broker.HTTPAddr + "/metrics")
		c.check(err)
		body, err := io.ReadAll(response.Body)
		c.check(errors.Join(err, response.Body.Close()))
		return strings.Contains(string(body), fmt.Sprintf(`%s",first_offset="2",last_offset="%d",partition="0",topic="orders"} 1`, filepath.Base(segment), last))
	})
	c.eventually("the advice in the log", func() bool { return strings.Contains(broker.Log(), "broker log repair") })
	c.contains(broker.Log(), segment, fmt.Sprintf("firstOffset=2 lastOffset=%d", last))
	c.store("orders", 0, "f")
	c.equal(c.run("consume", "orders", "--from", "0", "-n", "2"), "a\nb\n")
	c.equal(c.run("consume", "orders", "--from", "4", "-n", "2"), "e\nf\n")
	c.store("orders", 0, "g")
	c.check(broker.Kill())

	before, offsets := f.fingerprint(), fmt.Sprintf("give up offsets 2 to %d", last)
	c.contains(f.log("repair", "--dry-run").exits(1, "damaged in 1 place"), segment, "to do: "+offsets)
	c.equal(f.fingerprint(), before)
	c.contains(f.log("repair").exits(1), offsets, "add --accept-data-loss")
	f.log("repair", "--topic", "order").exits(1, `did you mean "orders"?`)
	original, err := os.ReadFile(segment)
	c.check(err)
	c.contains(f.log("repair", "--accept-data-loss", "--format", "json").exits(0), fmt.Sprintf(`"given_up":[{"first_offset":2,"last_offset":%d}]`, last), `"done":true`)
	aside, err := os.ReadFile(f.find("damaged/*/state/*/*.log"))
	c.check(err)
	c.equal(string(aside), string(original))
	f.log("verify").exits(0)

	c.check(broker.Restart())
	c.store("orders", 0, "h")
	c.equal(c.run("consume", "orders", "--from", "0", "--until", "end"), "a\nb\n"+"d\n"[:2*(3-last)]+"e\nf\ng\nh\n")
}
