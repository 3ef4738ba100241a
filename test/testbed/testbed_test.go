package testbed

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestInstallRunsAgainOnlyAfterAFailureOrAChange(t *testing.T) {
	input := filepath.Join(t.TempDir(), "requirements")
	var fills int
	install := func(content string, outcome error) error {
		Check(t, os.WriteFile(input, []byte(content), 0o644))
		dir, err := Install("test", input, []string{input}, func(string) error { fills++; return outcome })
		t.Cleanup(func() {
			Check(t, errors.Join(os.RemoveAll(dir), os.RemoveAll(Root(".cache", "locks", filepath.Base(dir)))))
		})
		return err
	}
	offline := errors.New("offline")
	if err := install("a", offline); !errors.Is(err, offline) {
		t.Errorf("got %v, want the failure", err)
	}
	for _, step := range []struct {
		content string
		fills   int
	}{{"a", 2}, {"a", 2}, {"b", 3}} {
		if Check(t, install(step.content, nil)); fills != step.fills {
			t.Errorf("after %q: %d fills, want %d", step.content, fills, step.fills)
		}
	}
}

func TestAFreePortStaysReservedAndCanBeListenedOn(t *testing.T) {
	port, err := FreePort()
	Check(t, err)
	runtime.GC() // which closes a socket that nothing refers to
	if second, err := net.ListenPacket("udp", loopback(port)); err == nil {
		t.Error("the port can be reserved twice")
		Check(t, second.Close())
	}
	listener, err := net.Listen("tcp", loopback(port))
	Check(t, err)
	Check(t, listener.Close())
}

func TestAMissingPrerequisiteIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := StartBroker(BrokerOptions{}); err == nil || !strings.Contains(err.Error(), "install a JDK") {
		t.Errorf("without Java: %v", err)
	}
	if _, err := Python(); err == nil || !strings.Contains(err.Error(), "install Python") {
		t.Errorf("without Python: %v", err)
	}
}

func TestAServerThatEndsWhileStartingShowsItsLog(t *testing.T) {
	p, err := StartProcess(exec.Command("sh", "-c", "echo port taken >&2"), filepath.Join(t.TempDir(), "log"))
	Check(t, err)
	err = p.WaitReady(func() error { return errors.New("refused") })
	if err == nil || !strings.Contains(err.Error(), "port taken") {
		t.Errorf("got %v, want the log", err)
	}
}

func TestMetricsAreSummedByLabel(t *testing.T) {
	metrics, err := parseMetrics(`# TYPE rows counter
rows{cluster="c",topic="a b"} 1
rows{cluster="c",topic="z"} 2e+01
rows{subtopic="z"} 300
rows_lost 4000
`)
	Check(t, err)
	got := [...]float64{metrics.Sum("rows"), metrics.Sum("rows", `topic="z"`), metrics.Sum("rows", `cluster="c"`, `topic="a b"`)}
	if want := [...]float64{321, 20, 1}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
