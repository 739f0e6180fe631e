package schema_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sillage-io/sillage/stream"
	"github.com/sillage-io/sillage/stream/schemas"
	"github.com/sillage-io/sillage/tests/harness"
)

type sale struct {
	Cents  int64  `avro:"cents"`
	Coupon string `avro:"coupon"`
}

// The producer's second version drops a field, adds one and moves the rest. It comes while the pipeline cannot reach the registry.
func TestARunningPipelineSurvivesItsProducersUpgrade(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Settings: harness.WireSettings()})
	first, second := record("Sale", `coupon:string="none"`, "cents:long"), record("Sale", "cents:long", `currency:string="EUR"`)
	s.run("schema compatibility sales-value --set full")
	s.run("schema register sales-value", s.file("sale.avsc", first))
	s.run("produce sales --schema latest --file", s.file("old.csv", "cents,coupon\n100,spring\n"))
	s.run("topic create doubled")

	var down atomic.Bool
	var refused atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.broker.HTTPAddr})
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if down.Load() {
			refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	defer gate.Close()

	registry := schemas.Registry{URL: gate.URL}
	sales, err := schemas.Avro[sale](registry, "sales-value", first)
	s.check(err)
	doubled, err := schemas.JSON[sale](registry, "doubled-value", `{"type":"object","required":["Cents"]}`)
	s.check(err)
	p := stream.New("doubler")
	p.SkipBadRecords(func(err error) { t.Errorf("a record was taken for bad: %v", err) })
	stream.Map(stream.From(p, "sales", sales), func(sold sale) sale { return sale{2 * sold.Cents, sold.Coupon} }).To("doubled", doubled)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	job, err := p.Start(ctx, stream.Brokers(s.broker.Addr), stream.StateDir(t.TempDir()))
	s.check(err)
	s.equal(s.run("consume doubled --decode -n 1"), `{"Cents":200,"Coupon":"spring"}`+"\n")

	down.Store(true)
	s.contains(s.run("schema register sales-value", s.file("sale.avsc", second)), "version 2")
	s.run("produce sales --schema latest --file", s.file("new.csv", "cents,currency\n200,USD\n"))
	s.run("produce sales --schema 1 --file", s.file("straggler.csv", "cents,coupon\n300,late\n"))
	s.eventually("the pipeline to ask for the new schema", func() bool { return refused.Load() > 0 })
	down.Store(false)

	s.run("consume doubled -n 3")
	stop()
	s.check(job.Wait())
	got := strings.Fields(s.run("consume doubled --decode --until end"))
	slices.Sort(got)
	s.equal(got, []string{`{"Cents":200,"Coupon":"spring"}`, `{"Cents":400,"Coupon":"none"}`, `{"Cents":600,"Coupon":"late"}`})
	s.equal(strings.TrimSpace(s.ok("GET /subjects/sales-value/versions")), "[1,2]")
}
