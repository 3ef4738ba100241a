// Package archive is the stored form of a topic: where its table and side files
// lie, what the metadata columns hold, and how progress is recorded. The writer
// and the reader share it, and docs/table-format.md describes it.
package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// SideRoot is the folder that holds every topic's side files. They lie outside
// the tables, whose maintenance deletes any file that it does not know.
const SideRoot = "_pulsar"

// Archive locates one topic in a store. Its methods may be called concurrently.
type Archive struct {
	Store store.Store
	Topic pulsar.Topic
	// Plain is nil for a table that has the metadata columns.
	Plain *Plain
}

// TableRoot is the folder of the topic's table. No topic name leads outside the
// store's root, into the side files or into another topic's folder.
func (a Archive) TableRoot() string {
	tenant := folderName(a.Topic.Tenant)
	if strings.EqualFold(tenant, SideRoot) {
		tenant = "~5F" + tenant[1:]
	}
	return tenant + "/" + folderName(a.Topic.Namespace) + "/" + folderName(a.Topic.Name)
}

// Open opens the topic's table, and says where it looked if there is none.
func (a Archive) Open(ctx context.Context, format table.Format) (table.Table, error) {
	t, err := format.Open(ctx, a.TableRoot())
	if errors.Is(err, table.ErrNoTable) {
		err = fmt.Errorf("%w for %s at %s; check the name and storagePath", err, a.Topic, a.Store.URL(a.TableRoot()))
	}
	return t, err
}

func (a Archive) side(elements ...string) string {
	return path.Join(append([]string{SideRoot, a.TableRoot()}, elements...)...)
}

func partitionFolder(partition int32) string { return "partition=" + strconv.Itoa(int(partition)) }

// sortable spells a non-negative id so that names list in numeric order.
func sortable(id int64) string { return fmt.Sprintf("%019d", id) }

// folderName spells a name so that every store and engine takes it as it is.
// The escape is "~" and two hex digits, as engines disagree on what "%" means.
func folderName(name string) string {
	const longest = 200
	var folder strings.Builder
	for i := 0; i < len(name); {
		r, size := utf8.DecodeRuneInString(name[i:])
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || r == '.' && i > 0 {
			folder.WriteRune(r)
		} else {
			for _, b := range []byte(name[i : i+size]) {
				fmt.Fprintf(&folder, "~%02X", b)
			}
		}
		i += size
	}
	if folder.Len() <= longest {
		return folder.String()
	}
	return strings.ToValidUTF8(folder.String()[:longest], "") + "~~" + contentHash([]byte(name))
}

func contentHash(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
}
