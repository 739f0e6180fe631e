package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	// A request stops after this long, or this much, and says where to go on.
	searchTime     = 2 * time.Second
	maxSearchBytes = 256 << 20
	// browseTime is for a request with no text. It needs only a page of each partition, and is out of order without them all.
	browseTime = 10 * time.Second
	// maxWindowRecords is about what a backward search reads before it looks at the clock.
	maxWindowRecords = 1 << 14
)

type searchRequest struct {
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	// From is newest, which goes backwards, or oldest, offset or time. At is that offset, or time in milliseconds.
	From string `json:"from"`
	At   int64  `json:"at"`
	Text string `json:"text"`
	// Left is that of an earlier answer, to go on from. Since is the Ends of one, to see only what has come after.
	Left  map[int32]span  `json:"left"`
	Since inspect.Offsets `json:"since"`
}

// A span is the offsets from Start up to End.
type span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

type searchResult struct {
	Records []*shownRecord `json:"records"`
	Scanned int            `json:"scanned"`
	// Left is what has not been shown, or not searched.
	Left    map[int32]span  `json:"left"`
	Ends    inspect.Offsets `json:"ends"`
	Offline int             `json:"offline"`
}

// A search takes a page of matches from each partition in turn, and keeps the page that comes first by time.
type search struct {
	*visit
	searchResult
	detail    kadm.TopicDetail
	backwards bool
	text      string
	decoder   *decoder
	// Each partition has a share of the time, so that a long one does not hide the others' matches.
	deadline, turnEnd time.Time
	readBytes         int
}

func (v *visit) search(ctx context.Context) (any, error) {
	var request searchRequest
	if err := readJSON(v.request, &request); err != nil {
		return nil, err
	}
	// A leader may change between the question of who leads and the read.
	return inspect.Retry(ctx, &v.Client, func() (any, error) { return v.searchOnce(ctx, request) })
}

func (v *visit) searchOnce(ctx context.Context, request searchRequest) (any, error) {
	topic, err := v.Topic(ctx, request.Topic)
	if err != nil {
		return nil, err
	}
	registry, err := v.registry()
	if err != nil {
		return nil, err
	}
	s := &search{visit: v, detail: topic, backwards: request.From == "newest", text: strings.ToLower(request.Text), decoder: newDecoder(registry)}
	if err := s.plan(ctx, request); err != nil {
		return nil, err
	}
	s.Records, s.deadline = []*shownRecord{}, time.Now().Add(searchTime)
	if s.text == "" {
		s.deadline = time.Now().Add(browseTime)
	}
	s.dropFinished()
	waiting := slices.Sorted(maps.Keys(s.Left))
	for i := 0; i < len(waiting) && (i == 0 || !s.isSpent(s.deadline)); i++ {
		partition := waiting[i]
		s.turnEnd = time.Now().Add(time.Until(s.deadline) / time.Duration(len(waiting)-i))
		// If retention has overtaken the search, the next request starts from what is left.
		if err := s.take(ctx, partition); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) {
			return nil, inspect.Reword(err, fmt.Errorf("read partition %d of topic %q: %w", partition, topic.Topic, inspect.Refusal(err, "")))
		}
	}
	s.dropFinished()
	return s.searchResult, nil
}

func (s *search) dropFinished() {
	maps.DeleteFunc(s.Left, func(_ int32, left span) bool { return left.Start >= left.End })
}

// plan sets what is to be read of each partition.
func (s *search) plan(ctx context.Context, request searchRequest) error {
	partitions := inspect.OnlinePartitions(s.detail)
	s.Offline = len(s.detail.Partitions) - len(partitions)
	if request.Partition != nil {
		if err := checkPartition(s.detail, *request.Partition); err != nil {
			return err
		}
		if !slices.Contains(partitions, *request.Partition) {
			return statusErrorf(http.StatusServiceUnavailable, "partition %d of topic %q is offline", *request.Partition, s.detail.Topic)
		}
		partitions, s.Offline = []int32{*request.Partition}, 0
	}
	bounds, err := s.Extent(ctx, s.Admin.ListCommittedOffsets, s.detail.Topic, partitions)
	if err != nil {
		return err
	}
	from := request.Since
	switch request.From {
	case "newest", "oldest":
	case "offset":
		from = inspect.Offsets{}
		for _, partition := range partitions {
			from[partition] = request.At
		}
	case "time":
		if from, err = s.OffsetsAt(ctx, s.detail.Topic, time.UnixMilli(max(0, request.At)), partitions); err != nil {
			return err
		}
	default:
		return statusErrorf(http.StatusBadRequest, "a search is from newest, oldest, offset or time, and not %.30q", request.From)
	}
	s.Ends, s.Left = bounds.End, map[int32]span{}
	for partition, end := range bounds.End {
		wanted := span{from[partition], end}
		if request.Left != nil {
			wanted = request.Left[partition]
		}
		s.Left[partition] = span{max(wanted.Start, bounds.Start[partition]), min(wanted.End, end)}
	}
	return nil
}

func (s *search) isSpent(until time.Time) bool {
	return s.readBytes > maxSearchBytes || time.Now().After(until)
}

func (s *search) take(ctx context.Context, partition int32) error {
	read := s.readForwards
	if s.backwards {
		read = s.readBackwards
	}
	matches, err := read(ctx, partition)
	s.Records = s.merge(s.Records, matches)
	for len(s.Records) > pageRows {
		last := len(s.Records) - 1
		s.putBack(s.Records[last])
		s.Records = s.Records[:last]
	}
	return err
}

func (s *search) putBack(record *shownRecord) {
	left := s.Left[record.Partition]
	if s.backwards {
		left.End = max(left.End, record.Offset+1)
	} else {
		left.Start = min(left.Start, record.Offset)
	}
	s.Left[record.Partition] = left
}

// merge keeps the order within each list, and so within each partition, whatever the timestamps.
func (s *search) merge(a, b []*shownRecord) []*shownRecord {
	merged := make([]*shownRecord, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if b[0].TimeMs != a[0].TimeMs && b[0].TimeMs > a[0].TimeMs == s.backwards {
			merged, b = append(merged, b[0]), b[1:]
		} else {
			merged, a = append(merged, a[0]), a[1:]
		}
	}
	return append(append(merged, a...), b...)
}

// scan passes each record of a span to visit, as nil if it does not match, until that returns false.
func (s *search) scan(ctx context.Context, partition int32, within span, visit func(offset int64, match *shownRecord) bool) error {
	for record, err := range s.Client.Records(ctx, s.detail, partition, within.Start, within.End) {
		if err != nil {
			return err
		}
		s.Scanned, s.readBytes = s.Scanned+1, s.readBytes+len(record.Key)+len(record.Value)
		if !visit(record.Offset, s.decoder.match(ctx, record, s.text)) {
			break
		}
	}
	return nil
}

func (s *search) readForwards(ctx context.Context, partition int32) (matches []*shownRecord, err error) {
	within := s.Left[partition]
	next := within.End
	err = s.scan(ctx, partition, within, func(offset int64, match *shownRecord) bool {
		if match != nil {
			matches = append(matches, match)
		}
		if len(matches) == pageRows || s.isSpent(s.turnEnd) {
			next = offset + 1
			return false
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	s.Left[partition] = span{next, within.End}
	return matches, nil
}

// readBackwards reads ever larger windows, each of them forwards, since a log can be read in no other way.
func (s *search) readBackwards(ctx context.Context, partition int32) (matches []*shownRecord, _ error) {
	left := s.Left[partition]
	for size := int64(pageRows); left.Start < left.End && len(matches) < pageRows; {
		window, scanned, readBytes := span{max(left.Start, left.End-size), left.End}, s.Scanned, s.readBytes
		var found []*shownRecord
		left.End = window.Start
		err := s.scan(ctx, partition, window, func(_ int64, match *shownRecord) bool {
			if match != nil {
				if found = append(found, match); len(matches)+len(found) > pageRows {
					left.End, found = found[0].Offset+1, found[1:]
				}
			}
			return true
		})
		if err != nil {
			return matches, err
		}
		slices.Reverse(found)
		matches, s.Left[partition] = append(matches, found...), left
		if s.isSpent(s.turnEnd) {
			break
		}
		// A window of a compacted log holds far fewer records than offsets.
		if s.Scanned-scanned < maxWindowRecords/2 && s.readBytes-readBytes < maxSearchBytes/16 {
			size = min(2*size, left.End-left.Start)
		}
	}
	return matches, nil
}
