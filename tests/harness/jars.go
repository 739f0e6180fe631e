package harness

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

//go:embed pom.xml
var pom []byte

//go:embed log4j2.properties
var logConfig []byte

// KafkaClasspath returns a Java class path with Apache Kafka 4.4's server,
// clients, tools, Streams and Connect, fetched by Jars.
func KafkaClasspath() (string, error) { return fetchKafka() }

// KafkaTool returns a command that runs one of Kafka's tool classes, such as
// org.apache.kafka.tools.TopicCommand, as its script in bin/ would.
func KafkaTool(ctx context.Context, class string, args ...string) (*exec.Cmd, error) {
	common, err := javaFlags()
	if err != nil {
		return nil, err
	}
	return Command(ctx, "java", slices.Concat([]string{"-Xmx512M"}, common, []string{class}, args)...), nil
}

func javaFlags() ([]string, error) {
	classpath, err := KafkaClasspath()
	if err != nil {
		return nil, err
	}
	// A killed JVM leaves its unpacked compression libraries behind.
	temp, err := TempDir("java")
	if err != nil {
		return nil, err
	}
	return []string{"-Djava.io.tmpdir=" + temp, "-cp", classpath}, nil
}

var fetchKafka = sync.OnceValues(func() (string, error) {
	libs, err := Jars("kafka", pom)
	if err != nil {
		return "", err
	}
	return Classpath(libs), nil
})

// Classpath returns the Java class path of a folder from Jars.
func Classpath(libs string) string {
	return libs + string(os.PathListSeparator) + filepath.Join(libs, "*")
}

// Jars returns a folder with the jars that a Maven project file needs at run time, and a log4j2.properties
// that sends warnings to standard error. The first call on a machine fetches them with mvn into the user's cache folder.
func Jars(name string, pom []byte) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(slices.Concat(pom, logConfig))
	dir := filepath.Join(cache, "sillage", fmt.Sprintf("%s-%x", name, digest[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(dir, "lock"))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}

	libs := filepath.Join(dir, "libs")
	if _, err := os.Stat(libs); err != nil {
		if err := downloadJars(pom, dir, libs); err != nil {
			return "", fmt.Errorf("fetch the jars of %s with mvn (Maven and Java 17 or later are needed): %w", name, err)
		}
	}
	return libs, nil
}

// downloadJars fills a staging folder and renames it, so that libs is whole or absent.
func downloadJars(pom []byte, dir, libs string) error {
	staging, pomPath := filepath.Join(dir, "staging"), filepath.Join(dir, "pom.xml")
	if err := errors.Join(os.RemoveAll(staging), os.WriteFile(pomPath, pom, 0o644)); err != nil {
		return err
	}
	mvn := Command(context.Background(), "mvn", "--batch-mode", "--quiet", "--file", pomPath,
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+staging)
	if output, err := mvn.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	if err := os.WriteFile(filepath.Join(staging, "log4j2.properties"), logConfig, 0o644); err != nil {
		return err
	}
	return os.Rename(staging, libs)
}
