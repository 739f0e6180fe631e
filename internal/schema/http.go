package schema

import (
	"context"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// RequestTimeout bounds a request, with its waits for a leader and for its turn.
	RequestTimeout = 30 * time.Second
	sendTimeout    = 10 * time.Second

	// maxBodyBytes leaves room for the escapes in a schema of format.MaxTextBytes.
	maxBodyBytes   = 4 << 20
	smallBodyBytes = 64 << 10
	// maxLargeRequests is how many lists, and requests with more than a small body, a broker serves at one time.
	maxLargeRequests = 8

	ownContentType = "application/vnd.schemaregistry.v1+json"
)

var contentTypes = []string{ownContentType, "application/vnd.schemaregistry+json", "application/json"}

// Forward has a request answered by the broker that leads the log.
type Forward func(context.Context, *Request) (Response, error)

// Handler serves the API over HTTP.
type Handler struct {
	forward     Forward
	principalOf func(*http.Request) string
	mux         *http.ServeMux
	large       *semaphore.Weighted
	crossOrigin http.CrossOriginProtection
}

// NewHandler returns the handler of the paths under Roots.
func NewHandler(forward Forward, principalOf func(*http.Request) string) *Handler {
	h := &Handler{forward: forward, principalOf: principalOf, mux: http.NewServeMux(), large: semaphore.NewWeighted(maxLargeRequests)}
	methods := map[string][]string{}
	for pattern := range routes {
		h.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { h.serveRoute(w, r, pattern) })
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		slices.Sort(allowed)
		h.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			Refuse(w, r, "This path takes "+strings.Join(allowed, ", ")+".", http.StatusMethodNotAllowed)
		})
	}
	// Confluent's serializers ask for a topic's associations, and take a 404 for none.
	h.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		Refuse(w, r, "There is no such path. Contexts, associations, exporters, metadata and data contracts are not supported.", http.StatusNotFound)
	})
	return h
}

// Owns reports whether a request is for the registry.
func Owns(r *http.Request) bool {
	root, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return slices.Contains(Roots, root)
}

// Refuse is http.Error in the form that the registry's clients read.
func Refuse(w http.ResponseWriter, r *http.Request, message string, status int) {
	send(w, r, refuse(status, "%s", message).response())
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.crossOrigin.Check(r) != nil {
		Refuse(w, r, "A page of another site may not send this request.", http.StatusForbidden)
		return
	}
	if strings.HasSuffix(r.URL.EscapedPath(), "/") {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
	}
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) serveRoute(w http.ResponseWriter, r *http.Request, pattern string) {
	ctx, cancel := context.WithTimeout(r.Context(), RequestTimeout)
	defer cancel()
	turn := largeTurn{turns: h.large}
	defer turn.end() // A large answer holds its turn until it is sent.
	request, err := h.readRequest(ctx, r, pattern, &turn)
	var response Response
	if err == nil {
		response, err = h.forward(ctx, request)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		response = refused.response()
	} else if err != nil && ctx.Err() != nil {
		response = refuse(codeTimeout, "The registry did not answer within %v: %v.", RequestTimeout, err).response()
	} else if err != nil {
		response = refuse(codeForwardingFailed, "The broker that leads the registry did not finish the request: %v.", err).response()
	}
	send(w, r, response)
}

// A largeTurn is one request's place among the large ones, if it needs one.
type largeTurn struct {
	turns *semaphore.Weighted
	held  bool
}

func (t *largeTurn) take(ctx context.Context) error {
	err := t.turns.Acquire(ctx, 1)
	t.held = err == nil
	return err
}

func (t *largeTurn) end() {
	if t.held {
		t.turns.Release(1)
	}
}

func (h *Handler) readRequest(ctx context.Context, r *http.Request, pattern string, turn *largeTurn) (_ *Request, err error) {
	request := &Request{
		Route: pattern, Version: r.PathValue("version"), ID: r.PathValue("id"), Query: r.URL.Query(), Principal: h.principalOf(r),
		TakesNewFields: r.Header.Get("Confluent-Accept-Unknown-Properties") != "",
	}
	request.Host, _, _ = net.SplitHostPort(r.RemoteAddr)
	if subject := r.PathValue("subject"); subject != "" {
		if request.Subject, err = cleanSubject(subject); err != nil {
			return nil, err
		}
	}
	if _, err := request.subjectParameter("subject"); err != nil { // It only chooses a context.
		return nil, err
	}
	switch {
	case r.Method == http.MethodPost || r.Method == http.MethodPut:
		request.Body, err = readBody(ctx, r, turn)
	case routes[pattern].lists:
		err = turn.take(ctx)
	}
	return request, err
}

func readBody(ctx context.Context, r *http.Request, turn *largeTurn) ([]byte, error) {
	if header := r.Header.Get("Content-Type"); header != "" {
		if given, _, _ := mime.ParseMediaType(header); !slices.Contains(contentTypes, given) && given != "application/octet-stream" {
			return nil, refuse(http.StatusUnsupportedMediaType, "The Content-Type %.100q is not supported: send application/json or %s.", header, ownContentType)
		}
	}
	tooLarge := refuse(http.StatusRequestEntityTooLarge, "The body has more than %d bytes.", maxBodyBytes)
	if r.ContentLength > maxBodyBytes {
		return nil, tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, smallBodyBytes))
	if err == nil && len(body) == smallBodyBytes {
		if err := turn.take(ctx); err != nil {
			return nil, err
		}
		var rest []byte
		rest, err = io.ReadAll(io.LimitReader(r.Body, maxBodyBytes-smallBodyBytes+1))
		body = append(body, rest...)
	}
	switch {
	case err != nil:
		return nil, refuse(http.StatusRequestTimeout, "The body did not arrive whole: %v.", err)
	case len(body) > maxBodyBytes:
		return nil, tooLarge
	}
	return body, nil
}

func send(w http.ResponseWriter, r *http.Request, response Response) {
	accepted := r.Header.Get("Accept")
	at := slices.IndexFunc(contentTypes, func(offered string) bool { return strings.Contains(accepted, offered) })
	w.Header().Set("Content-Type", contentTypes[max(at, 0)])
	w.Header().Set("Content-Length", strconv.Itoa(len(response.Body)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // The server's own counts from the request.
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body) // It fails only when the client has gone.
}
