package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/topic/upkeep"
)

// Reach is what an erasure cannot reach.
type Reach struct {
	// Unknown says that the settings name no broker, so that nothing is known of Pulsar's copies.
	Unknown bool
	// InBookKeeper has the state of each ledger with erased messages of which BookKeeper has a copy, or may have.
	InBookKeeper map[int64]pulsar.LedgerState
	// Steps are the commands that make BookKeeper drop those copies, in order.
	Steps []string
	// Elsewhere describes the other places that may have the messages, each with its remedy. Nothing shows when those are clean.
	Elsewhere []string
}

// copiesOf asks the broker about the partitions of some cuts, given in order. A partition that no longer exists has no copies.
func copiesOf(ctx context.Context, p *upkeep.Pass, cuts []archive.Cut) (map[int32]pulsar.Copies, error) {
	copies, ledgers := map[int32]pulsar.Copies{}, map[int32][]int64{}
	for _, c := range cuts {
		if known := ledgers[c.Partition]; len(known) == 0 || known[len(known)-1] != c.At.Ledger {
			ledgers[c.Partition] = append(known, c.At.Ledger)
		}
	}
	for _, c := range cuts {
		if _, asked := copies[c.Partition]; asked || p.Admin == nil {
			continue
		}
		a := p.Writer.Archive()
		if len(copies) == 0 {
			cluster, err := p.Admin.Cluster(ctx)
			if err == nil {
				err = a.CheckCluster(p.Writer.Table().Snapshot().Definition(), cluster)
			}
			if err != nil {
				return nil, withoutBroker(err)
			}
		}
		found, err := p.Admin.Copies(ctx, pulsar.Partition{Topic: a.Topic, Index: c.Partition}, ledgers[c.Partition])
		if err != nil && !errors.Is(err, pulsar.ErrNoTopic) {
			return nil, withoutBroker(err)
		}
		copies[c.Partition] = found
	}
	return copies, nil
}

func withoutBroker(err error) error {
	return fmt.Errorf("ask the broker for its own copies: %w; if the table's cluster is gone for good, unset pulsarServiceUrl and pulsarWebServiceUrl", err)
}

func reachOf(p *upkeep.Pass, copies map[int32]pulsar.Copies, cuts []archive.Cut) Reach {
	a := p.Writer.Archive()
	r := Reach{Unknown: p.Admin == nil, InBookKeeper: map[int64]pulsar.LedgerState{}}
	earliest := map[int32]pulsar.LedgerState{}
	for _, c := range cuts {
		if state, held := copies[c.Partition].InBookKeeper[c.At.Ledger]; held {
			r.InBookKeeper[c.At.Ledger] = state
			if known, ok := earliest[c.Partition]; !ok || state < known {
				earliest[c.Partition] = state
			}
		}
	}
	if a.Plain == nil {
		r.Steps = steps(a.Topic, earliest)
	} else if len(earliest) > 0 {
		r.Elsewhere = append(r.Elsewhere, "BookKeeper, until Pulsar's retention drops these ledgers: those of a plain table are never offloaded")
	}
	var clusters []string
	for _, index := range slices.Sorted(maps.Keys(copies)) {
		if clusters = append(clusters, copies[index].OtherClusters...); copies[index].Compacted {
			r.Elsewhere = append(r.Elsewhere, fmt.Sprintf("the compacted ledger, if one of these is the latest message of its key: "+
				"publish a message with that key and no value, run `pulsar-admin topics compact %s`, and then erase again, since that message has the key too", quoted(pulsar.Partition{Topic: a.Topic, Index: index})))
		}
	}
	if slices.Sort(clusters); len(clusters) > 0 {
		r.Elsewhere = append(r.Elsewhere, fmt.Sprintf("the clusters %s, where the messages have other ids: erase them there too, by key or by value",
			strings.Join(slices.Compact(clusters), ", ")))
	}
	r.Elsewhere = append(r.Elsewhere, keptByStore(a.Store.URL("."))...)
	return r
}

// keptByStore describes what the store at a URL may keep of the files that we delete.
func keptByStore(url string) []string {
	switch scheme, _, _ := strings.Cut(url, "://"); scheme {
	case "s3", "s3a", "gs":
		return []string{"the bucket's old versions, soft-deleted objects and unfinished uploads, if it keeps any: " +
			"have a lifecycle rule expire those below " + url}
	case "abfs", "abfss":
		return []string{"the account's previous versions, soft-deleted blobs and backups, if it keeps any: " +
			"have a lifecycle rule delete the versions below " + url + ", and wait out the retention of soft delete",
			"the blocks of unfinished uploads, if there are any: Azure discards them after a week"}
	}
	return []string{"snapshots and backups of " + url + ", if there are any: let them expire",
		"the hidden temporary files of a writer that has crashed, if there are any: they are deleted once they are a day old"}
}

// addAdopted names the ledgers of some cuts, given in order, that another driver had offloaded to a store of its own.
func (r *Reach) addAdopted(ctx context.Context, a archive.Archive, cuts []archive.Cut) (err error) {
	var adopted []int64
	sealings := map[int32]map[int64]archive.Sealing{}
	for _, c := range cuts {
		if sealings[c.Partition] == nil {
			if sealings[c.Partition], err = a.Sealings(ctx, c.Partition, c.At.Ledger); err != nil {
				return err
			}
		}
		if sealings[c.Partition][c.At.Ledger].Adopted {
			adopted = append(adopted, c.At.Ledger)
		}
	}
	if len(adopted) > 0 {
		r.Elsewhere = append(r.Elsewhere, fmt.Sprintf("the copies that another driver made of the ledgers %v, which were adopted: "+
			"delete them from its store, once no broker reads them with that driver", slices.Compact(adopted)))
	}
	return nil
}

// steps returns the commands for some partitions, given how far the least advanced ledger of each is.
func steps(topic pulsar.Topic, states map[int32]pulsar.LedgerState) (commands []string) {
	forEach := func(upTo pulsar.LedgerState, command string) {
		for _, index := range slices.Sorted(maps.Keys(states)) {
			if states[index] <= upTo {
				commands = append(commands, "pulsar-admin topics "+command+" "+quoted(pulsar.Partition{Topic: topic, Index: index}))
			}
		}
	}
	if len(states) == 0 {
		return nil
	}
	namespace := topic.Tenant + "/" + topic.Namespace
	forEach(pulsar.LedgerOpen, "unload")
	forEach(pulsar.LedgerClosed, "offload --size-threshold 0")
	forEach(pulsar.LedgerClosed, "offload-status --wait-complete")
	commands = append(commands,
		"pulsar-admin namespaces get-offload-deletion-lag "+namespace+"   # note it, and set it again afterwards with its unit, as in --lag 240m; "+
			"if it is unset, run clear-offload-deletion-lag afterwards",
		"pulsar-admin namespaces set-offload-deletion-lag --lag 0s "+namespace+"   # BookKeeper then drops EVERY offloaded ledger of the namespace; "+
			"a topic's own offload policy overrides this")
	forEach(pulsar.LedgerUnobservable, "trim-topic")
	forEach(pulsar.LedgerUnobservable, "unload")
	return commands
}

// quoted makes a partition's name one word for a shell.
func quoted(p pulsar.Partition) string {
	return "'" + strings.ReplaceAll(p.String(), "'", `'\''`) + "'"
}

// Past is an earlier erasure, and what is still out of its reach.
type Past struct {
	archive.Erasure
	// Purged says that a purge has covered it, which may be that of a later erasure.
	Purged bool
	Reach  Reach
}

// List returns a topic's erasures, oldest first.
func List(ctx context.Context, p *upkeep.Pass) ([]Past, error) {
	records, err := p.Writer.Archive().Erasures(ctx)
	if err != nil {
		return nil, err
	}
	copies, err := copiesOf(ctx, p, archive.Merge(records).Cuts())
	if err != nil {
		return nil, err
	}
	past, purged := make([]Past, len(records)), false
	for i, r := range slices.Backward(records) {
		purged = purged || r.Purge && r.Done
		past[i] = Past{Erasure: r, Purged: purged && !archive.ErasureStateIn(p.Writer.Table().Snapshot()).Revived, Reach: reachOf(p, copies, r.Cuts)}
		if err := past[i].Reach.addAdopted(ctx, p.Writer.Archive(), r.Cuts); err != nil {
			return nil, err
		}
	}
	return past, nil
}
