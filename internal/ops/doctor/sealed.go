package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/offloader/offloader/internal/pulsar"
)

// longLag is the shortest deletion lag that is taken to mean "keep BookKeeper's copy too".
const longLag = 365 * 24 * time.Hour

// sealedLedgerRisks finds where the broker will treat sealed ledgers in a way that an
// operator would not expect from its settings.
func (r risks) sealedLedgerRisks() []Finding {
	if !r.policies.UsesOurDriver() {
		return nil
	}
	return slices.Concat(r.deletionLag(), r.readPriority(), r.autoSkip())
}

func (r risks) deletionLag() []Finding {
	p := r.policies
	f := Finding{
		Severity: Note, Check: "deletion-lag",
		Remedy: "To keep both copies, set a lag of ten years, which means the same to every version.",
	}
	switch {
	case p.DeletionLag >= longLag:
		return nil
	case p.DeletionLag != pulsar.Unlimited:
		f.Message = fmt.Sprintf("BookKeeper deletes a ledger %s after its seal, and from then on the table is the only copy", p.DeletionLag)
	case r.setup.Version.KeepsCopyUnderNegativeLag():
		f.Message = "a negative deletion lag keeps BookKeeper's copy on this broker, but one older than 4.0.6 would delete it at once"
	default:
		f.Severity = Warning
		f.Message = fmt.Sprintf(`Pulsar %s may take the negative deletion lag for "at once", and delete BookKeeper's copy of each sealed ledger`, r.setup.Version)
	}
	if p.DeletionLagScope > pulsar.NamespaceScope { // no command is offered: it would replace the topic's whole offload policy
		f.Subject, f.Remedy = r.topic.String(), f.Remedy+" The current lag comes from the topic's own offload policy."
		return []Finding{f}
	}
	return r.withCommand(f, pulsar.NamespaceScope, "set-offload-deletion-lag", "--lag", "3650d")
}

func (r risks) readPriority() []Finding {
	p := r.policies
	if !r.setup.BookKeeperFirst || p.BookKeeperFirst || p.DeletionLag == 0 {
		return nil
	}
	f := Finding{
		Severity: Note, Check: "read-priority", Subject: r.namespace(),
		Message: "an offload policy overrides bookkeeper-first, so consumers of sealed ledgers need the daemon even while BookKeeper has a copy",
		Remedy:  "Name bookkeeper-first in that policy, or remove the policy and set the threshold and the lag in broker.conf.",
	}
	if r.setup.Version.MayResetReadPriority() {
		f.Severity = Warning
		f.Message += fmt.Sprintf("; on Pulsar %s a namespace's threshold or lag is enough for that", r.setup.Version)
		f.Remedy += " On Pulsar 3.0 the namespace's own lag and threshold outlast the policy, so first run clear-offload-deletion-lag, and set-offload-threshold with --size -1."
	}
	return []Finding{f}
}

func (r risks) autoSkip() []Finding {
	if !r.setup.SkipsLostData || !r.setup.Version.MaySkipOffloadedLedger() {
		return nil
	}
	return []Finding{{
		Severity: Warning, Check: "auto-skip", Subject: "the broker",
		Message: fmt.Sprintf("under autoSkipNonRecoverableData, a consumer of Pulsar %s can skip a sealed ledger "+
			"whose copy in BookKeeper has just been deleted", r.setup.Version),
		Remedy: "Set autoSkipNonRecoverableData=false, or upgrade to 3.0.13, or to 4.0.6 or later.",
	}}
}
