//go:build e2e && slow

package testbed

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestADaemonCanBeScrapedPausedAndTerminated(t *testing.T) {
	noBroker := httptest.NewServer(http.NotFoundHandler())
	defer noBroker.Close()
	b := &Broker{ServiceURL: "pulsar://" + noBroker.Listener.Addr().String(), WebURL: noBroker.URL}
	d := NewDaemon(t, b.Settings(t.TempDir(), "orders"))
	Check(t, d.Pause())
	Check(t, d.Resume())
	var metrics Metrics
	Check(t, d.WaitReady(func() (err error) {
		metrics, err = d.Metrics()
		return err
	}))
	if len(metrics) == 0 {
		t.Error("no metrics")
	}
	if status, err := d.Terminate(); status != 0 || err != nil {
		t.Errorf("SIGTERM gave status %d (%v), want 0", status, err)
	}
}

func TestRunOnceReportsAFailureAsAnOutcome(t *testing.T) {
	outcome, err := RunOnce(Settings{})
	if err != nil || outcome.ExitCode != 2 || !strings.Contains(outcome.Stderr, "pulsarServiceUrl") {
		t.Errorf("got %+v (%v), want status 2 and the missing key", outcome, err)
	}
}
