package table

import (
	"fmt"
	"time"
)

// Replacement is a commit that takes files away.
type Replacement struct {
	// Removed must all be live, or the commit fails with ErrFileGone.
	Removed []File
	Added   []NewFile
	// DropsRows says that Added holds only some of Removed's rows. Otherwise it
	// holds exactly those, and streaming readers are told to pass over the commit.
	// It never holds others.
	DropsRows bool
	Moves     []Move
	// Settles, if set, makes the table writable again after that edit, even if the
	// rest is empty. The commit fails if there has been another since, and is left
	// out if a rival has settled it.
	Settles *Edit
}

// Edit is what another engine has done to a table's rows since our last commit:
// a DELETE, an UPDATE or a rollback, but no append or compaction. No commit is
// made until one settles it, so every process finds it, and the version before it
// holds just what the marks say. It is an [ErrUnsafe].
type Edit struct {
	// Version is the first commit that did so, and Last the latest.
	Version, Last int64
	// Operation is the other engine's word for the first, if it gave one.
	Operation string
	// Overwritten says that the commit took the place of one of ours, on which we
	// had built more. So the marks count rows that the table lacks.
	Overwritten bool
	// Undo, if not nil, takes back what was built on the overwritten commit.
	Undo *Undo
}

// Undo leads back to a state whose marks and rows agree.
type Undo struct {
	// Files were appended since. Only their paths are set.
	Files []File
	// Marks are all that there were.
	Marks map[string]Mark
}

// Same reports whether two edits span the same commits.
func (e *Edit) Same(other *Edit) bool {
	return e.Version == other.Version && e.Last == other.Last && e.Overwritten == other.Overwritten
}

func (e *Edit) Error() string {
	if e.Overwritten {
		return fmt.Sprintf("%v: another engine overwrote our commit %d (operation %q), so rows are missing: "+
			"make that engine commit safely, and run `offloader resume`", ErrUnsafe, e.Version, e.Operation)
	}
	return fmt.Sprintf("%v: another engine deleted or changed rows in version %d (operation %q): "+
		"restore the version before it if that was a mistake, and then in either case run `offloader resume`", ErrUnsafe, e.Version, e.Operation)
}

func (e *Edit) Unwrap() error { return ErrUnsafe }

// OrphanAge is the least age at which a file that no commit names is taken for
// abandoned. No table property lowers it, since its writer may still commit it.
const OrphanAge = 7 * 24 * time.Hour

// Tidying says what [Table.Tidy] may do.
type Tidying struct {
	// Ours reports whether a name in the store is one that we give to data files.
	// Any other data file goes only if the table's history says that it was replaced.
	Ours func(name string) bool
	// DryRun only counts.
	DryRun bool
}

// Tidied counts what was deleted, also before an error.
type Tidied struct {
	// LogFiles are the format's own: commits, checkpoints, manifests.
	LogFiles, DataFiles int
	// Bytes is the size of both.
	Bytes int64
}
