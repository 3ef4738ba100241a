package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/offloader/offloader/internal/pulsar/entry"
	"github.com/offloader/offloader/internal/store"
)

// FuzzSideFiles gives each decoder bytes under a sound checksum or hash.
func FuzzSideFiles(f *testing.F) {
	page := &Page{Entries: []SealedEntry{{Length: 1, BrokerMetadata: []byte("b")}}, Residue: []ResidueFile{{Hash: "h"}}}
	f.Add(append([]byte(sealMagic+string(make([]byte, 20))), page.encode()...))
	f.Add(appendSized(make([]byte, 12), []byte("an entry")))
	f.Fuzz(func(t *testing.T, data []byte) {
		a, file := newArchive(), ResidueFile{Hash: contentHash(data)}
		summed := binary.BigEndian.AppendUint32(bytes.Clone(data), entry.Checksum(data))
		check(t, store.CreateSettled(t.Context(), a.Store, a.sealName(0, 0), summed))
		check(t, store.CreateSettled(t.Context(), a.Store, a.residueFolder(0, 0)+"/"+file.name(), data))
		_, sealErr := a.Seal(t.Context(), 0, 0)
		_, residueErr := a.ReadResidue(t.Context(), 0, 0, file)
		for _, err := range []error{sealErr, residueErr} {
			if err != nil && !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
		}
	})
}
