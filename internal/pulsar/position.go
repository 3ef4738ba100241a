package pulsar

import (
	"cmp"
	"strconv"
)

// Position names an entry of a partition. Entry -1 is the point just before a
// ledger's first entry. Ledger ids rise, but are not consecutive.
type Position struct {
	Ledger, Entry int64
}

// Compare returns -1, 0 or +1 as p is before, equal to or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Ledger, q.Ledger), cmp.Compare(p.Entry, q.Entry))
}

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return p.Compare(q) < 0 }

// After reports whether p comes after q.
func (p Position) After(q Position) bool { return p.Compare(q) > 0 }

// Next returns the following position in the same ledger, which may lie past its end.
func (p Position) Next() Position { return Position{p.Ledger, p.Entry + 1} }

// String returns "ledger:entry", as Pulsar's own tools print it.
func (p Position) String() string {
	return strconv.FormatInt(p.Ledger, 10) + ":" + strconv.FormatInt(p.Entry, 10)
}
