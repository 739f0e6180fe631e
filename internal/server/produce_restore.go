package server

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/protocol"
)

// restoreTag returns the field with which `broker restore` asks that batches keep their offsets.
func restoreTag(request *kmsg.ProduceRequest) (value []byte, present bool) {
	request.UnknownTags.Each(func(tag uint32, tagged []byte) {
		if tag == protocol.RestoreTag {
			value, present = tagged, true
		}
	})
	return value, present
}

// admitRestored passes over the topic's rules for new records, so it needs the right to alter the topic.
func (s *Server) admitRestored(from caller, topic string, tag []byte, write cluster.Write, batch protocol.Batch) (cluster.Write, error) {
	if err := s.authorize(from, acl.Alter, acl.Topic(topic)); err != nil {
		return write, err
	}
	if !bytes.Equal(tag, []byte{protocol.RestoreVersion}) {
		return write, protocol.Errorf(kerr.UnsupportedVersion, "This broker takes restores of version %d only.", protocol.RestoreVersion)
	}
	write.Batch, write.Guard = batch, batch.LastOffset()+1
	if err := protocol.CheckRestored(batch); err != nil || topic != schemaTopic {
		return write, err
	}
	return write, s.admitRestoredSchemas(from, batch)
}
