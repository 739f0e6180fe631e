package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/host"
)

const (
	maxScriptBytes = 256 << 10
	// maxQueryTime ends a query whose page was left open.
	maxQueryTime = time.Hour
)

var errQueryTime = fmt.Errorf("the console stops a query after %v; a job runs for longer", maxQueryTime)

type jobView struct {
	catalog.Status
	Total catalog.Worker `json:"total"`
	Group string         `json:"group"`
}

// jobs lists them all or, with its SQL, the one of the parameter "name".
func (v *visit) jobs(ctx context.Context) (any, error) {
	reply, err := catalog.Ask(ctx, v.Kafka, catalog.Request{Action: catalog.ListJobs, Name: v.parameter("name")})
	views := []jobView{}
	for _, status := range reply.Jobs {
		views = append(views, jobView{status, status.Total(), status.Job.Prefix()})
	}
	return views, err
}

// runSQL answers with a line for each result as it stands, and a last one that says how the script ended.
func (c *console) runSQL(w http.ResponseWriter, r *http.Request) {
	var query host.Query
	err := readJSON(r, &query)
	if err == nil && len(query.SQL) > maxScriptBytes {
		err = statusErrorf(http.StatusRequestEntityTooLarge, "the script has more than %d bytes; run it with `broker sql -f`", maxScriptBytes)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // Passing it would end the request's context.
	ctx, cancel := context.WithTimeoutCause(r.Context(), maxQueryTime, errQueryTime)
	defer cancel()
	w.Header().Set("Content-Type", "application/jsonl")
	err = c.GuestOf(r).Query(ctx, query, func(result json.RawMessage) error { return sendLine(w, map[string]any{"result": result}) })
	if errors.Is(context.Cause(ctx), errQueryTime) {
		err = errQueryTime
	}
	end := map[string]any{"ended": true}
	if err != nil {
		end["error"] = err.Error()
	}
	_ = sendLine(w, end) // It fails only when the browser has gone.
}
