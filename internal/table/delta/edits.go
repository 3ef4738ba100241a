package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/offloader/offloader/internal/table"
)

// settleOperation is that of a commit of ours which settles an edit.
const settleOperation = "RESUME"

// origin is what a commit says of itself.
type origin struct {
	Operation string `json:"operation"`
	Parent    string `json:"offloaderParent"`
}

// originOf makes do with what it can parse, since a commitInfo may hold anything.
func originOf(body []byte) origin {
	for line := range bytes.Lines(body) {
		if bytes.Contains(line, []byte(`"commitInfo"`)) {
			var parsed struct{ CommitInfo *origin }
			if _ = json.Unmarshal(line, &parsed); parsed.CommitInfo != nil {
				return *parsed.CommitInfo
			}
		}
	}
	return origin{}
}

func (o origin) ours() bool    { return o.Parent != "" }
func (o origin) settles() bool { return o.ours() && o.Operation == settleOperation }

// follows is false only for a commit of ours that was built on another parent.
// A parent that log clean-up had taken has no fingerprint.
func (o origin) follows(parent fingerprint) bool {
	unknown := fingerprint{}
	return !o.ours() || parent == unknown || o.Parent == unknown.String() || o.Parent == parent.String()
}

func (c commit) editsRows() bool {
	return !c.origin.ours() && slices.ContainsFunc(c.actions, func(a action) bool { return a.Remove != nil && a.Remove.DataChange })
}

// edits follows what other engines have done since the last commit of ours.
type edits struct {
	// open is the edit that awaits settling, without its Undo.
	open *table.Edit
	// lastOperation is that of the state's last commit.
	lastOperation string
	// marks are those at an overwritten commit, and built has the files that we added
	// since. Both are nil unless removing those files would undo all that we did.
	marks map[string]table.Mark
	built map[string]bool
}

// noteEdits looks at a commit that is about to be applied.
func (s *state) noteEdits(c commit) {
	e := &s.edits
	overwritten := e.open != nil && e.open.Overwritten
	switch {
	case c.origin.settles():
		*e = edits{}
	case !overwritten && !c.origin.follows(s.head):
		if e.open == nil {
			e.marks, e.built = s.marks.all(), map[string]bool{}
		}
		e.open = &table.Edit{Version: s.version, Last: s.version, Operation: e.lastOperation, Overwritten: true}
	case c.editsRows():
		if e.open == nil {
			e.open = &table.Edit{Version: c.version, Operation: c.origin.Operation}
		}
		e.open.Last, e.marks, e.built = c.version, nil, nil
	}
	e.lastOperation = c.origin.Operation
	for _, a := range c.actions {
		switch {
		case e.built == nil:
			return
		case a.Remove != nil && (c.origin.ours() || e.built[s.paths.relative(a.Remove.Path)]):
			e.marks, e.built = nil, nil
		case a.Add != nil && c.origin.ours():
			e.built[s.paths.relative(a.Add.Path)] = true
		}
	}
}

// edit returns nil or a [*table.Edit].
func (s *state) edit() error {
	if s.edits.open == nil {
		return nil
	}
	edit := *s.edits.open
	if s.edits.built != nil {
		edit.Undo = &table.Undo{Marks: s.edits.marks}
		for _, relative := range slices.Sorted(maps.Keys(s.edits.built)) {
			edit.Undo.Files = append(edit.Undo.Files, table.File{Path: s.paths.prefix + relative})
		}
	}
	return &edit
}

// lookBack completes a state that was read from a checkpoint, which does not say
// who removed what. It reads back to our last commit, most often the checkpoint's own.
func (l *tableLog) lookBack(ctx context.Context, s *state) error {
	for version := s.version; version >= 0; version-- {
		body, err := l.readCommit(ctx, version)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		c := commit{version: version, fingerprint: fingerprintOf(body), origin: originOf(body)}
		if version == s.version {
			s.reach(c)
			s.edits.lastOperation = c.origin.Operation
		}
		if c.origin.ours() {
			break
		}
		c.actions, _ = parseCommit(body) // the checkpoint stands in for a malformed one
		if c.editsRows() {
			if s.edits.open == nil {
				s.edits.open = &table.Edit{Last: version}
			}
			s.edits.open.Version, s.edits.open.Operation = version, c.origin.Operation
		}
	}
	return nil
}

// chainCheck keeps a checkpoint from hiding an overwritten commit. It is shown
// commits newest first.
type chainCheck struct {
	next    origin
	settled bool
}

func (k *chainCheck) precede(c commit) error {
	if k.settled = k.settled || k.next.settles(); !k.settled && !k.next.follows(c.fingerprint) {
		return fmt.Errorf("another engine has overwritten commit %d", c.version)
	}
	k.next = c.origin
	return nil
}
