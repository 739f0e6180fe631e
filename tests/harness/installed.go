package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// Installed returns the path of something that .ci/install puts in the cache folder.
func Installed(t testing.TB, path string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err == nil {
		path = filepath.Join(cache, "sillage", path)
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Fatalf("%v (bash .ci/install installs it)", err)
	}
	return path
}
