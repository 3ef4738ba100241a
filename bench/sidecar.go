package main

import (
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

// ordersNamed publishes the headline backlog to a topic of its own, which may be sealed.
func (b *bench) ordersNamed(name string) (backlog, error) {
	orders := workload.Orders()
	orders.Name = name
	return b.backlog(orders, b.messages)
}

// withSidecar runs work beside a new daemon, which the plugin calls and whose caches
// are cold. It returns the CPU-seconds that the daemon has used.
func (b *bench) withSidecar(settings testbed.Settings, work func(*testbed.Daemon) error) (cpuSeconds float64, err error) {
	daemon, err := testbed.StartDaemon(settings.With(b.sidecar), filepath.Join(b.dir, "sidecar.log"))
	if err != nil {
		return 0, err
	}
	if err = daemon.WaitReady(func() error { _, err := daemon.Metrics(); return err }); err == nil {
		err = work(daemon)
	}
	metrics, scrapeErr := daemon.Metrics()
	_, stopErr := daemon.Terminate()
	if err = errors.Join(err, scrapeErr, stopErr); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, daemon.LogTail())
	}
	return metrics.Sum("process_cpu_seconds_total"), nil
}

// seal leaves the only copy of a backlog in storage.
func (b *bench) seal(from backlog, settings testbed.Settings) (cpuSeconds float64, err error) {
	log.Printf("sealing %s", from.topic)
	return b.withSidecar(settings, func(*testbed.Daemon) error { return b.broker.Offload(from.topic) })
}

// drain returns the messages a second at which a warm Java consumer reads a backlog
// of the headline's size, none of which is in the broker's cache.
func (b *bench) drain(from backlog) (float64, error) {
	warmUp, err := b.backlog(workload.Orders(), b.messages)
	if err != nil {
		return 0, err
	}
	classpath, err := javaClasspath()
	if err = errors.Join(err, b.broker.Unload(from.topic)); err != nil {
		return 0, err
	}
	log.Printf("draining %s", from.topic)
	_, output, err := b.measure(exec.Command("java", "-cp", classpath, "Drain", b.broker.ServiceURL, strconv.Itoa(from.messages), warmUp.topic, from.topic))
	if err != nil {
		return 0, err
	}
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return float64(from.messages) / seconds, err
}

// drainSealed is drain through a new daemon, whose CPU-seconds it also returns.
func (b *bench) drainSealed(from backlog, settings testbed.Settings) (rate, cpuSeconds float64, err error) {
	cpuSeconds, err = b.withSidecar(settings, func(*testbed.Daemon) (err error) {
		rate, err = b.drain(from)
		return err
	})
	return rate, cpuSeconds, err
}
