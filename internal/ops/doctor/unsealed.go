package doctor

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/topic/pluginwatch"
	"github.com/offloader/offloader/internal/topic/seal"
)

// checkUnsealed reports the ledgers of a partition that the broker should have offloaded by now.
// Only the broker knows of a failure in which its plugin never reached the daemon.
func (e *examination) checkUnsealed(ctx context.Context, p pulsar.Partition, policies pulsar.Policies, to Destination) error {
	admin := e.doctor.Admin
	history, err := admin.History(ctx, p)
	if err != nil || len(history.Unoffloaded()) == 0 {
		return err
	}
	overdue, err := seal.Overdue(ctx, admin, p, history, policies)
	if err != nil || len(overdue) == 0 {
		return err
	}
	status, err := admin.OffloadStatus(ctx, p)
	if err != nil {
		return err
	}
	f := Finding{
		Severity: Warning, Subject: p.String(),
		Command: command("pulsar-admin", "topics", "offload", "--size-threshold", strconv.FormatInt(sizeAfter(history, overdue), 10), p.String()),
	}
	// The broker records it as a failure when a request meets an offload of its own.
	if status.Failure != "" && !strings.Contains(status.Failure, "already running") {
		f.Check, f.Message = "offload-failed", "the broker's last offload failed: "+status.Failure
		f.Remedy = "See the daemon's log. If it does not mention the failure, check that the plugin's sidecarUrl names the read service."
		if fault := pluginwatch.OfFailure(status.Failure); fault != nil {
			f.Remedy = "The daemon must run. " + fault.Remedy
		}
		f.Remedy += " A running daemon has the broker try again within about 15 minutes; the command does so now."
		e.add(f)
		return nil
	}
	if to.SealRefusal != "" {
		return nil // that has a finding of its own
	}
	metadata, err := admin.Metadata(ctx, p)
	if err != nil {
		return err
	}
	f.Check, f.Message = "unsealed", fmt.Sprintf("%d closed ledgers are due to be offloaded and are not, so BookKeeper cannot free them", len(overdue))
	f.Remedy = "A running daemon asks the broker to offload them, and its log says why if that fails. The command asks now."
	if closed, known := metadata.Closed[overdue[0].ID]; status.Running || known && time.Since(closed) < e.doctor.Settings.ReadService.SealTimeout {
		f.Severity = Note // their seals may be under way
	}
	e.add(f)
	return nil
}

// sizeAfter returns the size of all that follows some ledgers. To keep that much in BookKeeper is to offload no newer ledger,
// until the partition grows.
func sizeAfter(history pulsar.History, ledgers []pulsar.Ledger) int64 {
	last := ledgers[len(ledgers)-1]
	size := history.BytesAfter(pulsar.Position{Ledger: last.ID, Entry: last.Entries - 1})
	return size
}
