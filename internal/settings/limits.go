package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limits are the settings that bound what clients can take of a broker.
type Limits struct {
	MaxConnections, MaxConnectionsPerIP int
	// MaxConnectionsByHost has host names and IP addresses as they were given.
	MaxConnectionsByHost map[string]int
	RequestArrivalTime   time.Duration // not positive: no limit
	RequestMemoryBytes   int64         // not positive: no limit
	MaxPartitions        int
	DiskReserveBytes     int64 // 0 when not set: the size of the file system decides

	MaxConsoleQueries int
	MaxSQLJobs        int
	SQLJobMemoryBytes int64

	ByteQuota, MutationQuota QuotaWindows
}

// QuotaWindows are how Kafka says how far a client may run ahead of its quota.
type QuotaWindows struct {
	Count int64
	Size  time.Duration
}

var limitSettings = []typedSetting{
	{definition{"console.max.queries", typeInt, "4", between(0, 64), "The most SQL scripts that one broker's console runs at once, each in a process of up to sql.job.memory.bytes."},
		anyTime, func(b *Broker, v value) { b.MaxConsoleQueries = int(v.int64()) }},
	{definition{"controller.quota.window.num", typeInt, "11", atLeast(1), "A client may use this many windows of its controller_mutation_rate at once."},
		atStart, func(b *Broker, v value) { b.MutationQuota.Count = v.int64() }},
	{definition{"controller.quota.window.size.seconds", typeInt, "1", atLeast(1), "The length of those windows."},
		atStart, func(b *Broker, v value) { b.MutationQuota.Size = v.duration(time.Second) }},
	{definition{"disk.reserve.bytes", typeLong, noDefault, atLeast(1 << 20), "The free space below which producers are refused. Unless set, 256 MiB or a tenth of the file system, whichever is less."},
		atStart, func(b *Broker, v value) { b.DiskReserveBytes = v.int64() }},
	{definition{"max.connections", typeInt, maxInt, atLeast(0), "The most client connections, over all listeners. Further ones wait. The limit on open files lowers it."},
		anyTime, func(b *Broker, v value) { b.MaxConnections = int(v.int64()) }},
	{definition{"max.connections.per.ip", typeInt, maxInt, atLeast(0), "The most connections from one address. Further ones are closed."},
		anyTime, func(b *Broker, v value) { b.MaxConnectionsPerIP = int(v.int64()) }},
	{definition{"max.connections.per.ip.overrides", typeString, "", func(v value) error { _, err := v.hostCounts(); return err }, "That limit for particular hosts, as HOST:COUNT with commas between."},
		anyTime, func(b *Broker, v value) { b.MaxConnectionsByHost, _ = v.hostCounts() }},
	{definition{"max.partitions", typeInt, "500000", atLeast(1), "The most partitions in the cluster. Internal topics count, but are never refused."},
		anyTime, func(b *Broker, v value) { b.MaxPartitions = int(v.int64()) }},
	{definition{"queued.max.request.bytes", typeLong, "268435456", nil, "The memory that requests in flight and their replies may hold; -1 for no limit."},
		atStart, func(b *Broker, v value) { b.RequestMemoryBytes = v.int64() }},
	{definition{"quota.window.num", typeInt, "11", atLeast(1), "A client may use one window fewer than this of its byte rates at once."},
		atStart, func(b *Broker, v value) { b.ByteQuota.Count = v.int64() }},
	{definition{"quota.window.size.seconds", typeInt, "1", atLeast(1), "The length of those windows."},
		atStart, func(b *Broker, v value) { b.ByteQuota.Size = v.duration(time.Second) }},
	{definition{"socket.request.arrival.ms", typeLong, "120000", nil, "How long a request may take to arrive once it has begun; -1 for ever."},
		atStart, func(b *Broker, v value) { b.RequestArrivalTime = v.millis() }},
	{definition{"sql.job.memory.bytes", typeLong, "536870912", atLeast(1 << 20), "The memory of each SQL job's process on each broker. One that takes more is killed and started again."},
		anyTime, func(b *Broker, v value) { b.SQLJobMemoryBytes = v.int64() }},
	{definition{"sql.max.jobs", typeInt, "16", between(0, 256), "The most SQL jobs in the cluster, paused ones included. With 0, none can be created."},
		anyTime, func(b *Broker, v value) { b.MaxSQLJobs = int(v.int64()) }},
}

func (v value) hostCounts() (map[string]int, error) {
	counts := map[string]int{}
	for _, item := range SplitList(string(v)) {
		if item == "" {
			continue
		}
		colon := strings.LastIndexByte(item, ':')
		count, err := strconv.ParseInt(strings.TrimSpace(item[colon+1:]), 10, 32)
		if colon < 1 || err != nil || count < 0 {
			return nil, fmt.Errorf("%.100q is not HOST:COUNT", item)
		}
		counts[strings.Trim(item[:colon], " []")] = int(count)
	}
	return counts, nil
}

func (l *Limits) validateLimits() error {
	if l.MaxConnectionsPerIP == 0 && len(l.MaxConnectionsByHost) == 0 {
		return errors.New("max.connections.per.ip can be 0 only with max.connections.per.ip.overrides")
	}
	return nil
}
