package catalog

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// likeKafka passes over a tagged field that it does not know.
type likeKafka struct{}

func (likeKafka) Request(_ context.Context, request kmsg.Request) (kmsg.Response, error) {
	return request.ResponseKind(), nil
}

func TestABrokerThatIgnoresTheRequestIsNotTakenToHaveDoneIt(t *testing.T) {
	if _, err := Ask(t.Context(), likeKafka{}, Request{Action: CreateTable}); !errors.Is(err, ErrNoCatalog) {
		t.Errorf("got %v", err)
	}
}

func TestRequestsThatCannotBeReadAreRefusedUntouched(t *testing.T) {
	for encoded, want := range map[string]string{
		"\x02{}": "newer format", "": "no format version", "\x01[": "JSON",
		"\x01{}" + strings.Repeat(" ", maxRequestBytes): "at most",
	} {
		carrier := kmsg.NewPtrDescribeClusterRequest()
		carrier.UnknownTags.Set(tag, []byte(encoded))
		response := Serve(carrier, func(*Request) (Reply, error) { return Reply{}, nil })
		if response.ErrorCode != kerr.InvalidRequest.Code || !strings.Contains(*response.ErrorMessage, want) {
			t.Errorf("%.10q: got %+v, want %q", encoded, response, want)
		}
	}
}

func TestAJobsNameCannotReachAnothersTopicsOrFiles(t *testing.T) {
	for _, name := range []string{"", "other-abcdefghijkl", "../up", strings.Repeat("n", 61), "line\n"} {
		if (&Job{Name: name}).Check() == nil {
			t.Errorf("%q is accepted", name)
		}
	}
}
