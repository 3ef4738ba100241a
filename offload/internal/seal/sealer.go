// Package seal decides when the broker may let go of a ledger.
package seal

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/backoff"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/offload/internal/ingest"
	"github.com/offloader/offloader/reader"
)

var (
	// ErrRefused marks a ledger that this sidecar will not seal as things stand.
	ErrRefused = errors.New("the seal is refused, and the broker keeps its copy")
	// ErrNotReady marks a ledger whose end the table did not reach in time.
	ErrNotReady = errors.New("the table does not hold all of the ledger yet")
)

// Sealer checks ledgers against storage. Its methods may be called concurrently.
type Sealer struct {
	Store  store.Store
	Reader *reader.Reader
	Broker pulsar.Broker
	Admin  pulsar.Admin
	// Topic returns a topic that this sidecar offloads, or nil.
	Topic func(context.Context, pulsar.Topic) *ingest.Topic
	// Refusal, if set, is why no ledger may be sealed.
	Refusal string
	// Timeout bounds each wait for the table.
	Timeout time.Duration
	// Workers has a place for each page that may be checked at once.
	Workers chan struct{}
}

// Seal compares a ledger with storage, given the broker's record of each entry,
// and writes its seal. If storage lacks entries that may be residue it returns
// their ids instead, to be given to [Sealer.AddResidue] before the next try.
// After an error the ledger may be sealed, but only if it matched.
func (s *Sealer) Seal(ctx context.Context, ledger reader.Ledger, records io.Reader) (lacking []int64, err error) {
	topic, err := s.admit(ctx, ledger)
	if err != nil {
		return nil, err
	}
	policies, err := s.Admin.Policies(ctx, ledger.Partition.Topic)
	if err != nil {
		return nil, err
	}
	a := archive.Archive{Store: s.Store, Topic: ledger.Partition.Topic}
	seal := &archive.Seal{MaxMessageSize: policies.MaxMessageSize}
	digest := sha256.New()
	in := bufio.NewReaderSize(io.TeeReader(records, digest), 64<<10)
	for seal.LastPage == nil {
		page, err := archive.ReadPage(in, seal.Entries)
		if err != nil {
			return nil, err
		}
		missing, err := s.checkPage(ctx, topic, ledger, page, seal.MaxMessageSize)
		if err != nil {
			return nil, err
		}
		lacking, seal.Entries = append(lacking, missing...), page.Last()+1
		for i := range page.Entries {
			seal.Length += page.Entries[i].StoredLength()
		}
		if _, err := in.Peek(1); err == io.EOF {
			seal.LastPage = page
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", archive.ErrBadRecord, err)
		} else if len(lacking) == 0 {
			hash, err := a.PutPage(ctx, ledger.Partition.Index, ledger.ID, page)
			if err != nil {
				return nil, err
			}
			seal.PageHashes = append(seal.PageHashes, hash)
		}
	}
	if len(lacking) > 0 {
		return lacking, nil
	}
	seal.Digest = digest.Sum(nil)
	return nil, s.put(ctx, a, ledger, seal)
}

func (s *Sealer) admit(ctx context.Context, ledger reader.Ledger) (*ingest.Topic, error) {
	if s.Refusal != "" {
		return nil, fmt.Errorf("%w: %s", ErrRefused, s.Refusal)
	}
	topic := s.Topic(ctx, ledger.Partition.Topic)
	if topic == nil {
		return nil, fmt.Errorf("%w: this sidecar does not offload %s; select it with the topics setting, or turn its offloading off",
			ErrRefused, ledger.Partition.Topic)
	}
	return topic, nil
}

func (s *Sealer) checkPage(ctx context.Context, topic *ingest.Topic, ledger reader.Ledger, page *archive.Page, maxMessageSize int) ([]int64, error) {
	if len(page.Entries) == 0 {
		return nil, fmt.Errorf("%w: the request lists no entry", archive.ErrBadRecord)
	}
	if err := s.await(ctx, topic, ledger, page.Last()); err != nil {
		return nil, err
	}
	select {
	case s.Workers <- struct{}{}:
		defer func() { <-s.Workers }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return s.Reader.Match(ctx, ledger, page, maxMessageSize)
}

// await returns once the table has passed an entry, and is known to have been
// filled from this very topic. It asks the table rather than the topic, since
// another sidecar may be the one that writes it.
func (s *Sealer) await(ctx context.Context, topic *ingest.Topic, ledger reader.Ledger, entry int64) error {
	end := pulsar.Position{Ledger: ledger.ID, Entry: entry}
	deadline := time.Now().Add(s.Timeout)
	for delay := backoff.New(20*time.Millisecond, time.Second); ; {
		snapshot, err := s.Reader.Latest(ctx, ledger.Partition.Topic)
		if err != nil && !errors.Is(err, table.ErrNoTable) {
			return err
		}
		reached := "has nothing of it"
		if err == nil {
			if progress := archive.ProgressIn(snapshot, ledger.Partition.Index); progress != nil {
				if !progress.Position.Before(end) {
					return s.checkOrigin(ctx, ledger.Partition, snapshot, *progress)
				}
				reached = "has reached " + progress.Position.String()
			}
		}
		if time.Now().After(deadline) {
			cause := "it may be behind, or a transaction in the ledger may be open"
			if failure := topic.Failure(); failure != nil {
				cause = "the topic is stopped: " + failure.Error()
			}
			return fmt.Errorf("%w: %s runs to entry %d, and after %s the table %s; %s", ErrNotReady, ledger, entry, s.Timeout, reached, cause)
		}
		topic.Hurry(ledger.Partition.Index, end)
		if err := delay.Sleep(ctx); err != nil {
			return err
		}
	}
}

func (s *Sealer) checkOrigin(ctx context.Context, partition pulsar.Partition, snapshot table.Snapshot, progress archive.Progress) error {
	cluster, err := s.Admin.Cluster(ctx)
	if err != nil {
		return err
	}
	if err := (archive.Archive{Store: s.Store, Topic: partition.Topic}).CheckWritable(snapshot, cluster); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	history, err := s.Admin.History(ctx, partition)
	if err != nil {
		return err
	}
	if err = ingest.CheckHistory(ctx, s.Broker, partition, progress, history); errors.Is(err, ingest.ErrDiverged) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

// put stores a seal. An earlier attempt's stands if it is of the same entries and
// still holds, though it may name other residue.
func (s *Sealer) put(ctx context.Context, a archive.Archive, ledger reader.Ledger, seal *archive.Seal) error {
	if err := a.PutSeal(ctx, ledger.Partition.Index, ledger.ID, seal); !errors.Is(err, fs.ErrExist) {
		return err
	}
	earlier, err := a.Seal(ctx, ledger.Partition.Index, ledger.ID)
	if err != nil {
		return err
	}
	if !bytes.Equal(earlier.Digest, seal.Digest) {
		return fmt.Errorf("%w: %s is already sealed with other entries; if the cluster was rebuilt, move the table and its side files away",
			reader.ErrMismatch, ledger)
	}
	_, err = s.Reader.Verify(ctx, ledger)
	return err
}
