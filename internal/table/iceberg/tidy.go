package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// sweep is one call of Tidy.
type sweep struct {
	folder
	table.Tidying
	// began is before anything was listed, so ages err on the young side.
	began time.Time
	// data and metadata start as all that is stored, and lose what the table refers to.
	data, metadata map[string]store.Entry
	// witnesses are the manifests that may say that a file was replaced.
	witnesses map[string]store.Entry
	tidied    table.Tidied
}

func (h *handle) Tidy(ctx context.Context, t table.Tidying) (table.Tidied, error) {
	s := sweep{folder: h.folder, Tidying: t, began: h.Now()}
	// Files are listed first, so that the table knows of any commit made meanwhile.
	if err := s.list(ctx); err != nil {
		return s.tidied, h.describe(err)
	}
	if err := h.Refresh(ctx); err != nil {
		return s.tidied, err
	}
	var spared []int64 // what a dry run would have expired
	err := h.commit(ctx, nil, func(current *state) (*change, error) {
		expired := current.meta.expirable(nil, s.began.UnixMilli())
		if t.DryRun {
			spared, expired = expired, nil
		}
		if len(expired) == 0 {
			return nil, nil
		}
		return &change{expired: expired}, nil
	})
	latest := *h.current.Load().meta
	if err != nil || !latest.mayDelete() {
		return s.tidied, err
	}
	latest.forget(spared)
	if err = s.spareReferenced(ctx, &latest); err == nil {
		err = s.deleteData(ctx, latest.retention())
	}
	if err == nil { // last, since manifests are the proof against data files
		err = s.deleteMetadata(ctx, &latest)
	}
	return s.tidied, h.describe(err)
}

func (s *sweep) list(ctx context.Context) error {
	s.data, s.metadata, s.witnesses = map[string]store.Entry{}, map[string]store.Entry{}, map[string]store.Entry{}
	isOurs := func(dir string, entries []store.Entry) bool { // and not another table's that someone has put there
		return dir == s.root || !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Name == metadataFolder })
	}
	return store.Walk(ctx, s.store, s.root, isOurs, func(name string, object store.Entry) {
		switch {
		case path.Dir(name) != s.inMetadata(""):
			s.data[name] = object
		case isMetadata(object.Name):
			if s.metadata[name] = object; isWitness(object.Name) {
				s.witnesses[name] = object
			}
		}
	})
}

func isWitness(base string) bool {
	if own := ownFile.FindStringSubmatch(base); own != nil {
		return own[2] == removalKind
	}
	return strings.HasSuffix(base, ".avro") && !strings.HasPrefix(base, "snap-")
}

// spareReferenced fails on a file outside the table's folder, which could be one of
// the listed ones under another address.
func (s *sweep) spareReferenced(ctx context.Context, m *metadata) error {
	spare := func(url string) error {
		name, err := s.nameOf(url)
		delete(s.data, name)
		delete(s.metadata, name)
		return err
	}
	for _, version := range append(slices.Clip(m.MetadataLog), metadataLogEntry{File: m.file}) {
		delete(s.metadata, s.inMetadata(path.Base(version.File))) // a catalog may keep these anywhere
	}
	manifests := map[string]ice.ManifestFile{}
	for _, kept := range m.Snapshots {
		listed, err := s.readManifestList(ctx, kept.value)
		if err = errors.Join(err, spare(kept.value.ManifestList)); err != nil {
			return err
		}
		for _, manifest := range listed {
			manifests[manifest.FilePath()] = manifest
		}
	}
	for url, manifest := range manifests {
		err := s.eachEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
			if entry.Status() == ice.EntryStatusDELETED {
				return nil
			}
			return spare(entry.DataFile().FilePath())
		})
		if err = errors.Join(err, spare(url)); err != nil {
			return err
		}
	}
	return nil
}

// age is in milliseconds.
func (s *sweep) age(object store.Entry) int64 { return s.began.Sub(object.Modified).Milliseconds() }

func (s *sweep) isAbandoned(object store.Entry, retention int64) bool {
	return s.age(object) > max(retention, table.OrphanAge.Milliseconds())
}

func (s *sweep) deleteData(ctx context.Context, retention int64) error {
	maps.DeleteFunc(s.data, func(_ string, object store.Entry) bool { return s.age(object) < retention })
	for name, object := range s.data {
		if s.Ours(name) && s.isAbandoned(object, retention) {
			if err := s.delete(ctx, s.data, name, &s.tidied.DataFiles); err != nil {
				return err
			}
		}
	}
	for name, object := range s.witnesses {
		if len(s.data) == 0 || s.age(object) < retention {
			continue
		}
		replaced, err := s.replacedIn(ctx, name, object)
		for _, name := range replaced {
			if _, stored := s.data[name]; stored && err == nil {
				err = s.delete(ctx, s.data, name, &s.tidied.DataFiles)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replacedIn returns the files that a manifest marks as deleted. A file that is gone,
// or is no manifest of data files, marks none.
func (s *sweep) replacedIn(ctx context.Context, name string, object store.Entry) (replaced []string, err error) {
	manifest := ice.NewManifestFile(formatVersion, s.url(name), object.Size, 0, 0).Build()
	err = s.eachEntry(ctx, manifest, func(entry ice.ManifestEntry) error {
		if name, err := s.nameOf(entry.DataFile().FilePath()); err == nil && entry.Status() == ice.EntryStatusDELETED {
			replaced = append(replaced, name)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, table.ErrUnsafe) {
		return nil, nil
	}
	return replaced, err
}

func (s *sweep) deleteMetadata(ctx context.Context, m *metadata) error {
	retention := m.retention()
	// Oldest first, as writers rely on.
	names := slices.SortedFunc(maps.Keys(s.metadata), func(a, b string) int { return s.metadata[a].Modified.Compare(s.metadata[b].Modified) })
	for _, name := range names {
		object, kept := s.metadata[name], retention
		if isWitness(object.Name) { // until the landmarks that have its files are gone
			kept = max(kept, kept+2*(retention/periodsPerRetention))
		}
		dead := s.isAbandoned(object, kept)
		if own := ownFile.FindStringSubmatch(object.Name); own != nil {
			// No snapshot can be committed once its sequence number is taken.
			sequence, _ := strconv.ParseInt(own[1], 10, 64)
			dead = dead || sequence <= m.LastSequenceNumber && s.age(object) >= kept
		}
		if dead {
			if err := s.delete(ctx, s.metadata, name, &s.tidied.LogFiles); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sweep) delete(ctx context.Context, from map[string]store.Entry, name string, count *int) error {
	if !s.DryRun {
		if err := s.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	*count++
	s.tidied.Bytes += from[name].Size
	delete(from, name)
	return nil
}
