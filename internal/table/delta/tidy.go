package delta

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// vacuumSlack is how long our checkpoints keep a tombstone that has expired. It is
// the only proof that a file which another engine named may be deleted.
const vacuumSlack = 3 * day

// ofVersion matches all that engines keep for a version: commits, checkpoints,
// checksums, and Hadoop's hidden checksums of those.
var ofVersion = regexp.MustCompile(`^\.?(\d{20})\.`)

// sweep is one call of Tidy.
type sweep struct {
	*tableLog
	table.Tidying
	// began is before anything was listed, so ages err on the young side.
	began  time.Time
	tidied table.Tidied
}

func (h *handle) Tidy(ctx context.Context, t table.Tidying) (table.Tidied, error) {
	s := sweep{tableLog: h.log, Tidying: t, began: h.log.wallClock()}
	// Files are listed first, so that the log knows of any commit made meanwhile.
	stored, err := s.listData(ctx)
	if err != nil {
		return s.tidied, h.log.describe(err)
	}
	if err := h.Audit(ctx); err != nil {
		return s.tidied, err
	}
	latest := h.published.Load()
	if latest.unwritable != nil {
		return s.tidied, latest.unwritable
	}
	if err = s.vacuum(ctx, latest, stored); err == nil {
		err = s.cleanLog(ctx, latest)
	}
	return s.tidied, h.log.describe(err)
}

// listData returns the objects below the root by their relative names. It leaves out
// the log, and any other table that someone has put there.
func (s *sweep) listData(ctx context.Context) (map[string]store.Entry, error) {
	stored := map[string]store.Entry{}
	root := strings.TrimSuffix(s.dir, "/"+logFolder)
	enter := func(dir string, entries []store.Entry) bool {
		return dir == root || dir != s.dir && !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Name == logFolder })
	}
	err := store.Walk(ctx, s.store, root, enter, func(name string, object store.Entry) {
		stored[strings.TrimPrefix(name, s.paths.prefix)] = object
	})
	return stored, err
}

func (s *sweep) vacuum(ctx context.Context, latest *snapshot, stored map[string]store.Entry) error {
	for _, file := range latest.files {
		if isOutside(file.relative) {
			return nil // it may be one of the listed files, under another address
		}
		delete(stored, file.relative)
	}
	if len(stored) == 0 {
		return nil
	}
	replaced, err := s.tombstones(ctx, latest.version, stored)
	if err != nil {
		return err
	}
	retention := latest.definition.tombstoneRetention()
	for relative, object := range stored {
		name := s.paths.prefix + relative
		since, wasReplaced := replaced[relative]
		if wasReplaced && s.began.Sub(since) > retention ||
			!wasReplaced && s.Ours(name) && s.began.Sub(object.Modified) > max(retention, table.OrphanAge) {
			if err := s.delete(ctx, name, object, &s.tidied.DataFiles); err != nil {
				return err
			}
		}
	}
	return nil
}

// tombstones says when each of some files was last removed, if the log still does.
func (s *sweep) tombstones(ctx context.Context, version int64, files map[string]store.Entry) (map[string]time.Time, error) {
	removed := map[string]time.Time{}
	note := func(a action) {
		if a.Remove == nil {
			return
		}
		relative := s.paths.relative(a.Remove.Path)
		if object, wanted := files[relative]; wanted {
			if removed[relative] = object.Modified; a.Remove.DeletionTimestamp != nil {
				removed[relative] = time.UnixMilli(*a.Remove.DeletionTimestamp)
			}
		}
	}
	return removed, s.fromBestStart(ctx, version, func(_ listing, from start) error {
		if err := s.readCheckpoint(ctx, from, noStats, func(a action) error { note(a); return nil }); err != nil {
			return err
		}
		return eachCommit(ctx, s.readCommit, from.version+1, version-from.version, 1, func(c commit) error {
			for _, a := range c.actions {
				note(a)
			}
			return nil
		})
	})
}

func noStats(string) bool { return false }

// cleanLog deletes all before the newest checkpoint that has itself expired, so
// that every version within the retention can still be read.
func (s *sweep) cleanLog(ctx context.Context, latest *snapshot) error {
	if strings.EqualFold(latest.definition.Properties["delta.enableExpiredLogCleanup"], "false") {
		return nil
	}
	entries, err := s.store.List(ctx, s.dir, "")
	if err != nil {
		return err
	}
	retention := latest.definition.interval("delta.logRetentionDuration", defaultLogRetention, forever)
	expiredUpTo := latest.version
	versions := map[string]int64{}
	for _, entry := range entries {
		if match := ofVersion.FindStringSubmatch(entry.Name); match != nil && !entry.IsDir {
			version, err := strconv.ParseInt(match[1], 10, 64)
			if err != nil {
				continue
			}
			if versions[entry.Name] = version; entry.Name == commitName(version) && s.began.Sub(entry.Modified) <= retention {
				expiredUpTo = min(expiredUpTo, version-1)
			}
		}
	}
	starts := parseListing(entries).starts
	i := slices.IndexFunc(starts, func(from start) bool { return from.version <= expiredUpTo })
	if i < 0 {
		return nil
	}
	// Oldest first, as handles rely on.
	expired := slices.DeleteFunc(entries, func(e store.Entry) bool {
		version, known := versions[e.Name]
		return !known || version >= starts[i].version
	})
	if len(expired) == 0 {
		return nil
	}
	if err := s.checkStart(ctx, starts[i]); err != nil {
		return err
	}
	for _, entry := range expired {
		if err := s.delete(ctx, s.name(entry.Name), entry, &s.tidied.LogFiles); err != nil {
			return err
		}
	}
	return nil
}

// checkStart reads a checkpoint that is about to become the only way into the log.
func (s *sweep) checkStart(ctx context.Context, from start) error {
	var hasProtocol, hasMetadata bool
	err := s.readCheckpoint(ctx, from, noStats, func(a action) error {
		hasProtocol, hasMetadata = hasProtocol || a.Protocol != nil, hasMetadata || a.Metadata != nil
		return nil
	})
	if err == nil && (!hasProtocol || !hasMetadata) {
		return errIncomplete
	}
	return err
}

func (s *sweep) delete(ctx context.Context, name string, object store.Entry, count *int) error {
	if !s.DryRun {
		if err := s.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	*count++
	s.tidied.Bytes += object.Size
	return nil
}
