package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// patience is how long one request may take, on a machine that is busy with other work.
const patience = 2 * time.Minute

// broker is the process under test, with a client that its jobs share.
type broker struct {
	*harness.Broker
	client *kgo.Client
	admin  *kadm.Client
}

// withBroker runs use on a new broker. An error comes with the end of the broker's log.
func withBroker(settings map[string]string, use func(*broker) error) error {
	process, err := harness.Start(harness.Options{Settings: settings, Args: []string{"--profiling"}})
	if err != nil {
		return err
	}
	b := &broker{Broker: process}
	err = b.withClient(func(client *kgo.Client) error {
		b.client, b.admin = client, kadm.NewClient(client)
		b.admin.SetTimeoutMillis(int32(patience.Milliseconds()))
		return use(b)
	})
	if err != nil {
		const tailLines = 30
		err = fmt.Errorf("%w\nThe broker's log ends:\n%s", err, harness.Tail(b.Log(), tailLines))
	}
	return errors.Join(err, b.Close())
}

func (b *broker) withClient(use func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr), kgo.RequestTimeoutOverhead(patience), kgo.ProduceRequestTimeout(patience),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.MetadataMinAge(100 * time.Millisecond),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// createTopic takes configs as NAME=VALUE.
func (b *broker) createTopic(ctx context.Context, name string, partitions int, configs ...string) error {
	values := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		values[key] = &value
	}
	if _, err := b.admin.CreateTopic(ctx, int32(partitions), 1, values, name); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	return nil
}

// metrics returns those of the broker's metrics that are named, in that order.
func (b *broker) metrics(ctx context.Context, names ...string) ([]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.HTTPAddr+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(names))
	for i, name := range names {
		_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
		if _, err := fmt.Sscan(rest, &values[i]); err != nil {
			return nil, fmt.Errorf("read the metric %s: %w", name, err)
		}
	}
	return values, nil
}

// diskUsage returns the size of the data folder, and the number of files and folders in it.
// It leaves out the ballast, whose fixed size would hide a slow rise.
func (b *broker) diskUsage() (bytes, names int64, _ error) {
	err := filepath.WalkDir(b.DataDir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil && entry.Name() != "sillage.ballast" {
			bytes, names = bytes+info.Size(), names+1
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The broker has just removed it.
		}
		return err
	})
	return bytes, names, err
}
