// Package console serves the web console: its page, and the routes that the page asks. It reaches the cluster as an
// ordinary client with its visitor's rights, and keeps nothing between requests. It is not offered to other programs.
package console

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/sillage-io/sillage/internal/sql/host"
)

// Root begins every path but that of the page, which is "/".
const Root = "/console/"

// Guest reaches the cluster with one visitor's rights.
type Guest struct {
	Principal string
	Kafka     []kgo.Opt
	// Registry carries requests to the schema registry, whatever their URL's host.
	Registry http.RoundTripper
	// Query runs SQL in another process, and passes on each result.
	Query func(ctx context.Context, query host.Query, take func(json.RawMessage) error) error
}

// Config is what the console needs of its broker.
type Config struct {
	Broker int32
	// GuestOf is given a request that has been let in.
	GuestOf func(*http.Request) Guest
	// Addresses returns where clients find a broker. A guest is told none that is real.
	Addresses func(broker int32) []string
}

type console struct {
	Config
	turns       *semaphore.Weighted
	crossOrigin http.CrossOriginProtection
}

// New returns the handler of "/" and of the paths under Root.
func New(config Config) http.Handler {
	c := &console{Config: config, turns: semaphore.NewWeighted(maxVisits)}
	api := http.NewServeMux()
	for pattern, answer := range map[string]answerer{
		"GET /visitor":    (*visit).visitor,
		"GET /cluster":    (*visit).cluster,
		"GET /topics":     (*visit).topics,
		"POST /topics":    (*visit).createTopic,
		"GET /topic":      (*visit).topic,
		"GET /throughput": (*visit).throughput,
		"POST /search":    (*visit).search,
		"POST /records":   (*visit).produce,
		"GET /groups":     (*visit).groups,
		"GET /group":      (*visit).group,
		"GET /jobs":       (*visit).jobs,
	} {
		api.Handle(pattern, c.answerWith(answer))
	}
	api.HandleFunc("POST /sql", c.runSQL)

	routes := http.NewServeMux()
	routes.Handle(Root+"api/", c.fromOwnPage(http.StripPrefix(Root+"api", api)))
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index.html") })
	routes.HandleFunc("GET "+Root+"{name}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.PathValue("name")) })
	return confined(routes)
}

// policy lets the page load only its own files, and has the browser refuse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func confined(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// pageHeader cannot be sent to another origin without its consent, which the console never gives.
// It covers what CrossOriginProtection lets through: reads, and browsers that do not say where a request began.
const pageHeader = "X-Sillage-Console"

func (c *console) fromOwnPage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(pageHeader) == "" || c.crossOrigin.Check(r) != nil {
			refuse(w, statusErrorf(http.StatusForbidden, "only the console's own page may send this request"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
