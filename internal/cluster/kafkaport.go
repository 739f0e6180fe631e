package cluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const kafkaProbeTimeout = time.Second

// refuseKafkaPorts fails if an address given for a peer port is one for clients. To a peer's
// greeting such a port is merely silent, like a broker that is worth waiting for.
func refuseKafkaPorts(ctx context.Context, addresses []string) error {
	var probing errgroup.Group
	for _, address := range addresses {
		probing.Go(func() error {
			if speaksKafka(ctx, address) {
				return fmt.Errorf("%s is a port for Kafka clients, not a peer port: give the address of that broker's --peer-listen", address)
			}
			return nil
		})
	}
	return probing.Wait()
}

func speaksKafka(ctx context.Context, address string) bool {
	dialer := net.Dialer{Deadline: time.Now().Add(kafkaProbeTimeout)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(dialer.Deadline)
	correlationID := rand.Int32()
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ApiVersionsRequest{}, correlationID)); err != nil {
		return false
	}
	var sizeAndID [8]byte
	_, err = io.ReadFull(conn, sizeAndID[:])
	return err == nil && int32(binary.BigEndian.Uint32(sizeAndID[4:])) == correlationID
}
