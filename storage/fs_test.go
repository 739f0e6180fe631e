package storage_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var check = expect.NoError

var wantError = expect.Error

// onBoth runs a test on the real file system and on the fake, which must behave alike.
func onBoth(t *testing.T, test func(t *testing.T, fsys storage.FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, storage.OS(), t.TempDir()) })
	t.Run("crashfs", func(t *testing.T) {
		fsys := crashfs.New()
		check(t, fsys.MkdirAll("/test"))
		test(t, fsys, "/test")
	})
}

func create(t *testing.T, fsys storage.FS, name string, mode storage.Mode, contents []byte) storage.File {
	t.Helper()
	file, err := fsys.Open(name, storage.Create|mode)
	check(t, err)
	t.Cleanup(func() { _ = file.Close() })
	check(t, file.WriteVectorAt([][]byte{contents}, 0))
	return file
}

func files(t *testing.T, fsys storage.FS, dir string) map[string]string {
	t.Helper()
	found, err := crashfs.Files(fsys, dir)
	check(t, err)
	return found
}

func randomBytes(seed byte, count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestContentsFollowAModel(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		random := rand.New(rand.NewPCG(1, 0))
		file := create(t, fsys, dir+"/f", 0, nil)
		var model []byte
		growTo := func(size int) { model = append(model, make([]byte, max(0, size-len(model)))...) }
		for step := range 500 {
			offset, data := random.IntN(5000), randomBytes(byte(step), 1+random.IntN(2000))
			if random.IntN(3) == 0 {
				check(t, file.Truncate(int64(offset)))
				growTo(offset)
				model = model[:offset]
			} else {
				// Up to 2,000 parts, which is more than one system call takes.
				parts := append(slices.Collect(slices.Chunk(data, 1+random.IntN(3))), nil)
				check(t, file.WriteVectorAt(parts, int64(offset)))
				growTo(offset + len(data))
				copy(model[offset:], data)
			}
			offset = random.IntN(len(model) + 10)
			got := bytes.Repeat([]byte{1}, 1+random.IntN(5000))
			n, err := file.ReadAt(got, int64(offset))
			want := model[min(offset, len(model)):min(offset+len(got), len(model))]
			if !bytes.Equal(got[:n], want) || errors.Is(err, io.EOF) != (n < len(got)) {
				t.Fatalf("step %d: read %d bytes with error %v, want %d others", step, n, err, len(want))
			}
			if size, err := file.Size(); err != nil || size != int64(len(model)) {
				t.Fatalf("step %d: size %d (%v), want %d", step, size, err, len(model))
			}
		}
	})
}

func TestNames(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		_, err := fsys.Open(dir+"/a", storage.Existing)
		wantError(t, err, fs.ErrNotExist)
		_, err = fsys.Open(dir+"/missing/a", storage.Create)
		wantError(t, err, fs.ErrNotExist)
		_, err = fsys.List(dir + "/missing")
		wantError(t, err, fs.ErrNotExist)
		wantError(t, fsys.Remove(dir+"/a"), fs.ErrNotExist)
		wantError(t, fsys.Rename(dir+"/a", dir+"/b"), fs.ErrNotExist)
		wantError(t, fsys.SyncDir(dir+"/missing"), fs.ErrNotExist)
		check(t, fsys.RemoveAll(dir+"/missing"))

		create(t, fsys, dir+"/b", 0, []byte("replaced"))
		create(t, fsys, dir+"/a", 0, []byte("one"))
		create(t, fsys, dir+"/a", 0, []byte("O"))
		check(t, fsys.MkdirAll(dir+"/x/y"))
		if names, err := fsys.List(dir); err != nil || !slices.Equal(names, []string{"a", "b", "x"}) {
			t.Fatalf("listed %q, %v", names, err)
		}
		wantError(t, fsys.Link(dir+"/a", dir+"/b"), fs.ErrExist)
		if fsys.MkdirAll(dir+"/a") == nil || fsys.Remove(dir+"/x") == nil {
			t.Fatal("made a folder over a file, or removed one that is not empty")
		}
		check(t, fsys.Rename(dir+"/a", dir+"/b"))
		check(t, fsys.Link(dir+"/b", dir+"/x/y/c"))
		create(t, fsys, dir+"/b", 0, []byte("ON"))
		check(t, fsys.Rename(dir+"/x", dir+"/z"))
		check(t, fsys.SyncDir(dir))
		want := map[string]string{dir + "/b": "ONe", dir + "/z/": "", dir + "/z/y/": "", dir + "/z/y/c": "ONe"}
		if got := files(t, fsys, dir); !maps.Equal(got, want) {
			t.Fatalf("found %q, want %q", got, want)
		}
		check(t, fsys.RemoveAll(dir+"/z"))
		check(t, fsys.RemoveAll(dir+"/b"))
		if got := files(t, fsys, dir); len(got) != 0 {
			t.Fatalf("%q is left", got)
		}
		if total, usable, err := fsys.Space(dir); err != nil || usable <= 0 || usable > total {
			t.Fatalf("%d of %d bytes are usable, %v", usable, total, err)
		}
	})
}

func TestOpenFileOutlivesItsNameButNotClose(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		file := create(t, fsys, dir+"/f", 0, []byte("kept"))
		check(t, fsys.Remove(dir+"/f"))
		check(t, file.WriteBack(0, 4))
		file.DropCache(0, 4)
		var got bytes.Buffer
		check(t, file.SendTo(&got, 1, 3))
		if got.String() != "ept" {
			t.Fatalf("read %q", got.String())
		}
		wantError(t, file.SendTo(io.Discard, 1, 4), io.ErrUnexpectedEOF)
		check(t, file.Close())
		wantError(t, file.Sync(), fs.ErrClosed)
		wantError(t, file.WriteVectorAt([][]byte{{1}}, 0), fs.ErrClosed)
		wantError(t, file.SendTo(io.Discard, 0, 1), fs.ErrClosed)
	})
}

func TestDirect(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		data := storage.AlignedBuffer(3 * storage.BlockSize)
		copy(data, randomBytes(1, len(data)))
		file := create(t, fsys, dir+"/f", storage.Direct, data)
		check(t, file.Sync())
		got := storage.AlignedBuffer(len(data))
		n, err := file.ReadAt(got, storage.BlockSize)
		if !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], data[storage.BlockSize:]) {
			t.Fatalf("read %d bytes, %v", n, err)
		}
	})
}

func TestLockIsExclusiveUntilClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir + "/lock")
			check(t, err)
			_, err = fsys.Lock(dir + "/lock")
			wantError(t, err, storage.ErrInUse)
			check(t, lock.Close())
		}
	})
}

// socketPair has small buffers, so that a sender has to wait for its reader.
func socketPair(t *testing.T) (sender, receiver *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	sender, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	check(t, err)
	receiver, err = listener.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(sender.Close(), receiver.Close())) })
	check(t, errors.Join(listener.Close(), sender.SetWriteBuffer(128<<10), receiver.SetReadBuffer(128<<10)))
	return sender, receiver
}

func TestSendToSockets(t *testing.T) {
	data := randomBytes(2, 4<<20)
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		file := create(t, fsys, dir+"/f", 0, data)
		var group errgroup.Group
		for i := range 4 {
			sender, receiver := socketPair(t)
			from, to := i*1001, len(data)-i
			group.Go(func() error {
				return errors.Join(file.SendTo(sender, int64(from), int64(to-from)), sender.CloseWrite())
			})
			group.Go(func() error {
				got, err := io.ReadAll(receiver)
				if !bytes.Equal(got, data[from:to]) {
					t.Errorf("reader %d got %d bytes that are not its range", i, len(got))
				}
				return err
			})
		}
		check(t, group.Wait())

		stalled, _ := socketPair(t)
		wantError(t, file.SendTo(stalled, int64(len(data)-1), 2), io.ErrUnexpectedEOF)
		check(t, stalled.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
		wantError(t, file.SendTo(stalled, 0, int64(len(data))), os.ErrDeadlineExceeded)
	})
}

func TestSendToCopiesWhereSendfileIsRefused(t *testing.T) {
	dir := t.TempDir()
	file := create(t, storage.OS(), dir+"/from", 0, []byte("payload"))
	appendOnly, err := os.OpenFile(dir+"/to", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(t, err)
	check(t, errors.Join(file.SendTo(appendOnly, 3, 4), appendOnly.Close()))
	if got := files(t, storage.OS(), dir)[dir+"/to"]; got != "load" {
		t.Fatalf("copied %q", got)
	}
}
