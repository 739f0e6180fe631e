package metadata

import (
	"iter"
	"maps"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/catalog"
)

// SQLTable returns a table, or nil.
func (im *Image) SQLTable(name string) *catalog.Table { return im.sqlTables[name] }

// SQLTables returns the tables in the order of their names.
func (im *Image) SQLTables() []*catalog.Table { return inKeyOrder(im.sqlTables) }

// SQLJob returns a job, or nil.
func (im *Image) SQLJob(name string) *catalog.Job { return im.sqlJobs[name] }

// SQLJobs returns the jobs in the order of their names.
func (im *Image) SQLJobs() []*catalog.Job { return inKeyOrder(im.sqlJobs) }

// SQLJobTopics yields a job's internal topics.
func (im *Image) SQLJobTopics(job *catalog.Job) iter.Seq[*Topic] {
	return im.topicsWithPrefix(job.Prefix())
}

func inKeyOrder[V any](byName map[string]V) (values []V) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		values = append(values, byName[name])
	}
	return values
}

// SetSQLTable stores a table, or with nil removes it.
func (d *Draft) SetSQLTable(name string, table *catalog.Table) {
	d.set(change{SQLTables: map[string]*catalog.Table{name: table}})
}

// SetSQLJob stores a job, or with nil removes it.
func (d *Draft) SetSQLJob(name string, job *catalog.Job) {
	d.set(change{SQLJobs: map[string]*catalog.Job{name: job}})
}
