package archive

import (
	"cmp"
	"strings"

	"github.com/offloader/offloader/internal/table"
)

// Plain describes a table that has the payload's columns alone, and so cannot give
// its messages back.
type Plain struct {
	PartitionKeys []table.PartitionKey
}

// String spells the partition keys as offload.conf does.
func (p *Plain) String() string {
	keys := make([]string, len(p.PartitionKeys))
	for i, key := range p.PartitionKeys {
		keys[i] = key.String()
	}
	return cmp.Or(strings.Join(keys, ","), "none")
}

// Derived names the partition columns that are not the payload's own.
func (p *Plain) Derived() (columns []string) {
	for _, key := range p.PartitionKeys {
		if key.Transform != "" {
			columns = append(columns, key.Column())
		}
	}
	return columns
}
