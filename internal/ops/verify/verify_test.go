package verify_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/offloader/offloader/internal/app"
	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/config"
	"github.com/offloader/offloader/internal/ops/verify"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/store/connect"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/internal/testkit/entrytest"
	"github.com/offloader/offloader/internal/testkit/faulty"
	"github.com/offloader/offloader/internal/testkit/rig"
	"github.com/offloader/offloader/internal/topic/history"
	"github.com/offloader/offloader/reader"
)

func TestAHealthyTopicHasNoFaultsWithOrWithoutItsBroker(t *testing.T) {
	for _, provider := range []string{"delta", "iceberg"} {
		t.Run(provider, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				f.settings["offloadProvider"] = provider
				f.publish(orders, "a", "b", "c")
				f.seal()
				f.publish(orders, "d")
				last := f.publish(orders, "e", "f")
				f.ingest()
				f.expectHealthy(6, 1, 2)
				if got := f.result().Position; got != last {
					f.t.Errorf("the position is %s, want %s", got, last)
				}

				f.check(f.world.CreateTopic(pulsar.Topic{Tenant: "shop", Namespace: "eu", Name: "other"}, 0))
				f.check(f.world.DeleteTopic(orders.Topic))
				f.expectHealthy(6, 1, 0)

				f.alter = func(b *app.Backends) { b.Broker, b.Admin = nil, nil }
				f.expectHealthy(6, 1, 0)
			})
		})
	}
}

func TestATableCanBeVerifiedAfterItsNamespaceIsDeleted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.publish(orders, "a")
		f.ingest()
		f.check(f.world.DeleteTopic(orders.Topic))
		f.expectHealthy(1, 0, 0)
	})
}

func TestEntriesThatNoConsumerGetsNeedNoRows(t *testing.T) {
	withFixture(t, func(f *fixture) {
		publishAborted := func() {
			const leastBits, mostBits = 22, 23 // the fields of MessageMetadata that name a transaction
			transaction, e := f.world.Begin(), rig.Entry(-1, 0, rig.Message{Payload: []byte("aborted")})
			e.Fields = append(e.Fields, entrytest.Number(leastBits, transaction[1]), entrytest.Number(mostBits, transaction[0]))
			_, err := f.world.Append(orders, e.Stored())
			f.check(err)
			f.world.End(transaction, false)
		}
		f.publish(orders, "a")
		publishAborted()
		f.publish(orders, "b")
		f.ingest()
		publishAborted()
		f.expectHealthy(2, 0, 2)
	})
}

func TestALostOrDamagedFileIsNamed(t *testing.T) {
	remove := func(f *fixture, name string) { f.check(f.store.Delete(f.t.Context(), name)) }
	for name, test := range map[string]struct {
		file  func(*fixture) string
		harm  func(*fixture, string)
		fault error
	}{
		"a lost data file":    {(*fixture).dataFile, remove, reader.ErrFileMissing},
		"a damaged data file": {(*fixture).dataFile, (*fixture).truncate, reader.ErrFileDamaged},
		"a lost seal":         {(*fixture).sealFile, remove, reader.ErrNotSealed},
		"a damaged seal":      {(*fixture).sealFile, (*fixture).truncate, reader.ErrFileDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				f.publish(orders, "a")
				f.seal()
				file := test.file(f)
				test.harm(f, file)
				f.expectFault(test.fault, path.Base(file))
			})
		})
	}
}

func TestRowsThatAnotherEngineDeletedAreMissed(t *testing.T) {
	for name, offload := range map[string]func(*fixture){"by a seal": (*fixture).seal, "by the broker": (*fixture).ingest} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				f.publish(orders, "a")
				offload(f)
				commit := fmt.Sprintf("shop/eu/orders/_delta_log/%020d.json", len(f.files("shop/eu/orders/_delta_log", ".json")))
				action := fmt.Sprintf(`{"remove":{"path":%q,"dataChange":true}}`, strings.TrimPrefix(f.dataFile(), "shop/eu/orders/"))
				f.check(f.store.Create(f.t.Context(), commit, []byte(action+"\n")))
				f.expectFault(reader.ErrRowsChanged, "entry 0", "resume --undo")
			})
		})
	}
}

func TestAnEntryThatDiffersFromTheBrokersIsAMismatch(t *testing.T) {
	withFixture(t, func(f *fixture) {
		first := f.publish(orders, "paid")
		f.publish(orders, "sent")
		f.ingest()
		f.alter = func(b *app.Backends) {
			b.Broker = tappedBroker{b.Broker, func(at pulsar.Position, stored []byte) []byte {
				if at == first {
					return bytes.ReplaceAll(stored, []byte("paid"), []byte("owed"))
				}
				return stored
			}}
		}
		f.expectFault(reader.ErrMismatch, "entry 0", "another storagePath")
	})
}

func TestATableIsNotTakenForThatOfARebuiltCluster(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.publish(orders, "old")
		f.ingest()
		time.Sleep(time.Hour) // on synctest's clock, so that the new message has another publish time
		f.world.Cluster = rig.NewWorld().Cluster
		f.check(f.world.CreateTopic(orders.Topic, 0))
		f.publish(orders, "new")
		f.expectFault(history.ErrDiverged, "is another message", "if the cluster was rebuilt")
	})
}

func TestATableIsNotTakenForThatOfAnotherCluster(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.publish(orders, "a")
		f.ingest()
		f.alter = func(b *app.Backends) { b.Admin = otherCluster{b.Admin} }
		f.expectFault(table.ErrUnsafe, "a storagePath of its own")
	})
}

func TestAGapIsAFaultUntilItIsAcknowledgedAndIsCountedForGood(t *testing.T) {
	withFixture(t, func(f *fixture) {
		at := f.publish(orders, "a")
		f.ingest()
		a := archive.Archive{Store: f.store, Topic: orders.Topic}
		f.check(a.PutGap(f.t.Context(), archive.Gap{Partition: orders.Index, After: at, Before: pulsar.Position{Ledger: at.Ledger + 2}, Found: time.Now()}))
		f.expectFault(history.ErrGap, "--accept-gaps")

		open, err := a.OpenGaps(f.t.Context())
		f.check(err)
		f.check(a.AcceptGap(f.t.Context(), open[0]))
		if r := f.result(); r.Gaps != 1 || len(r.Faults) > 0 {
			f.t.Errorf("got %+v, want one gap and no fault", r)
		}
	})
}

func TestADaemonThatNeverCommitsIsWaitedForTwoMinutesAtMost(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.publish(orders, "a")
		f.ingest()
		f.publish(orders, "b")
		stuck, err := f.world.Connect().Subscribe(f.t.Context(), pulsar.Subscription{Partition: orders, Name: subscription, Durable: true}, func(pulsar.Position, []byte) {})
		f.check(err)
		defer stuck.Close()

		f.settings["maxCommitInterval"] = "1h"
		began := time.Now()
		f.expectFault(verify.ErrBehind, "the broker has 1 entries", "verify again")
		if waited := time.Since(began); waited.Round(time.Minute) != 2*time.Minute {
			f.t.Errorf("it waited for %s", waited)
		}
	})
}

func TestADaemonThatAttachesAgainIsWaitedFor(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.publish(orders, "a")
		f.ingest()
		f.publish(orders, "b")
		var daemon sync.WaitGroup
		defer daemon.Wait()
		daemon.Go(func() {
			time.Sleep(2 * time.Second)
			f.ingest()
		})
		if r := f.result(); r.Messages != 2 || len(r.Faults) > 0 {
			f.t.Errorf("got %+v, want both messages and no fault", r)
		}
	})
}

func TestAMissingDaemonIsWaitedForOnceForAllPartitions(t *testing.T) {
	withFixture(t, func(f *fixture) {
		returns := pulsar.Topic{Tenant: "shop", Namespace: "eu", Name: "returns"}
		f.check(f.world.CreateTopic(returns, 3))
		f.publish(pulsar.Partition{Topic: returns}, "a")
		f.ingest()
		for i := range int32(3) {
			f.publish(pulsar.Partition{Topic: returns, Index: i}, "b")
		}
		began := time.Now()
		results, err := f.verify(returns)
		f.check(err)
		if waited := time.Since(began); waited > 8*time.Second || !strings.Contains(fmt.Sprint(results[2].Faults), "no daemon is offloading it") {
			f.t.Errorf("after %s it found %+v", waited, results)
		}
	})
}

func TestEachPartitionHasItsOwnResultInOrder(t *testing.T) {
	withFixture(t, func(f *fixture) {
		returns := pulsar.Topic{Tenant: "shop", Namespace: "eu", Name: "returns"}
		f.check(f.world.CreateTopic(returns, 3))
		f.publish(pulsar.Partition{Topic: returns, Index: 0}, "a")
		f.publish(pulsar.Partition{Topic: returns, Index: 2}, "b", "c")
		f.ingest()
		f.publish(pulsar.Partition{Topic: returns, Index: 1}, "d")

		results, err := f.verify(returns)
		f.check(err)
		var got []string
		for _, r := range results {
			got = append(got, fmt.Sprintf("%d: %d messages, behind: %t", r.Partition, r.Messages, errors.Is(errors.Join(r.Faults...), verify.ErrBehind)))
		}
		if want := []string{"0: 1 messages, behind: false", "1: 0 messages, behind: true", "2: 2 messages, behind: false"}; !slices.Equal(got, want) {
			f.t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestACheckThatCannotBeFinishedIsAnErrorAndNoFaultOfTheData(t *testing.T) {
	withFixture(t, func(f *fixture) {
		if results, err := f.verify(orders.Topic); !errors.Is(err, table.ErrNoTable) {
			f.t.Errorf("with no table, got %+v, %v", results, err)
		}

		f.publish(orders, "a")
		f.ingest()
		f.alter = func(b *app.Backends) {
			b.OpenStore = func(context.Context, config.Storage) (*connect.Connection, error) {
				return &connect.Connection{Store: faulty.New(f.store, func(op store.Op, name string) (fault faulty.Fault) {
					if strings.HasSuffix(name, ".parquet") {
						fault.Before = &store.Error{Op: op, URL: name, Kind: fs.ErrPermission}
					}
					return fault
				})}, nil
			}
		}
		if results, err := f.verify(orders.Topic); !errors.Is(err, fs.ErrPermission) {
			f.t.Errorf("with no right to read data files, got %+v, %v", results, err)
		}
	})
}

func TestTheComparisonHoldsNoneOfTheBrokersEntries(t *testing.T) {
	const entries, size = 32, 256 << 10
	withFixture(t, func(f *fixture) {
		for range entries {
			f.publish(orders, strings.Repeat("x", size))
		}
		f.ingest()

		liveBytes := map[int64]int64{} // just before the first and the last entry are delivered
		f.alter = func(b *app.Backends) {
			b.Broker = tappedBroker{b.Broker, func(at pulsar.Position, stored []byte) []byte {
				if at.Entry == 0 || at.Entry == entries-1 {
					runtime.GC()
					runtime.GC() // the second empties the pools
					var stats runtime.MemStats
					runtime.ReadMemStats(&stats)
					liveBytes[at.Entry] = int64(stats.HeapAlloc)
				}
				return bytes.Clone(stored) // so that an entry which is kept shows
			}}
		}
		f.expectHealthy(entries, 0, entries)
		if growth := liveBytes[entries-1] - liveBytes[0]; growth > 4*size {
			f.t.Errorf("the heap grew by %d bytes over %d entries of %d", growth, entries, size)
		}
	})
}
