package admin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/auth"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/testkit/faulty"
)

var orders = pulsar.Partition{Topic: pulsar.Topic{Tenant: "t", Namespace: "n", Name: "orders"}, Index: 2}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func redirect(to string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, to+r.URL.EscapedPath()+"?authoritative=false", http.StatusTemporaryRedirect)
	}
}

func newClient(t *testing.T, options Options) *Client {
	client, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func wantText(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestABurstOfRequestsTakesALimitedNumberOfConnections(t *testing.T) {
	var active, excess atomic.Int64
	full := make(chan struct{})
	// The delay gives requests beyond the limit time to arrive.
	release := sync.OnceFunc(func() { time.AfterFunc(100*time.Millisecond, func() { close(full) }) })
	client := newClient(t, Options{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		defer active.Add(-1)
		if now := active.Add(1); now > maxConnections {
			excess.Add(1)
		} else if now == maxConnections {
			release()
		}
		<-full
		_, _ = io.WriteString(w, "[]")
	})})
	var burst sync.WaitGroup
	for range maxConnections + 50 {
		burst.Go(func() {
			if _, err := client.TenantNamespaces(t.Context(), "t"); err != nil {
				t.Error(err)
			}
		})
	}
	burst.Wait()
	if excess.Load() > 0 {
		t.Errorf("%d requests came while the broker already had %d", excess.Load(), maxConnections)
	}
}

func TestRedirectKeepsCredentialsAndBody(t *testing.T) {
	seen := make(chan []string, 1)
	owner := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- append(r.Header.Values("Authorization"), r.Method+" "+r.RequestURI, string(body))
		w.WriteHeader(http.StatusConflict) // one is running already
	})
	client := newClient(t, Options{URL: serve(t, redirect(owner)), Auth: auth.NewAuthenticationToken("secret")})
	if err := client.Offload(t.Context(), orders, pulsar.Position{Ledger: 3, Entry: 4}); err != nil {
		t.Fatal(err)
	}
	want := []string{"Bearer secret", "PUT /admin/v2/persistent/t/n/orders-partition-2/offload?authoritative=false", `{"ledgerId":3,"entryId":4,"partitionIndex":2}`}
	if got := <-seen; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestMutualTLSIsNeverGivenUp(t *testing.T) {
	plain := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request went out in the clear") })
	server := httptest.NewUnstartedServer(redirect(plain))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	provider := auth.NewAuthenticationFromTLSCertSupplier(func() (*tls.Certificate, error) { return &server.TLS.Certificates[0], nil })
	_, err := newClient(t, Options{URL: server.URL, TLS: &tls.Config{RootCAs: roots}, Auth: provider}).Cluster(t.Context())
	wantText(t, err, "redirected from TLS")
}

func TestUnreadableTokenIsReported(t *testing.T) {
	provider := auth.NewAuthenticationTokenFromFile(filepath.Join(t.TempDir(), "missing"))
	_, err := newClient(t, Options{URL: serve(t, answer(200, "[]")), Auth: provider}).Namespaces(t.Context())
	wantText(t, err, "load the credentials")
}

func TestNextHostIsTriedAndRemembered(t *testing.T) {
	var attempts atomic.Int64
	down := serve(t, func(http.ResponseWriter, *http.Request) {
		attempts.Add(1)
		panic(http.ErrAbortHandler)
	})
	up := serve(t, answer(200, `["t/n","t/cluster/old"]`))
	client := newClient(t, Options{URL: down + "," + strings.TrimPrefix(up, "http://")})
	for range 2 {
		got, err := client.TenantNamespaces(t.Context(), "t")
		if err != nil || !reflect.DeepEqual(got, []string{"t/n"}) || attempts.Load() != 1 {
			t.Errorf("got %v, %v, after %d attempts at the broken host", got, err, attempts.Load())
		}
	}
}

func TestStalledBrokerTimesOut(t *testing.T) {
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := newClient(t, Options{URL: url, Timeout: 10 * time.Millisecond}).History(t.Context(), orders)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got error %v", err)
	}
	wantText(t, err, url)
}

func TestCancellingEndsTheWaitForASilentBroker(t *testing.T) {
	server := faulty.NewSilentServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		server.AwaitConnections(1)
		cancel()
	}()
	_, err := newClient(t, Options{URL: "http://" + server.Address, Timeout: time.Hour}).History(ctx, orders)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v", err)
	}
}

func TestCancellingEndsTheWaitForCredentials(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	provider := auth.NewAuthenticationTokenFromSupplier(func() (string, error) {
		cancel()
		<-t.Context().Done()
		return "", t.Context().Err()
	})
	_, err := newClient(t, Options{URL: serve(t, answer(200, "[]")), Auth: provider}).Namespaces(ctx)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v", err)
	}
}

func TestOwnedAsksOnlyTheBrokerAtOurURL(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	routes := http.NewServeMux()
	routes.Handle("/admin/v2/brokers/configuration/runtime", answer(200, `{"clusterName":"c"}`))
	routes.Handle("/admin/v2/brokers/c", answer(200, `["a","b"]`))
	routes.Handle("/admin/v2/brokers/c/a/ownedNamespaces", redirect(other))
	routes.Handle("/admin/v2/brokers/c/b/ownedNamespaces", answer(200, `{"t/n/0x00000000_0xffffffff":{"is_active":true}}`))
	owns, err := newClient(t, Options{URL: serve(t, routes.ServeHTTP)}).Owned(t.Context())
	if err != nil || !owns(orders) {
		t.Errorf("the broker does not own %s: %v", orders, err)
	}
}

func TestStrangersAnswerNeverMeansThatDataIsGone(t *testing.T) {
	for _, handler := range []http.HandlerFunc{answer(404, "<h1>Not Found</h1>"), answer(200, "<h1>Welcome</h1>"), answer(200, "{}"), answer(200, "")} {
		client := newClient(t, Options{URL: serve(t, handler)})
		_, historyErr := client.History(t.Context(), orders)
		_, listErr := client.Partitions(t.Context(), "t/n")
		_, abortedErr := client.Aborted(t.Context(), orders, [2]uint64{})
		_, clusterErr := client.Cluster(t.Context())
		for _, err := range []error{historyErr, listErr, abortedErr, clusterErr} {
			wantText(t, err, checkURL)
			if errors.Is(err, pulsar.ErrNoTopic) {
				t.Errorf("%v passed for a missing topic", err)
			}
		}
	}
}

func TestHistoryIsConsistentAcrossARollover(t *testing.T) {
	client := newClient(t, Options{URL: serve(t, answer(200, `{"lastConfirmedEntry":"3:7","currentLedgerSize":80,
		"ledgers":[{"ledgerId":3,"entries":10,"size":100,"offloaded":true},{"ledgerId":5,"entries":0,"size":0}]}`))})
	got, err := client.History(t.Context(), orders)
	want := pulsar.History{
		Ledgers: []pulsar.Ledger{{ID: 3, Entries: 10, Size: 100, Offloaded: true}, {ID: 5}},
		Last:    pulsar.Position{Ledger: 3, Entry: 9},
		Cursors: map[string]pulsar.Cursor{},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPoliciesWorkWithoutTopicPolicies(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("/admin/v2/brokers/configuration/runtime", answer(200, `{"clusterName":"c","systemTopicEnabled":"true",
		"topicLevelPoliciesEnabled":"false","additionalSystemCursorNames":"[a, b]","ttlDurationDefaultInSeconds":"60",
		"backlogQuotaDefaultLimitGB":"0.5","backlogQuotaDefaultLimitBytes":"-1","backlogQuotaDefaultRetentionPolicy":"consumer_backlog_eviction",
		"managedLedgerOffloadAutoTriggerSizeThresholdBytes":"1024","managedLedgerOffloadThresholdInSeconds":"-1"}`))
	routes.Handle("/admin/v2/namespaces/t/n", answer(200, `{"offload_threshold":-1,"offload_threshold_in_seconds":0,
		"retention_policies":{"retentionTimeInMinutes":2147483647,"retentionSizeInMB":-1}}`))
	got, err := newClient(t, Options{URL: serve(t, routes.ServeHTTP)}).Policies(t.Context(), orders.Topic)
	want := pulsar.Policies{
		TTL: time.Minute, TTLExempt: []string{"a", "b"}, Quotas: []pulsar.Quota{{Bytes: 1 << 29, Evicts: true}}, OffloadBytes: 1024,
		DeletionLag:   pulsar.Unlimited,
		RetentionTime: time.Duration(math.MaxInt64).Truncate(time.Minute), RetentionBytes: pulsar.Unlimited, RetentionScope: pulsar.NamespaceScope,
	}
	if err != nil || !reflect.DeepEqual(got, want) || !got.OffloadsByItself() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRefusedCredentialsAreDenied(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		_, err := newClient(t, Options{URL: serve(t, answer(status, "<h1>No</h1>"))}).Partitions(t.Context(), "t/n")
		if !errors.Is(err, pulsar.ErrDenied) {
			t.Errorf("status %d gave error %v", status, err)
		}
	}
}
