package backup

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/protocol"
)

const (
	bufferBytes = 256 << 10
	// maxBatchBytes leaves room around a batch in a request of Kafka's default limit.
	maxBatchBytes = 99 << 20
)

// Writer fills a partition's file, which it creates with the first batch.
type Writer struct {
	path      string
	partition *Partition
	file      *os.File
	buffered  *bufio.Writer
	digest    hash.Hash
}

// NewWriter names the file by the topic's place in the manifest, as names may differ only in case.
func NewWriter(dir string, topicIndex, partitionIndex int, partition *Partition) *Writer {
	return &Writer{path: filepath.Join(dir, fmt.Sprintf("%d-%d.batches", topicIndex, partitionIndex)), partition: partition}
}

// Add writes a batch of committed records. It changes the batch.
func (w *Writer) Add(batch protocol.Batch) (err error) {
	if len(batch) > maxBatchBytes {
		return fmt.Errorf("the batch at offset %d has over %d bytes", batch.BaseOffset(), maxBatchBytes)
	}
	if !batch.ChecksumOK() {
		return fmt.Errorf("the batch at offset %d is damaged, or in a format from before Kafka 0.11", batch.BaseOffset())
	}
	if w.file == nil {
		if w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		w.digest = sha256.New()
		w.buffered = bufio.NewWriterSize(io.MultiWriter(w.file, w.digest), bufferBytes)
	}
	batch.ForgetProducer()
	w.partition.Records += int64(batch.RecordCount())
	w.partition.Bytes += int64(len(batch))
	_, err = w.buffered.Write(batch)
	return err
}

// Close syncs the file, and names it in the Partition.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	err := errors.Join(w.buffered.Flush(), w.file.Sync(), w.file.Close())
	w.partition.File, w.partition.SHA256 = filepath.Base(w.path), hex.EncodeToString(w.digest.Sum(nil))
	return err
}

// Verify checks a partition's file against the manifest.
func (p Partition) Verify(dir string) error {
	if p.File == "" {
		return nil
	}
	file, err := os.Open(filepath.Join(dir, p.File))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	switch size, err := io.Copy(digest, file); {
	case err != nil:
		return err
	case size != p.Bytes:
		return fmt.Errorf("%s has %d bytes, and %d were written", file.Name(), size, p.Bytes)
	case hex.EncodeToString(digest.Sum(nil)) != p.SHA256:
		return fmt.Errorf("%s does not match its checksum", file.Name())
	}
	return nil
}

// Batches yields batches that cover each offset from from up to End once: those of the file, and empty ones between.
func (p Partition) Batches(dir string, from int64) iter.Seq2[protocol.Batch, error] {
	return func(yield func(protocol.Batch, error) bool) {
		source := io.MultiReader()
		if p.File != "" {
			file, err := os.Open(filepath.Join(dir, p.File))
			if err != nil {
				yield(nil, err)
				return
			}
			defer func() { _ = file.Close() }()
			source = bufio.NewReaderSize(file, bufferBytes)
		}
		if err := cover(source, from, p.End, func(batch protocol.Batch) bool { return yield(batch, nil) }); err != nil {
			yield(nil, fmt.Errorf("%s: %w", filepath.Join(dir, p.File), err))
		}
	}
}

func cover(source io.Reader, next, end int64, visit func(protocol.Batch) bool) error {
	for next < end {
		batch, err := readBatch(source)
		gapEnd := end
		switch {
		case errors.Is(err, io.EOF):
		case err != nil:
			return err
		case batch.LastOffset() < next:
			continue
		case batch.BaseOffset() < next || batch.LastOffset() >= end:
			return fmt.Errorf("offsets %d to %d are wanted, and it has a batch from %d to %d", next, end-1, batch.BaseOffset(), batch.LastOffset())
		default:
			gapEnd = batch.BaseOffset()
		}
		for next < gapEnd {
			gap := protocol.GapBatch(next, gapEnd)
			if next = gap.LastOffset() + 1; !visit(gap) {
				return nil
			}
		}
		if batch != nil {
			if next = batch.LastOffset() + 1; !visit(batch) {
				return nil
			}
		}
	}
	return nil
}

func readBatch(source io.Reader) (protocol.Batch, error) {
	batch := make(protocol.Batch, protocol.BatchHeaderSize)
	if _, err := io.ReadFull(source, batch); err != nil {
		return nil, err
	}
	if batch.Size() < len(batch) || batch.Size() > maxBatchBytes || batch.BaseOffset() < 0 || batch.LastOffset() < batch.BaseOffset() {
		return nil, errors.New("it has a damaged batch")
	}
	batch = slices.Grow(batch, batch.Size()-len(batch))[:batch.Size()]
	if _, err := io.ReadFull(source, batch[protocol.BatchHeaderSize:]); err != nil {
		return nil, fmt.Errorf("its last batch is cut short: %v", err)
	}
	return batch, nil
}
