package main

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestTheVerdictIsStricterThanGoTest(t *testing.T) {
	passes := event{Action: "pass", Test: "TestA"}
	for want, events := range map[string][]event{
		"":                             {passes, {Action: "skip", Test: skipsOnKafka}},
		"TestA/b failed:\nits words":   {passes, {Action: "output", Test: "TestA/b", Output: "its words"}, {Action: "fail", Test: "TestA/b"}},
		"TestA/848 was skipped":        {passes, {Action: "skip", Test: "TestA/848"}},
		"TestB did not end":            {passes, {Action: "run", Test: "TestB"}},
		"TestA skipped its checks":     {{Action: "output", Test: "TestA", Output: "pre-KIP-1251 stale commit encountered, skipping validation\n"}, passes},
		"1 tests ran, of at least 2":   {passes, {Action: "pass", Test: "TestA/b"}},
		suitePackage + " failed:\nbad": {{Action: "build-output", Output: "bad"}, {Action: "fail"}},
	} {
		var stream bytes.Buffer
		for _, e := range events {
			if err := json.NewEncoder(&stream).Encode(e); err != nil {
				t.Fatal(err)
			}
		}
		report, err := readReport(&stream, io.Discard, io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		if err := report.verdict(2); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
