package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/host"
)

const (
	// maxVisits is how many requests a broker's console works on at once. Others wait, within their timeout.
	maxVisits = 8
	// askTimeout bounds one question to the cluster, and visitTimeout a whole request.
	askTimeout, visitTimeout = 6 * time.Second, 20 * time.Second
	sendTimeout              = 10 * time.Second
	maxBodyBytes             = 2 << 20
	pageRows                 = 50
)

// A visit is one request, with a client that has its sender's rights.
type visit struct {
	inspect.Client
	console *console
	guest   Guest
	request *http.Request
}

type answerer func(*visit, context.Context) (any, error)

func (c *console) answerWith(answer answerer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), visitTimeout)
		defer cancel()
		if c.turns.Acquire(ctx, 1) != nil {
			refuse(w, statusErrorf(http.StatusServiceUnavailable, "the console is busy with %d other requests", maxVisits))
			return
		}
		defer c.turns.Release(1)
		v := &visit{console: c, guest: c.GuestOf(r), request: r}
		result, err := v.run(ctx, answer)
		if err != nil && ctx.Err() != nil {
			err = statusErrorf(http.StatusGatewayTimeout, "the cluster did not answer within %v", visitTimeout)
		}
		if err != nil {
			refuse(w, err)
			return
		}
		_ = send(w, http.StatusOK, result) // It fails only when the browser has gone.
	}
}

func (v *visit) run(ctx context.Context, answer answerer) (any, error) {
	kafka, err := v.dial()
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	v.Client = inspect.Client{Timeout: askTimeout, TimeoutName: "the console's timeout", Remark: func(string, ...any) {}}
	v.Use(kafka)
	return answer(v, ctx)
}

func (v *visit) dial(extra ...kgo.Opt) (*kgo.Client, error) {
	own := []kgo.Opt{kgo.ClientID("sillage-console"), kgo.RetryTimeout(askTimeout), kgo.RequestTimeoutOverhead(askTimeout)}
	return kgo.NewClient(append(append(own, v.guest.Kafka...), extra...)...)
}

func (v *visit) registry() (*serde.Registry, error) {
	client, err := sr.NewClient(sr.URLs("http://"+host.RegistryAddress), sr.HTTPClient(&http.Client{Transport: v.guest.Registry, Timeout: askTimeout}))
	return serde.New(client), err
}

func (v *visit) visitor(context.Context) (any, error) {
	return map[string]any{"principal": v.guest.Principal, "broker": v.console.Broker}, nil
}

func (v *visit) parameter(name string) string { return v.request.URL.Query().Get(name) }

func readJSON(r *http.Request, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if errors.As(err, new(*http.MaxBytesError)) {
		return statusErrorf(http.StatusRequestEntityTooLarge, "the request has more than %d bytes", maxBodyBytes)
	} else if err != nil {
		return statusErrorf(http.StatusBadRequest, "cannot read the request: %v", err)
	}
	return nil
}

// A page is some of the rows whose names hold the parameter "filter".
type page[T any] struct {
	Rows  []T `json:"rows"`
	First int `json:"first"`
	Total int `json:"total"`
}

// pageOf starts at the parameter "first", or at the last page if that is past the end.
func (v *visit) pageOf(sorted []string) page[string] {
	filter, names := strings.ToLower(v.parameter("filter")), []string{}
	for _, name := range sorted {
		if strings.Contains(strings.ToLower(name), filter) {
			names = append(names, name)
		}
	}
	first, _ := strconv.Atoi(v.parameter("first"))
	first = max(0, min(first, (len(names)-1)/pageRows*pageRows))
	return page[string]{names[first:min(first+pageRows, len(names))], first, len(names)}
}

type statusError struct {
	error
	status int
}

func statusErrorf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusUnprocessableEntity
	if own, ok := errors.AsType[statusError](err); ok {
		status = own.status
	} else if inspect.IsDenial(err) {
		status = http.StatusForbidden
	} else if errors.Is(err, inspect.ErrNotFound) {
		status = http.StatusNotFound
	}
	_ = send(w, status, map[string]string{"error": err.Error()}) // It fails only when the browser has gone.
}

func send(w http.ResponseWriter, status int, result any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return sendLine(w, result)
}

func sendLine(w http.ResponseWriter, result any) error {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(sendTimeout)) // The server's own counts from the request.
	if err := json.NewEncoder(w).Encode(result); err != nil {
		return err
	}
	return control.Flush()
}
