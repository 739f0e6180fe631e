package storage

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// ErrKafkaData marks a folder that belongs to Apache Kafka.
var ErrKafkaData = errors.New("holds Apache Kafka's data")

var kafkaNames = []string{
	"meta.properties",
	"bootstrap.checkpoint",
	"__cluster_metadata-0",
	".kafka_cleanshutdown",
	"cleaner-offset-checkpoint",
	"log-start-offset-checkpoint",
	"recovery-point-offset-checkpoint",
	"replication-offset-checkpoint",
}

// Kafka adds the suffix to a partition that it is deleting or moving.
var kafkaPartitionFolder = regexp.MustCompile(`^[\w.-]+-\d+(\.\w+-(delete|future|stray))?$`)

// findKafkaData returns the first of dir's names that Kafka wrote, if there is one.
func findKafkaData(fsys FS, dir string, names []string) (name string, found bool) {
	for _, name := range names {
		if slices.Contains(kafkaNames, name) {
			return name, true
		}
		if !kafkaPartitionFolder.MatchString(name) {
			continue
		}
		files, _ := fsys.List(filepath.Join(dir, name)) // what cannot be listed is no partition
		if slices.ContainsFunc(files, func(file string) bool { return strings.HasSuffix(file, ".log") }) {
			return name, true
		}
	}
	return "", false
}
