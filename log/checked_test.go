package log

import (
	"bytes"
	"testing"

	"github.com/sillage-io/sillage/storage/crashfs"
)

func FuzzReadChecked(f *testing.F) {
	s := newSample(f)
	f.Add(uint8(0), uint16(8), []byte{0x7f, 0xff, 0xff, 0xff})
	f.Add(uint8(0), uint16(12), []byte{1})
	f.Add(uint8(1), uint16(0), make([]byte, indexEntryBytes))
	f.Add(uint8(2), uint16(3), []byte{0})
	f.Fuzz(func(t *testing.T, file uint8, position uint16, junk []byte) {
		want := s.segments[0].segment.extents()[file%3]
		written, err := crashfs.ReadFile(s.disk.(*crashfs.FS), s.segments[0].Files()[file%3])
		check(t, err)
		harmed := bytes.Clone(written)
		copy(harmed[int(position)%len(harmed):], junk)
		source := func(_ string, position int64, length int) ([]byte, error) {
			return bytes.Clone(harmed[position:][:length]), nil
		}
		for at := (progress{}); err == nil && at.position < want.sizeBytes; {
			_, at, err = want.readChecked(source, at)
		}
		if (err == nil) != bytes.Equal(harmed, written) {
			t.Fatalf("got %v", err)
		}
	})
}
