//go:build e2e

package system

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

func TestIcebergInItsFolder(t *testing.T) {
	s := parallelSite(t)
	s.settings["offloadProvider"] = "iceberg"
	s.testIceberg(testbed.TableOptions{})
	s.settings["offloadProvider"] = "delta"
	s.daemon.Kill()
	s.mentions(s.offloader(1, "run", "--once"), "Iceberg")
}

func TestIcebergThroughARESTCatalogThatLosesAnswers(t *testing.T) {
	s := parallelSite(t)
	catalog := testbed.NewCatalog(t)
	target, err := url.Parse(catalog)
	testbed.Check(t, err)
	var commits atomic.Int64
	forward := httputil.NewSingleHostReverseProxy(target)
	faulty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			forward.ServeHTTP(w, r)
			return
		}
		switch commits.Add(1) % 4 {
		case 2:
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case 3:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(faulty.Close)
	s.settings = s.settings.With(testbed.Settings{"offloadProvider": "iceberg", "iceberg.catalog": "rest", "iceberg.catalog.uri": faulty.URL})
	s.testIceberg(testbed.TableOptions{Catalog: catalog})
	if commits.Load() < 8 {
		t.Errorf("only %d requests could have met a fault", commits.Load())
	}
}

// testIceberg takes orders through compaction and back to a consumer, and another topic
// through a widening and a rename.
func (s *site) testIceberg(options testbed.TableOptions) {
	t := s.t
	s.settings["containerSizeInBytes"] = "8KiB"
	before := s.offloadOrders(200)
	s.awaitOrders(0, 200, options)
	s.mentions(s.offloader(0, "compact", s.topic), "files into 1,")
	same(t, s.consumeWithDaemon(len(before)), before)
	s.awaitOrders(0, 200, options)

	s.admin(http.MethodPut, "namespaces/"+s.namespace+"/schemaCompatibilityStrategy", "ALWAYS_COMPATIBLE")
	evolving := s.namespace + "/evolving"
	for _, version := range []struct{ fields, value string }{
		{`{"name":"n","type":"int"},{"name":"old","type":"string"}`, `{"n":1,"old":"a"}`},
		{`{"name":"n","type":"long"},{"name":"new","aliases":["old"],"type":"string"}`, `{"n":5000000000,"new":"b"}`},
	} {
		schema := testbed.Schema{Type: "AVRO", Definition: `{"type":"record","name":"R","fields":[` + version.fields + `]}`}
		s.produce(t, testbed.Producer{Topic: evolving, Schema: schema}, testbed.Message{Value: json.RawMessage(version.value)})
		testbed.Check(t, s.Offload(evolving))
	}
	want := []testbed.Row{{"n": json.Number("1"), "new": "a"}, {"n": json.Number("5000000000"), "new": "b"}}
	for _, engine := range testbed.Engines() {
		if got := testbed.MustQuery(t, engine, s.stored(evolving), `SELECT n, "new" FROM t ORDER BY n`, options); !reflect.DeepEqual(got, want) {
			t.Errorf("%s finds %v", engine, got)
		}
	}
	if got := s.consume(t, testbed.Consumer{Topic: evolving}, 2); string(got[0].Payload) != "\x02\x02a" {
		t.Errorf("the older message comes back as %q", got[0].Payload)
	}
}

func TestAPartitionedPlainTableOfEitherFormat(t *testing.T) {
	s := parallelSite(t)
	s.publish(0, 40)
	for _, provider := range []string{"delta", "iceberg"} {
		s.settings = s.settings.With(testbed.Settings{
			"offloadProvider": provider, "storagePath": t.TempDir(), "offloadSubName": provider,
			"appendPulsarMetaField": "false", "partitionKey": "status,day(ts)", "containerSizeInBytes": "4KiB",
		})
		testbed.MustRunOnce(t, s.settings)
		const query = "SELECT order_id, status, ts FROM t ORDER BY order_id"
		want := testbed.MustQuery(t, testbed.DuckDB, s.stored(s.topic), query)
		if said := s.offloader(0, "compact", s.topic); len(want) != 40 || strings.Contains(said, "merged 0 files") {
			t.Fatalf("%s: there are %d rows, and compact says: %s", provider, len(want), said)
		}
		for _, engine := range testbed.Engines() {
			same(t, testbed.MustQuery(t, engine, s.stored(s.topic), query), want)
		}
	}
}
