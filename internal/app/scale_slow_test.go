//go:build slow

package app_test

import (
	"context"
	"flag"
	"log/slog"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/offloader/offloader/internal/app"
	"github.com/offloader/offloader/internal/config"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store/connect"
	"github.com/offloader/offloader/internal/store/local"
	"github.com/offloader/offloader/internal/task"
	"github.com/offloader/offloader/internal/testkit/rig"
	"github.com/offloader/offloader/schema"
	"github.com/offloader/offloader/test/workload"
)

var topicCount = flag.Int("topics", 1000, "how many topics the test of scale has")

// heldMemory is what the heap and the stacks hold after a collection.
func heldMemory() (heap, stacks int64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only moves what is pooled aside
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc), int64(stats.StackInuse)
}

func (s *site) usage() (usage syscall.Rusage) {
	s.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage
}

func (s *site) cpuTime() time.Duration {
	usage := s.usage()
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestManyPartitionsStayCheapThroughEveryRoutineCheck(t *testing.T) {
	inSite(t, "delta", func(s *site) { s.wantCheapPartitions(15) })
}

// A tenth of the topics is active in each minute, so that in the end every table has its columns and a file.
func TestQuietTopicsHoldLittleMemoryAndAreSeldomAskedAbout(t *testing.T) {
	go task.LimitHeap(t.Context(), task.Limits{}, func() int64 { return 0 })
	overBothFormats(t, func(s *site) {
		count, load := *topicCount, workload.Orders()
		var batch []rig.Message
		for i := range 20 {
			key, payload := load.Message(i)
			batch = append(batch, rig.Message{Key: key, Payload: payload})
		}
		publish := func(topics []pulsar.Partition) {
			stored := rig.Entry(0, 0, batch...).Stored()
			for _, p := range topics {
				_, err := s.Append(p, stored)
				s.check(err)
			}
		}
		topics := append(s.neighbours(count-1), orders)
		for _, p := range topics {
			s.addSchema(p, pulsar.Schema{Type: int32(schema.Avro), Definition: []byte(load.Schema)})
		}
		// The tables are on disk, so that they do not count as memory.
		tables, admin := local.New(s.TempDir()), s.Connect()
		s.alter = func(b *app.Backends) {
			b.Admin = admin
			b.OpenStore = func(context.Context, config.Storage) (*connect.Connection, error) {
				return &connect.Connection{Store: tables}, nil
			}
		}
		s.options.Logger = slog.New(slog.DiscardHandler)
		delete(s.settings, "maxContainerSwitchTime")
		s.settings["sharedMessageContainerPoolMemory"] = "256MiB"

		heapBefore, stacksBefore := heldMemory()
		began, goroutinesBefore := s.cpuTime(), runtime.NumGoroutine()
		s.restart()
		for tenth := range slices.Chunk(topics, count/10) {
			publish(tenth)
			s.pass(time.Minute)
		}
		s.pass(2 * time.Minute)
		worked, calls := s.cpuTime(), admin.Calls()
		s.pass(5 * time.Minute)
		idled, calls := s.cpuTime(), admin.Calls()-calls
		heap, stacks := heldMemory()
		heap, stacks = (heap-heapBefore)/int64(count), (stacks-stacksBefore)/int64(count)
		s.Logf("%d topics: %s of CPU to create and commit each, %s and %d admin calls in five idle minutes, %d KiB of heap and %d of stacks for each, %d MiB resident at the peak",
			count, worked-began, idled-worked, calls, heap>>10, stacks>>10, s.usage().Maxrss>>10)
		// The broker in memory has its part in both: about 11 KiB, and a goroutine for each consumer.
		const caches = 12 << 20
		if limit := map[string]int64{"delta": 38 << 10, "iceberg": 44 << 10}[s.settings["offloadProvider"]]; heap > limit+caches/int64(count) {
			s.Errorf("want at most %d KiB of heap for each topic, beside the caches that they share", limit>>10)
		}
		if stacks > 56<<10 {
			s.Error("want at most 56 KiB of stacks for each topic, which allows for the race detector's doubling them")
		}
		if goroutines := runtime.NumGoroutine() - goroutinesBefore; goroutines > 3*count+100 {
			s.Errorf("%d goroutines run, want at most three for each topic", goroutines)
		}
		if calls > max(5*count, 5000) {
			s.Error("want at most one admin call a minute for each of 1,000 topics or more")
		}
		s.wantMetric("rows_total", float64(len(batch)*count))
		s.Logf("%d MiB resident at the peak, after gathering the metrics", s.usage().Maxrss>>10)
	})
}
