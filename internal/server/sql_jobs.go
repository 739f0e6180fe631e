package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/host"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// jobsFolder is the part of the data folder that holds the state of jobs.
	jobsFolder = "jobs"
	// catalogPatience is within the command line's default timeout.
	catalogPatience = 12 * time.Second
	statusPatience  = 2 * time.Second
)

// sqlJobs is this broker's part in the cluster's jobs.
type sqlJobs struct {
	host     *host.Host
	workers  cluster.Service[struct{}, map[string]catalog.Worker]
	dropping sync.Map // by id, those that this broker is clearing away
}

func (s *Server) startJobs() {
	s.guests = cluster.NewTunnels(s.member, peer.ServeGuest, s.welcome)
	s.jobs.host = host.New(host.Config{
		Command: s.config.JobCommand, Dir: filepath.Join(s.member.Folder().Path, jobsFolder), Logger: s.logger,
		Broker: s.member.ID(), Seed: s.guestSeed(), Connect: s.connectJob, MinSession: s.member.Settings().GroupMinSessionTimeout,
		MemoryBytes: func() int64 { return s.member.Settings().SQLJobMemoryBytes },
		MaxQueries:  func() int { return s.member.Settings().MaxConsoleQueries },
	})
	s.jobs.workers = cluster.NewService(s.member, peer.DescribeWorkers, func(context.Context, struct{}) map[string]catalog.Worker {
		return s.jobs.host.Workers()
	})
	s.config.Metrics.Read(s.jobs.host.ReadMetrics)
	s.followLeadership(s.followJobs)
}

// StopJobs lets this broker's workers commit and leave, while it still serves them.
func (s *Server) StopJobs() { s.jobs.host.Close() }

func guestOf(job *catalog.Job) Guest {
	return Guest{Principal: job.Origin.Principal, Host: job.Origin.Host, Owns: job.Prefix()}
}

func (s *Server) connectJob(ctx context.Context, job *catalog.Job, address string, socket net.Conn) error {
	return s.connector(guestOf(job))(ctx, address, socket)
}

// RunQuery runs a script of the console in a child process, with a guest's rights.
func (s *Server) RunQuery(ctx context.Context, guest Guest, query host.Query, take func(json.RawMessage) error) error {
	return s.jobs.host.RunQuery(ctx, query, s.connector(guest), take)
}

func (s *Server) connector(guest Guest) host.Connector {
	return func(ctx context.Context, address string, socket net.Conn) error {
		if address != host.RegistryAddress {
			return s.connect(ctx, guest, address, socket)
		}
		s.config.ServeHTTP(guest, socket)
		return nil
	}
}

func (s *Server) followJobs() {
	jobs := s.member.Image().SQLJobs()
	s.jobs.host.Follow(jobs)
	for _, job := range jobs {
		// It is harmless if two brokers take themselves for the controller.
		if job.Wanted != catalog.Dropping || s.member.View().Controller() != s.member.ID() {
			continue
		}
		if _, begun := s.jobs.dropping.LoadOrStore(job.ID, true); !begun {
			s.background(func() { s.finishDropping(job) })
		}
	}
}

func hasJob(image *metadata.Image, job *catalog.Job) bool {
	current := image.SQLJob(job.Name)
	return current != nil && current.ID == job.ID
}

func (s *Server) finishDropping(job *catalog.Job) {
	defer s.jobs.dropping.Delete(job.ID)
	for pause := (backoff{}); hasJob(s.member.Image(), job) && pause.wait(s.ctx, nil); {
		if err := s.clearJob(job); err != nil {
			s.logger.Debug("a dropped job cannot be cleared away yet", "job", job.Name, "error", err)
		}
	}
}

func (s *Server) clearJob(job *catalog.Job) error {
	ctx, cancel := context.WithTimeout(s.ctx, catalogPatience)
	defer cancel()
	if !s.hasStopped(ctx, job) {
		return errors.New("a worker is still running")
	}
	if err := s.deleteJobGroup(ctx, job); err != nil {
		return fmt.Errorf("delete its group: %w", err)
	}
	return s.member.Update(ctx, func(draft *metadata.Draft) (err error) {
		if hasJob(draft.Image(), job) {
			for topic := range draft.Image().SQLJobTopics(job) {
				err = errors.Join(err, draft.DeleteTopic(topic.Name))
			}
			draft.SetSQLJob(job.Name, nil)
		}
		return err
	})
}

// deleteJobGroup fails until the sessions of workers that were killed have run out.
func (s *Server) deleteJobGroup(ctx context.Context, job *catalog.Job) error {
	client, err := kgo.NewClient(s.ClientOptions(guestOf(job))...)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err = kadm.NewClient(client).DeleteGroup(ctx, job.Prefix()); errors.Is(err, kerr.GroupIDNotFound) {
		return nil
	}
	return err
}

// hasStopped reports whether every running broker says that it has no process for a job, nor any state if that is dropped.
func (s *Server) hasStopped(ctx context.Context, job *catalog.Job) bool {
	status := s.jobStatuses(ctx, []*catalog.Job{job})[0]
	if slices.ContainsFunc(status.Silent, s.member.View().Live) {
		return false
	}
	return len(status.Workers) == 0 || job.Wanted == catalog.Paused && status.Count(catalog.Paused) == len(status.Workers)
}

// jobStatuses asks every broker for its workers.
func (s *Server) jobStatuses(ctx context.Context, jobs []*catalog.Job) []catalog.Status {
	if len(jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	view := s.member.View()
	brokers := view.Brokers()
	answers := make([]map[string]catalog.Worker, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		if view.Live(broker.ID) {
			asking.Go(func() { answers[i], _ = s.jobs.workers.Call(ctx, broker.ID, struct{}{}) }) // One that fails is listed as silent.
		}
	}
	asking.Wait()
	statuses := make([]catalog.Status, len(jobs))
	for j, job := range jobs {
		status := &statuses[j]
		status.Job = *job
		for i, workers := range answers {
			if worker, has := workers[job.ID]; has {
				status.Workers = append(status.Workers, worker)
			} else if workers == nil {
				status.Silent = append(status.Silent, brokers[i].ID)
			}
		}
	}
	return statuses
}
