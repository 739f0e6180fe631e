package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestRegistryURLs(t *testing.T) {
	for _, c := range []struct {
		given access
		want  string
	}{
		{access{}, "[http://127.0.0.1:9080]"},
		{access{keyBrokers: "a:9092,[::1]:9092", keyTLS: "true"}, "[https://a:9080 https://[::1]:9080]"},
		{access{keyRegistry: "a:8081, https://b/registry/"}, "[http://a:8081 https://b/registry]"},
		{access{keyRegistry: "ftp://ana:secret@a"}, "--registry is not a URL such as http://127.0.0.1:9080"},
		{access{keyRegistry: ""}, "--registry is empty"},
	} {
		urls, err := c.given.registryURLs()
		if got := fmt.Sprint(urls); err == nil && got != c.want || err != nil && err.Error() != c.want {
			t.Errorf("%v: %s, %v; want %s", c.given, got, err, c.want)
		}
	}
}

// Making the client sends nothing.
func TestAPasswordGoesToTheRegistryInTheClearOnlyIfAsked(t *testing.T) {
	login := access{keyBrokers: "kafka.example:9092", keyUsername: "ana", keyPassword: "secret"}
	if _, err := login.registryClient(nil, defaultTimeout); err == nil || !strings.Contains(err.Error(), "in the clear") {
		t.Errorf("unasked: %v", err)
	}
	for _, more := range []access{{keyTLS: "true"}, {keyRegistry: "http://kafka.example:9080"}, {keyMechanism: "plain"}, {keyBrokers: "localhost:9092"}} {
		if _, err := login.overlaid(more).registryClient(nil, defaultTimeout); err != nil {
			t.Errorf("%v: %v", more, err)
		}
	}
}
