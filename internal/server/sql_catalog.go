package server

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/protocol"
)

const jobIDLength = 12

func (s *Server) answerCatalog(ctx context.Context, from caller, request *catalog.Request) (reply catalog.Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, catalogPatience)
	defer cancel()
	origin := catalog.Origin{Principal: from.principal, Host: from.host, CreatedMs: wallclock.Now().UnixMilli(), Nonce: request.Nonce}
	switch request.Action {
	case catalog.ListTables:
		reply.Tables = s.listTables(from, request.Name)
	case catalog.CreateTable:
		request.Table.Origin = origin
		err = s.createTable(ctx, from, &request.Table)
	case catalog.DropTable:
		err = s.dropTable(ctx, from, request.Name)
	case catalog.ListJobs:
		reply.Jobs = s.listJobs(ctx, from, request.Name)
	case catalog.CreateJob, catalog.CheckJob:
		job := &request.Job
		job.ID, job.Wanted, job.Origin = strings.ToLower(rand.Text()[:jobIDLength]), catalog.Running, origin
		err = s.createJob(ctx, from, job, request.Action == catalog.CheckJob)
	case catalog.PauseJob:
		err = s.steerJob(ctx, from, request.Name, catalog.Paused)
	case catalog.ResumeJob:
		err = s.steerJob(ctx, from, request.Name, catalog.Running)
	case catalog.DropJob:
		err = s.steerJob(ctx, from, request.Name, catalog.Dropping)
	default:
		err = protocol.Errorf(kerr.InvalidRequest, "the catalog has no action %.100q", request.Action)
	}
	return reply, err
}

func guardOf(name string) acl.Resource { return acl.Group(catalog.Guard(name)) }

// require is authorize with the resource's name in the message, for one that the caller named.
func (s *Server) require(from caller, operation acl.Operation, resource acl.Resource) error {
	if s.authorize(from, operation, resource) == nil {
		return nil
	}
	return protocol.Errorf(denialCode(resource.Type), "%.200s lacks the permission %s on the %s %.300q", from.principal, operation, resource.Type, resource.Name)
}

func (s *Server) listTables(from caller, only string) (tables []catalog.Table) {
	for _, table := range s.member.Image().SQLTables() {
		if only != "" && table.Name != only || !s.permits(from, acl.Describe, acl.Topic(table.Topic)) {
			continue
		}
		listed := *table
		if listed.Origin.Host = ""; only == "" {
			listed.SQL = ""
		}
		tables = append(tables, listed)
	}
	return tables
}

func (s *Server) createTable(ctx context.Context, from caller, table *catalog.Table) error {
	if err := table.Check(); err != nil {
		return err
	}
	// Names are shared, so whoever may take one decides where the others' statements read and write.
	if err := s.require(from, acl.AlterConfigs, guardOf(table.Name)); err != nil {
		return err
	}
	if err := s.require(from, acl.Describe, acl.Topic(table.Topic)); err != nil {
		return err
	}
	return s.member.Update(ctx, func(draft *metadata.Draft) error {
		switch existing := draft.Image().SQLTable(table.Name); {
		case existing != nil && existing.Origin.Nonce == table.Origin.Nonce:
		case existing != nil:
			return protocol.Errorf(catalog.ErrExists, "table %q already exists", table.Name)
		case len(draft.Image().SQLTables()) >= catalog.MaxTables:
			return protocol.Errorf(kerr.PolicyViolation, "the cluster has %d tables, which is the limit: drop some", catalog.MaxTables)
		default:
			draft.SetSQLTable(table.Name, table)
		}
		return nil
	})
}

func (s *Server) dropTable(ctx context.Context, from caller, name string) error {
	return s.member.Update(ctx, func(draft *metadata.Draft) error {
		table := draft.Image().SQLTable(name)
		if table == nil || table.Origin.Principal != from.principal {
			if err := s.require(from, acl.Delete, guardOf(name)); err != nil {
				return err
			}
		}
		if table == nil {
			return protocol.Errorf(catalog.ErrNotFound, "there is no table %.200q", name)
		}
		draft.SetSQLTable(name, nil)
		return nil
	})
}

func (s *Server) listJobs(ctx context.Context, from caller, only string) []catalog.Status {
	statuses := s.jobStatuses(ctx, slices.DeleteFunc(s.member.Image().SQLJobs(), func(job *catalog.Job) bool {
		return only != "" && job.Name != only || job.Origin.Principal != from.principal && !s.permits(from, acl.Describe, guardOf(job.Name))
	}))
	for i := range statuses {
		job := &statuses[i].Job
		if job.Origin.Host = ""; only == "" {
			job.SQL, job.Tables = "", nil
		}
		if slices.ContainsFunc(job.Reads, func(topic string) bool { return !s.permits(from, acl.Read, acl.Topic(topic)) }) {
			for w := range statuses[i].Workers {
				statuses[i].Workers[w].LastBad = ""
			}
		}
	}
	return statuses
}

func (s *Server) createJob(ctx context.Context, from caller, job *catalog.Job, checkOnly bool) error {
	if err := s.admitJob(from, job); err != nil {
		return err
	}
	most := s.member.Settings().MaxSQLJobs
	return s.edit(ctx, 0, checkOnly, func(draft *metadata.Draft) error {
		switch existing := draft.Image().SQLJob(job.Name); {
		case existing != nil && existing.Origin.Nonce == job.Origin.Nonce:
		case existing != nil && existing.Wanted == catalog.Dropping:
			return errDropping(job.Name)
		case existing != nil:
			return protocol.Errorf(catalog.ErrExists, "job %q already exists", job.Name)
		case len(draft.Image().SQLJobs()) >= most:
			return protocol.Errorf(kerr.PolicyViolation, "the cluster is at its limit of %d jobs: drop one, or raise sql.max.jobs", most)
		default:
			draft.SetSQLJob(job.Name, job)
		}
		return nil
	})
}

// admitJob refuses at once a job that could only fail.
func (s *Server) admitJob(from caller, job *catalog.Job) error {
	if err := job.Check(); err != nil {
		return err
	}
	if err := s.require(from, acl.AlterConfigs, guardOf(job.Name)); err != nil {
		return err
	}
	for _, topic := range job.Reads {
		if err := s.require(from, acl.Read, acl.Topic(topic)); err != nil {
			return err
		}
	}
	if err := s.require(from, acl.Write, acl.Topic(job.Writes)); err != nil {
		return err
	}
	if err := s.jobs.host.Unable(); err != nil {
		return protocol.Errorf(kerr.PolicyViolation, "%v", err)
	}
	return nil
}

func errDropping(name string) error {
	return protocol.Errorf(kerr.InvalidRequest, "job %q is being dropped", name)
}

// steerJob says what state a job should be in, and waits for a pause or a drop to take effect.
func (s *Server) steerJob(ctx context.Context, from caller, name string, wanted catalog.State) error {
	needs := acl.AlterConfigs
	if wanted == catalog.Dropping {
		needs = acl.Delete
	}
	var steered catalog.Job
	err := s.member.Update(ctx, func(draft *metadata.Draft) error {
		job := draft.Image().SQLJob(name)
		// A creator can always stop their own job.
		if job == nil || job.Origin.Principal != from.principal || wanted == catalog.Running {
			if err := s.require(from, needs, guardOf(name)); err != nil {
				return err
			}
		}
		switch {
		case job == nil:
			return protocol.Errorf(catalog.ErrNotFound, "there is no job %.200q", name)
		case job.Wanted == catalog.Dropping && wanted != catalog.Dropping:
			return errDropping(name)
		}
		if steered = *job; job.Wanted != wanted {
			steered.Wanted = wanted
			draft.SetSQLJob(name, new(steered))
		}
		return nil
	})
	if err != nil || wanted == catalog.Running {
		return err
	}
	for pause := (backoff{}); !s.hasTakenEffect(ctx, &steered); {
		if !pause.wait(ctx, nil) {
			return protocol.Errorf(kerr.RequestTimedOut, "job %q is marked as %s, but the brokers have not finished with it yet; see SHOW JOBS", name, wanted)
		}
	}
	return nil
}

func (s *Server) hasTakenEffect(ctx context.Context, steered *catalog.Job) bool {
	job := s.member.Image().SQLJob(steered.Name)
	if job == nil || job.ID != steered.ID || job.Wanted != steered.Wanted {
		return true
	}
	return job.Wanted == catalog.Paused && s.hasStopped(ctx, job)
}
