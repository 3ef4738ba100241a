package delta

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/offloader/offloader/internal/table"
)

const (
	hintName    = "_last_checkpoint"
	maxHintSize = 16 << 20 // Spark may put a whole schema in it
	// maxBadCheckpoints is how many are passed over before giving up.
	maxBadCheckpoints = 3
)

var errIncomplete = errUnsafe("its log has no protocol or no metaData: restore the log, or move the table aside")

// hint is the content of _last_checkpoint.
type hint struct {
	Version int64 `json:"version"`
	Size    int64 `json:"size"` // in actions
}

// load replays the log to its end.
func (l *tableLog) load(ctx context.Context) (*state, error) {
	s, err := l.loadOnce(ctx)
	if err == nil && s.gap != nil {
		// A clean-up that overtakes the replay looks like a gap, but only once.
		return l.loadOnce(ctx)
	}
	return s, err
}

func (l *tableLog) loadOnce(ctx context.Context) (s *state, err error) {
	var skipped error
	err = l.fromBestStart(ctx, math.MaxInt64, func(found listing, from start) error {
		s = newState(l.paths, l.Indexed)
		s.version, s.checkpoint = from.version, max(from.version, 0)
		isIndexed := func(name string) bool { return slices.Contains(l.Indexed, name) }
		err := l.readCheckpoint(ctx, from, isIndexed, func(a action) error {
			a.Remove = nil // a tombstone only matters to vacuum
			s.apply(a)
			return nil
		})
		if err == nil && from.version >= 0 && !s.complete() {
			err = badCheckpoint{errIncomplete}
		}
		if err != nil {
			skipped = cmp.Or(skipped, err)
			return err
		}
		if _, listed := found.commitSizes[s.version]; listed {
			if err := l.lookBack(ctx, s); err != nil {
				return err
			}
		}
		if err := l.replay(ctx, s, found.latest); err != nil {
			return err
		}
		if s.version < found.latest {
			s.gap = errUnsafe("its log has a gap at %s: restore that file, or move the table aside", commitName(s.version+1))
			return skipped // which would have bridged the gap
		}
		return nil
	})
	if err == nil && !s.complete() {
		err = errIncomplete
	}
	return s, err
}

// fromBestStart calls try with the newest start up to a version, and with older
// ones for as long as it fails with badCheckpoint.
func (l *tableLog) fromBestStart(ctx context.Context, upTo int64, try func(listing, start) error) error {
	var bad []start
	var firstErr error
	var found listing
	for _, first := range slices.Compact([]int64{l.hintedVersion(ctx), 0}) {
		var err error
		if found, err = l.list(ctx, first); err != nil {
			return err
		}
		for _, from := range found.starts {
			if from.version < found.latestV2 {
				break
			}
			tried := slices.ContainsFunc(bad, func(s start) bool { return s.version == from.version && len(s.parts) == len(from.parts) })
			if tried || from.version > upTo || len(bad) > maxBadCheckpoints {
				continue
			}
			err := try(found, from)
			if _, isBad := errors.AsType[badCheckpoint](err); !isBad || ctx.Err() != nil {
				return err
			}
			l.Logger.Warn("Passing over a checkpoint", "table", l.url, "error", err)
			bad, firstErr = append(bad, from), cmp.Or(firstErr, err)
		}
	}
	switch {
	case firstErr != nil:
		return firstErr
	case found.latestV2 >= 0:
		return refusal(use{v2Checkpoint, "in its log"})
	case found.latest >= 0:
		return errUnsafe("its log has neither version 0 nor a whole checkpoint: restore the log, or move the table aside")
	default:
		return table.ErrNoTable
	}
}

// hintedVersion returns 0 for a hint that is missing or unreadable, which only
// costs a longer listing.
func (l *tableLog) hintedVersion(ctx context.Context) int64 {
	var last hint
	text, err := l.read(ctx, hintName, maxHintSize)
	if err != nil || json.Unmarshal(text, &last) != nil {
		return 0
	}
	return max(last.Version, 0)
}
