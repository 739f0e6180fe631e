package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	job            = "nexmark"
	commitInterval = 100 * time.Millisecond
)

type engine string

const (
	sillage      engine = "sillage"
	sillageSQL   engine = "sql"
	kafkaStreams engine = "kafka-streams"
)

var engines = []engine{sillage, sillageSQL, kafkaStreams}

func (e engine) String() string { return string(e) }

// command returns the command line of a worker.
func (p *plan) command(e engine, q query, broker, stateDir string) ([]string, error) {
	if e != kafkaStreams {
		self, err := os.Executable()
		return []string{self, workerArgument, string(e), q.name, broker, stateDir, p.profiles}, err
	}
	classpath, err := compileJava()
	if err != nil {
		return nil, err
	}
	temp, err := harness.TempDir("java")
	// A compiler thread that has ended could not be told from the others.
	return slices.Concat([]string{"java", "-XX:-UseDynamicNumberOfCompilerThreads", "-Djava.io.tmpdir=" + temp}, strings.Fields(p.jvmFlags),
		[]string{
			"-cp", classpath, "Nexmark", q.name, "application.id=" + job, "bootstrap.servers=" + broker, "state.dir=" + stateDir,
			"processing.guarantee=exactly_once_v2", fmt.Sprint("commit.interval.ms=", commitInterval.Milliseconds()),
			"group.instance.id=only", // a restart then does not wait for the killed member's session to end
		}, strings.Fields(p.streamsSettings)), err
}

var compileJava = sync.OnceValues(func() (classpath string, _ error) {
	jars, err := harness.KafkaClasspath()
	if err != nil {
		return "", err
	}
	root, err := harness.ModuleRoot()
	if err != nil {
		return "", err
	}
	classes, err := harness.TempDir("classes")
	if err != nil {
		return "", err
	}
	javac := harness.Command(context.Background(), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", classes,
		filepath.Join(root, "tests", "nexmark", "Nexmark.java"))
	if output, err := javac.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile Nexmark.java: %w\n%s", err, output)
	}
	return classes + string(os.PathListSeparator) + jars, nil
})

// compilerTime is the CPU time of a JVM's just-in-time compilers, which a longer warm-up would have spent earlier.
func compilerTime(pid int) (total time.Duration, _ error) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		if name, _ := os.ReadFile(thread + "/comm"); !strings.Contains(string(name), "CompilerThre") { // it may have ended
			continue
		}
		text, err := os.ReadFile(thread + "/schedstat")
		if err != nil {
			return 0, err
		}
		var nanoseconds int64
		if _, err := fmt.Sscan(string(text), &nanoseconds); err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	return total, err
}
