package backup

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

func TestBadManifests(t *testing.T) {
	partition := func(fields string) string {
		return `{"sillage_backup_format":1,"topics":[{"name":"a","replicas":1,"partitions":[{` + fields + `}]}]}`
	}
	for manifest, want := range map[string]string{
		`{"sillage_backup_format":2,"topics":"of another shape"}`: "has format 2",
		`{}`:                           "not the manifest",
		`{"sillage_backup_format":1`:   "not JSON",
		partition(`"start":5,"end":4`): "from offset 5 to 4",
		partition(`"file":"../x"`):     "not a file of the backup",
		partition(`"bytes":10`):        "not a file of the backup",
	} {
		if _, err := decodeManifest([]byte(manifest)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", manifest, err, want)
		}
	}
	if _, err := decodeManifest([]byte("\ufeff" + partition(`"end":4`) + "\r\n")); err != nil {
		t.Error(err)
	}
}

func FuzzCover(f *testing.F) {
	stored := slices.Concat(batchtest.Stored(batchtest.New(1, 1, 2), 3, 0), batchtest.Stored(batchtest.New(1, 3), 3*math.MaxInt32, 0))
	f.Add([]byte(stored), uint16(0))
	f.Add([]byte(stored), uint16(5))
	f.Fuzz(func(t *testing.T, file []byte, from uint16) {
		const end = 4 * math.MaxInt32
		next := int64(from)
		err := cover(bytes.NewReader(file), next, end, func(batch protocol.Batch) bool {
			if batch.BaseOffset() != next {
				t.Fatalf("a batch at %d follows offset %d", batch.BaseOffset(), next)
			}
			next = batch.LastOffset() + 1
			return true
		})
		if err == nil && next != end || err != nil && bytes.Equal(file, stored) && from != 4 {
			t.Fatalf("covered up to %d: %v", next, err)
		}
	})
}
