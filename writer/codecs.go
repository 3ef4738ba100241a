package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/offloader/offloader/internal/archive"
	"github.com/offloader/offloader/internal/column"
	"github.com/offloader/offloader/internal/pulsar/entry"
	"github.com/offloader/offloader/internal/table"
	"github.com/offloader/offloader/schema"
)

// codec is a writer schema that the side files hold and the table has columns
// for, or else the reason why its messages cannot be decoded.
type codec struct {
	*schema.Codec
	hash []byte
	err  error
}

// codecs keeps the writer schemas that one table is ready for.
type codecs struct {
	archive archive.Archive
	table   table.Table

	mu     sync.Mutex
	byHash map[string]*codec
}

// prepare readies the table for a job's schemas, and returns them by version.
// Messages that are to be kept raw have none.
func (c *codecs) prepare(ctx context.Context, schemas map[int64]*schema.Info) (map[int64]*codec, error) {
	byVersion := make(map[int64]*codec, len(schemas))
	// Older versions go first, so that they get the plain column names.
	for _, version := range slices.Sorted(maps.Keys(schemas)) {
		switch info := schemas[version]; {
		case info != nil:
			ready, err := c.ready(ctx, *info)
			if err != nil {
				return nil, err
			}
			byVersion[version] = ready
		case version != entry.NoSchemaVersion:
			byVersion[version] = &codec{err: fmt.Errorf("the broker has no version %d of the topic's schema", version)}
		}
	}
	return byVersion, nil
}

func (c *codecs) ready(ctx context.Context, info schema.Info) (*codec, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	hash := info.Hash()
	if known := c.byHash[hash]; known != nil {
		return known, nil
	}
	fresh := &codec{hash: []byte(hash)}
	if fresh.Codec, fresh.err = schema.Compile(info); fresh.err == nil {
		document, err := info.MarshalJSON()
		if err == nil {
			err = c.archive.PutSchema(ctx, hash, document)
		}
		if err == nil {
			err = c.table.Evolve(ctx, fresh.cover)
		}
		if err != nil {
			return nil, err
		}
	}
	if c.byHash == nil {
		c.byHash = map[string]*codec{}
	}
	c.byHash[hash] = fresh
	return fresh, nil
}

// cover returns a table's schema with the columns that the codec needs. If there
// is no room for them, that is a fault of the codec's messages, not of the table.
func (c *codec) cover(current column.Schema) (column.Schema, error) {
	var payload column.Schema
	if payload, c.err = c.Extend(archive.PayloadColumns(current), archive.ReservedNames); c.err != nil {
		return current, nil
	}
	return archive.WithPayloadColumns(current, payload), nil
}
