package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Binary returns the path of the broker binary, which it builds once per
// process. SILLAGE_TEST_BINARY names one to use instead.
func Binary() (string, error) {
	if path := os.Getenv("SILLAGE_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return buildBinary()
}

// ModuleRoot returns the top folder of the repository, found from the working
// directory. It also works from a test module nested in the repository.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "tests", "harness", "pom.xml")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is not inside the Sillage repository")
		}
		dir = filepath.Dir(dir)
	}
}

var buildBinary = sync.OnceValues(func() (string, error) { return TaggedBinary("") })

// TaggedBinary builds the broker with build tags and more flags of `go build`, anew at each call.
func TaggedBinary(tags string, flags ...string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	dir, err := TempDir("bin")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "broker")
	args := append([]string{"build", "-buildvcs=false", "-tags=" + tags, "-o", path}, flags...)
	build := Command(context.Background(), "go", append(args, "./cmd/broker")...)
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the broker: %w\n%s", err, output)
	}
	return path, dependOnSources(root)
}

// dependOnSources lists the broker's source folders. The go command notes what
// a test opens, so a cached result is dropped when the broker changes.
func dependOnSources(root string) error {
	list := Command(context.Background(), "go", "list", "-buildvcs=false", "-deps",
		"-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/broker")
	list.Dir = root
	output, err := list.Output()
	if err != nil {
		return fmt.Errorf("list the broker's packages: %w", err)
	}
	for dir := range strings.Lines(string(output)) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	_, err = os.Stat(filepath.Join(root, "go.mod"))
	return err
}
