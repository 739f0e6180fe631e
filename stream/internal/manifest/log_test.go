package manifest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheFirstManifestOfARevisionHolds(t *testing.T) {
	log := NewLog(nil, "job")
	for _, step := range []struct {
		entry    string
		start    int64
		finished bool
	}{
		{`"manifest": {"revision": 1, "deployed": 1, "startMillis": 5, "topics": {"c": {"partitions": 2, "changelog": true}}}`, 5, false},
		{`"manifest": {"revision": 1, "deployed": 1, "startMillis": 6}`, 5, false},
		{`"finished": {"deployed": 1, "tasks": [{"topic": "c", "partition": 0}, {"topic": "c", "partition": 0}]}`, 5, false},
		{`"finished": {"deployed": 0, "tasks": [{"topic": "c", "partition": 1}]}`, 5, false},
		{`"finished": {"deployed": 1, "tasks": [{"topic": "c", "partition": 1}]}`, 5, true},
		{`"manifest": {"revision": 2, "deployed": 2, "startMillis": 7, "topics": {"c": {"partitions": 2, "changelog": true}}}`, 7, false},
	} {
		err := log.apply(&kgo.Record{Value: []byte(`{"sillageStream": 1, ` + step.entry + `}`)})
		if err != nil || log.current.StartMillis != step.start || log.Finished() != step.finished {
			t.Fatalf("after %s: %+v, finished %t, %v", step.entry, log.current, log.Finished(), err)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte(`{"sillageStream": 1, "manifest": {"revision": 1}, "finished": {"tasks": [{}]}}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		log := NewLog(nil, "job")
		if err := log.apply(&kgo.Record{Value: value}); err != nil && log.current.Revision != 0 || log.current.Revision > 1 {
			t.Fatalf("took revision %d: %v", log.current.Revision, err)
		}
	})
}
