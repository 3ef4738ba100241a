package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/backoff"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/topic/history"
)

// ErrBehind means that the broker has messages that the table lacks.
var ErrBehind = errors.New("the table lacks messages")

const (
	// longestWait bounds the wait for a running daemon to commit what the broker had when a check began.
	longestWait = 2 * time.Minute
	// reattachTime is how long a running daemon may be away from a partition, after an unload or a change of its settings.
	reattachTime = 5 * time.Second
)

// patience is how long one check waits for a daemon, over all of a topic's partitions. The zero value does not wait.
type patience struct {
	deadline time.Time
	// lastSeen is when a daemon was last found attached, or else when the wait began.
	lastSeen time.Time
}

func (w *patience) lasts(attended bool) bool {
	if attended {
		w.lastSeen = time.Now()
	}
	return time.Now().Before(w.deadline) && time.Since(w.lastSeen) < reattachTime
}

// Topic makes the checks of [Verifier.Stored], and also checks that the table is complete. It
// must hold every message that the broker had when the check began, and must have no gap that
// an operator has not acknowledged.
func (v Verifier) Topic(ctx context.Context, topic pulsar.Topic) ([]Result, error) {
	behind, err := v.Behind(ctx, topic, true)
	if err != nil {
		return nil, err
	}
	results, err := v.Stored(ctx, topic)
	if err != nil {
		return nil, err
	}
	gaps, err := archive.Archive{Store: v.Store, Topic: topic}.OpenGaps(ctx)
	if err != nil {
		return nil, err
	}
	addFault := func(partition int32, fault error) {
		i, found := slices.BinarySearchFunc(results, partition, func(r Result, index int32) int { return cmp.Compare(r.Partition, index) })
		if !found {
			results = slices.Insert(results, i, Result{Partition: partition, Position: archive.Nowhere})
		}
		results[i].Faults = append(results[i].Faults, fault)
	}
	for partition, fault := range behind {
		addFault(partition, fault)
	}
	_, unfinished, err := archive.Archive{Store: v.Store, Topic: topic}.ErasureIDs(ctx)
	if err != nil {
		return nil, err
	}
	if len(unfinished) > 0 && len(results) > 0 {
		addFault(results[0].Partition, fmt.Errorf("the erasure %s is not finished, so storage may still have its messages; "+
			"wait for it, or run `offloader resume`", unfinished[0]))
	}
	for _, gap := range gaps {
		addFault(gap.Partition, fmt.Errorf("%w in %s; once you have taken note of it, run `offloader resume --accept-gaps`", history.ErrGap, gap))
	}
	return results, nil
}

// Behind returns a fault for each partition in which the table has not reached what the broker has now.
// With wait, it first gives a running daemon time to commit that.
func (v Verifier) Behind(ctx context.Context, topic pulsar.Topic, wait bool) (map[int32]error, error) {
	if v.Broker == nil {
		return nil, nil
	}
	partitions, err := v.Admin.Partitions(ctx, topic.Tenant+"/"+topic.Namespace)
	if err != nil {
		return nil, err
	}
	partitions = slices.DeleteFunc(partitions, func(p pulsar.Partition) bool { return p.Topic != topic })
	histories := make([]pulsar.History, len(partitions))
	for i, p := range partitions {
		if histories[i], err = v.Admin.History(ctx, p); err != nil {
			return nil, err
		}
	}
	const slack = 15 * time.Second
	behind, waiting := map[int32]error{}, &patience{}
	if wait {
		waiting = &patience{deadline: time.Now().Add(min(v.CommitDelay+slack, longestWait)), lastSeen: time.Now()}
	}
	for i, p := range partitions {
		if err := v.awaitPartition(ctx, p, histories[i], waiting); errors.Is(err, ErrBehind) {
			behind[p.Index] = err
		} else if err != nil {
			return nil, err
		}
	}
	return behind, nil
}

// awaitPartition returns ErrBehind unless the table reaches the end of h while patience lasts.
func (v Verifier) awaitPartition(ctx context.Context, p pulsar.Partition, h pulsar.History, waiting *patience) error {
	var probed *pulsar.Position // the table's position when the broker was last asked
	for delay := backoff.New(50*time.Millisecond, 2*time.Second); ; {
		snapshot, err := v.Reader.CheckedLatest(ctx, p.Topic)
		if err != nil {
			return err
		}
		position := archive.PositionIn(snapshot, p.Index)
		lacking := h.EntriesAfter(position)
		if lacking == 0 {
			return nil
		}
		// Markers and aborted entries never become rows, so ask whether a consumer would get any of the rest.
		if probed == nil || *probed != position {
			probed = &position
			first, pending, err := history.FirstPending(ctx, v.Broker, p, position)
			if err != nil || !pending || first.After(h.Last) {
				return err
			}
		}
		attended, err := v.Admin.Attended(ctx, p, v.Subscription)
		if err != nil {
			return err
		}
		remedy := "no daemon is offloading it: start one, or see `offloader status` for why it has stopped"
		if attended {
			remedy = "the daemon has not committed them yet: verify again once `offloader status` shows little lag"
		}
		if !waiting.lasts(attended) {
			return fmt.Errorf("%w: the broker has %d entries of %s, up to %s, that are not in the table; %s", ErrBehind, lacking, p, h.Last, remedy)
		}
		if err := delay.Sleep(ctx); err != nil {
			return err
		}
	}
}
