// Package catalog describes a cluster's SQL tables and jobs, and how clients ask a broker about them.
// Brokers keep statements as text and never parse them. It is not offered to other programs.
package catalog

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// MaxTables bounds the tables of a cluster. A setting bounds its jobs.
	MaxTables = 1000

	maxTableNameBytes = 128
	maxTableBytes     = 64 << 10
	// maxJobBytes covers a job's statement with the definitions of its tables.
	maxJobBytes = 512 << 10

	prefixMark = "_sql-"
)

// Origin is how a table or a job came to be. The broker fills it in.
type Origin struct {
	Principal string `json:"principal"`
	// Host is the address that the creator connected from. ACLs take it for the job's.
	Host      string `json:"host"`
	CreatedMs int64  `json:"createdMs"`
	// Nonce is that of the request, so that a retry is not refused as a duplicate.
	Nonce uint64 `json:"nonce"`
}

// Table gives a topic's records columns.
type Table struct {
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	SQL    string `json:"sql,omitempty"`
	Origin Origin `json:"origin"`
}

// Check says what is wrong with a table that a client sent.
func (t *Table) Check() error {
	switch {
	case t.Name == "" || len(t.Name) > maxTableNameBytes || !utf8.ValidString(t.Name):
		return protocol.Errorf(kerr.InvalidRequest, "a table's name is 1 to %d bytes of UTF-8", maxTableNameBytes)
	case len(t.SQL)+len(t.Topic) > maxTableBytes:
		return protocol.Errorf(kerr.InvalidRequest, "the definition of table %q is over the limit of %d bytes", t.Name, maxTableBytes)
	}
	return nil
}

// State is what a job, or one of its workers, is doing.
type State string

// The catalog holds one of the first three, which is what was asked for.
const (
	Running  State = "running"
	Paused   State = "paused"
	Dropping State = "dropping"
	Starting State = "starting"
	Failing  State = "failing"
)

// Job is an INSERT that the brokers run.
type Job struct {
	Name string `json:"name"`
	SQL  string `json:"sql,omitempty"`
	// Tables are the definitions that SQL was checked against. They stay as they were.
	Tables []string `json:"tables,omitempty"`
	// Reads, Writes and Mode are the client's word on SQL. They grant nothing: ACLs are checked as the job runs.
	Reads  []string `json:"reads"`
	Writes string   `json:"writes"`
	Mode   string   `json:"mode"`

	// ID is random, so a job shares nothing with an earlier one of its name.
	ID     string `json:"id"`
	Wanted State  `json:"wanted"`
	Origin Origin `json:"origin"`
}

// A job's name has no '-', so that no job's Prefix begins another's.
var jobName = regexp.MustCompile(`^[A-Za-z0-9_]{1,60}$`)

// Check says what is wrong with a job that a client sent.
func (j *Job) Check() error {
	if !jobName.MatchString(j.Name) {
		return protocol.Errorf(kerr.InvalidRequest, "a job's name is 1 to 60 letters, digits or '_', which %.100q is not", j.Name)
	}
	if len(j.SQL)+len(j.Writes)+len(j.Mode)+len(strings.Join(j.Tables, ";"))+len(strings.Join(j.Reads, ",")) > maxJobBytes {
		return protocol.Errorf(kerr.InvalidRequest, "job %q, with the definitions of its tables, is over the limit of %d bytes", j.Name, maxJobBytes)
	}
	return nil
}

// Prefix names the job's pipeline. Its internal topics, its group and its transactional ids all begin with it.
func (j *Job) Prefix() string { return prefixMark + j.Name + "-" + j.ID }

// Guard is the group whose ACLs decide who may create, see and drop the table or job of a name.
func Guard(name string) string { return "sql-" + name }

// IsPrefix reports whether a name could be some job's Prefix.
func IsPrefix(name string) bool { return strings.HasPrefix(name, prefixMark) }
