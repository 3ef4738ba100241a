package delta

import (
	"context"

	"github.com/offloader/offloader/internal/table"
)

// load replays the log to its end.
func (l *tableLog) load(ctx context.Context) (*state, error) {
	found, err := l.list(ctx, 0)
	if err != nil {
		return nil, err
	}
	if found.latest < 0 {
		return nil, table.ErrNoTable
	}
	s := newState(l.paths, l.Indexed)
	if err := l.replay(ctx, s, found.latest); err != nil {
		return nil, err
	}
	if !s.complete() {
		return nil, errUnsafe("its log has no protocol or no metaData: restore the log, or move the table aside")
	}
	if s.version < found.latest {
		s.gap = errUnsafe("its log has a gap at %s: restore that file, or move the table aside", commitName(s.version+1))
	}
	return s, nil
}
