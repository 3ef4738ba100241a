package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/settings"
)

// selects reports whether some daemon with these settings offloads the topic.
func selects(s *settings.Settings, topic pulsar.Topic, policies pulsar.Policies) bool {
	selection := s.Selects(topic.Tenant, topic.Namespace, topic.Name)
	return selection == settings.Selected || selection == settings.ByThreshold && policies.OffloadsByItself()
}

func (e *examination) topic(ctx context.Context, topic pulsar.Topic, partitions []pulsar.Partition) error {
	policies, err := e.Admin.Policies(ctx, topic)
	if err != nil {
		return err
	}
	if !selects(e.Settings, topic, policies) {
		return e.unselected(ctx, topic, partitions, policies)
	}
	e.mu.Lock()
	e.selected++
	e.usesPlugin = e.usesPlugin || policies.UsesOurDriver()
	e.mu.Unlock()

	to := e.Destination(topic)
	e.add(Risks(topic, policies, to)...)
	if policies.UsesOurDriver() {
		if err := e.failedOffloads(ctx, partitions); err != nil {
			return err
		}
	}
	return e.foreignLedgers(ctx, archive.Archive{Store: to.Store, Topic: topic}, partitions, policies)
}

// unselected looks for what a topic that is not offloaded still expects of a daemon.
func (e *examination) unselected(ctx context.Context, topic pulsar.Topic, partitions []pulsar.Partition, policies pulsar.Policies) error {
	subscription, abandoned := e.Settings.Pulsar.Subscription, false
	for _, p := range partitions {
		names, err := e.Admin.Subscriptions(ctx, p)
		if err != nil {
			return err
		}
		if slices.Contains(names, subscription) {
			if attended, err := e.Admin.Attended(ctx, p, subscription); attended || err != nil {
				return err // a daemon with other settings has the topic
			}
			abandoned = true
		}
	}
	if abandoned {
		e.add(Finding{
			Severity: Warning, Check: "abandoned-cursor", Subject: topic.String(),
			Message: fmt.Sprintf("is not offloaded, but its subscription %s remains and holds back all that is published", subscription),
			Remedy:  "Select the topic again, or remove the subscription.", Command: command("offloader", "detach", topic.String()),
		})
	}
	if policies.UsesOurDriver() && policies.OffloadsByItself() {
		e.add(Finding{
			Severity: Warning, Check: "not-selected", Subject: topic.String(),
			Message: "has an offload threshold but is not selected, so each ledger that the broker offers is refused",
			Remedy:  "Select it with the topics setting, or remove the threshold.",
		})
	}
	return nil
}

// failedOffloads passes on what only the broker knows: whether its plugin got through.
func (e *examination) failedOffloads(ctx context.Context, partitions []pulsar.Partition) error {
	for _, p := range partitions {
		status, err := e.Admin.OffloadStatus(ctx, p)
		if err != nil {
			return err
		}
		if status.Failure != "" {
			e.add(Finding{
				Severity: Warning, Check: "offload-failed", Subject: p.String(),
				Message: "the broker's last offload failed: " + status.Failure,
				Remedy:  "See the daemon's log. If that has nothing on it, check that the plugin's sidecarUrl names the read service.",
			})
		}
	}
	return nil
}

// foreignLedgers finds the ledgers that the broker has offloaded and we have not sealed.
func (e *examination) foreignLedgers(ctx context.Context, a archive.Archive, partitions []pulsar.Partition, policies pulsar.Policies) error {
	var count, entries int64
	for _, p := range partitions {
		history, err := e.Admin.History(ctx, p)
		if err != nil {
			return err
		}
		offloaded := slices.DeleteFunc(history.Ledgers, func(l pulsar.Ledger) bool { return !l.Offloaded })
		if len(offloaded) == 0 {
			continue
		}
		// A seal is written before the broker hears of it, so this order misses none.
		sealed, err := a.SealedLedgers(ctx, p.Index)
		if err != nil {
			return err
		}
		for _, ledger := range offloaded {
			if _, ours := slices.BinarySearch(sealed, ledger.ID); !ours {
				count, entries = count+1, entries+ledger.Entries
			}
		}
	}
	if count == 0 {
		return nil
	}
	f := Finding{
		Severity: Note, Check: "foreign-ledgers", Subject: a.Topic.String(), Command: command("offloader", "adopt", a.Topic.String()),
		Message: fmt.Sprintf("%d entries in %d offloaded ledgers have no seal under storagePath, as when another driver offloaded them", entries, count),
		Remedy:  "Let the table catch up and adopt them before the broker switches to the plugin.",
	}
	if policies.UsesOurDriver() {
		f.Severity, f.Message = Warning, f.Message+"; consumers cannot read them"
		f.Remedy = "Check storagePath. If it is right, give the broker its old driver back, let the table catch up, and adopt them."
	}
	e.add(f)
	return nil
}
