package storage_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

func TestTablesAreSeparateAndBatchesDurable(t *testing.T) {
	disk := crashfs.New()
	folder := openFolder(t, disk, "/data")
	one, ten := folder.Table("shard").Sub("1"), folder.Table("shard").Sub("10")
	check(t, errors.Join(one.Put("cleared", []byte("x")), one.Sub("inner").Put("cleared", nil), ten.Put("deleted", nil), ten.Put("kept", []byte("k"))))
	batch := one.NewBatch()
	batch.Clear(one)
	batch.Put(one, "empty", nil)
	batch.Delete(ten, "deleted")
	check(t, batch.Commit())

	recovered := openFolder(t, disk.Survivor(0), "/data")
	rows, err := recovered.Table("shard").Rows()
	if got := fmt.Sprintf("%s", rows); err != nil || got != "[{1/empty } {10/kept k}]" {
		t.Errorf("rows %s, %v", got, err)
	}
	empty, _ := one.Get("empty")
	if missing, err := one.Get("cleared"); err != nil || missing != nil || empty == nil {
		t.Errorf("a missing value is %v (%v), and an empty one %v", missing, err, empty)
	}
	check(t, errors.Join(folder.Close(), recovered.Close()))
}

func TestJSONCarriesItsVersion(t *testing.T) {
	var got []int
	wantError(t, storage.DecodeJSON(storage.EncodeJSON(3, []int{7}), 2, "it", &got), storage.ErrNewerFormat)
	for _, damaged := range []string{"", "\x00[7]", "\x01[7"} {
		wantError(t, storage.DecodeJSON([]byte(damaged), 2, "it", &got), storage.ErrCorrupt)
	}
	if err := storage.DecodeJSON(storage.EncodeJSON(1, []int{7}), 2, "it", &got); err != nil || fmt.Sprint(got) != "[7]" {
		t.Fatalf("an older version gave %v, %v", got, err)
	}
}
