//go:build e2e && slow

package testbed

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBrokerKeepsItsDataUntilWiped(t *testing.T) {
	b := NewBroker(t, BrokerOptions{})
	namespace, err := b.NewNamespace()
	Check(t, err)
	topic := namespace + "/a topic"
	Check(t, b.CreateTopic(topic, 2))
	Check(t, b.Unload(topic))
	hasLedgers := func() {
		t.Helper()
		stats, err := b.InternalStats(topic + "-partition-1")
		Check(t, err)
		if len(stats.Ledgers) == 0 {
			t.Fatalf("no ledgers in %+v", stats)
		}
	}
	hasLedgers()

	t.Run("it listens on loopback only", func(t *testing.T) {
		addresses := listeningAddresses(t, b.PID())
		if len(addresses) < 3 {
			t.Errorf("listens on %v, want a broker, a web and a bookie port", addresses)
		}
		for _, address := range addresses {
			if !strings.HasPrefix(address, "0100007F:") {
				t.Errorf("listens on %s", address)
			}
		}
	})

	Check(t, b.Restart())
	hasLedgers()
	b.Kill()
	Check(t, b.Restart())
	hasLedgers()

	Check(t, b.Wipe())
	_, err = b.Admin(http.MethodGet, "namespaces/"+namespace, nil)
	if status, ok := errors.AsType[*StatusError](err); !ok || status.Status != http.StatusNotFound {
		t.Errorf("the namespace after a wipe: %v, want 404", err)
	}
}

// listeningAddresses returns a process's TCP listeners, in the hexadecimal of /proc.
func listeningAddresses(t *testing.T, pid int) []string {
	var addresses []string
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	Check(t, err)
	owned := map[string]bool{}
	for _, descriptor := range descriptors {
		target, err := os.Readlink(descriptor)
		owned[target] = err == nil
	}
	tables, err := filepath.Glob("/proc/net/tcp*")
	Check(t, err)
	for _, table := range tables {
		sockets, err := os.ReadFile(table)
		Check(t, err)
		for line := range strings.Lines(string(sockets)) {
			const address, state, inode, listening = 1, 3, 9, "0A"
			if f := strings.Fields(line); f[state] == listening && owned["socket:["+f[inode]+"]"] {
				addresses = append(addresses, f[address])
			}
		}
	}
	return addresses
}
