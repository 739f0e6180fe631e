package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/schema"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/protocol"
)

// loadedSchemas is the registry's state as of an offset of its log.
type loadedSchemas struct {
	leadership coordinator.Leadership
	state      *schema.State
	end        int64
}

// schemaLog reads its state from the partition, where a coordinator runs ahead of it. So the state
// has only what has committed, is loaded only when it is asked for, and follows a restore.
type schemaLog struct {
	server *Server
	log    internalLog
}

func (s *Server) leadSchemas(ctx context.Context) (schemaLog, error) {
	topic := s.member.Image().Topic(schemaTopic)
	switch {
	case s.isStopping():
		return schemaLog{}, errRegistryStopping
	case topic == nil:
		return schemaLog{}, errNoRegistryLeader
	}
	replica, err := s.member.Lead(ctx, topic, 0)
	return schemaLog{s, internalLog{internalTopic{s.member, schemaTopic}, replica}}, err
}

func (s *Server) unloadSchemasUnlessLed() {
	if loaded := s.schemas.loaded.Load(); loaded != nil {
		if log, leads := (internalTopic{s.member, schemaTopic}).Led(0); !leads || log.Leadership() != loaded.leadership {
			s.schemas.loaded.CompareAndSwap(loaded, nil)
		}
	}
}

func (l schemaLog) State(ctx context.Context) (*schema.State, error) {
	if err := l.log.Barrier(ctx); err != nil {
		return nil, err
	}
	l.server.schemas.loading.Lock()
	defer l.server.schemas.loading.Unlock()
	empty := &loadedSchemas{leadership: l.log.Leadership(), state: schema.NewState()}
	loaded := l.server.schemas.loaded.Load()
	if loaded == nil || loaded.leadership != empty.leadership {
		loaded = empty
	}
	caughtUp, hadGaps, err := l.catchUp(*loaded)
	if err == nil && hadGaps && loaded != empty { // Compaction may have taken a tombstone that this state has not seen.
		caughtUp, _, err = l.catchUp(*empty)
	}
	if err != nil {
		return nil, err
	}
	l.server.schemas.loaded.Store(&caughtUp)
	return caughtUp.state, nil
}

// catchUp outlasts the request that began it, or a long loading could be given up again and again.
func (l schemaLog) catchUp(loaded loadedSchemas) (_ loadedSchemas, hadGaps bool, _ error) {
	from, replayed := loaded.end, int64(0)
	err := l.log.readFrom(l.server.ctx, from, func(batch protocol.Batch) (err error) {
		if !batch.ChecksumOK() {
			return fmt.Errorf("the batch at offset %d of %s is damaged", batch.BaseOffset(), schemaTopic)
		}
		loaded.end, replayed = batch.LastOffset()+1, replayed+int64(batch.RecordCount())
		loaded.state, err = withBatch(loaded.state, batch)
		return err
	})
	return loaded, replayed != loaded.end-from, err
}

func withBatch(state *schema.State, batch protocol.Batch) (*schema.State, error) {
	var refused error
	err := batch.EachRecord(func(record protocol.Record) bool {
		state, refused = state.With(record)
		return refused == nil
	})
	return state, cmp.Or(refused, err)
}

func (l schemaLog) Append(ctx context.Context, records []protocol.Record) error {
	if configs := l.log.replica.Settings; configs.Delete {
		return schema.StoreError("%s would lose schemas to retention. Set its cleanup.policy to compact.", schemaTopic)
	}
	if err := awaitInSync(ctx, l.log.replica); err != nil {
		return err
	}
	if err := l.log.Append(ctx, []coordinator.Batch{{Batch: protocol.NewBatch(records)}}); err != nil {
		return fmt.Errorf("%v; %w", err, schema.ErrOutcomeUnknown)
	}
	return nil
}

// absentSchemaLog stands in for the topic until a request has something to write.
type absentSchemaLog struct{ server *Server }

var (
	emptySchemas      = schema.NewState()
	errNewSchemaTopic = errors.New(schemaTopic + " is new")
)

func (absentSchemaLog) State(context.Context) (*schema.State, error) { return emptySchemas, nil }

// Append creates the topic and fails, so that the request is sent to the topic's leader.
func (l absentSchemaLog) Append(ctx context.Context, _ []protocol.Record) error {
	broker := l.server.member.Settings()
	spec := compactedTopic(schemaTopic, 1, broker.OffsetsTopicReplicationFactor, broker.OffsetsTopicSegmentBytes)
	return cmp.Or(l.server.ensureInternalTopic(ctx, spec), errNewSchemaTopic)
}

// admitRestoredSchemas lets `broker restore` write the registry's topic, with only records that the registry can read.
func (s *Server) admitRestoredSchemas(from caller, batch protocol.Batch) error {
	if err := s.authorize(from, acl.AlterConfigs, acl.Cluster()); err != nil {
		return err
	}
	if _, err := withBatch(emptySchemas, batch); err != nil {
		return protocol.Errorf(kerr.InvalidRecord, "%v", err)
	}
	return nil
}
