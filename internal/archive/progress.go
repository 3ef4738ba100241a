package archive

import (
	"strconv"
	"time"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/table"
)

// Progress is how far a partition has been offloaded.
type Progress struct {
	// Position is the last one passed. Everything up to it is in the table, was
	// withheld from consumers, or is recorded as a gap.
	Position pulsar.Position
	// Witness is the last entry that was taken, by which the topic is known again.
	// It is nil if there has been none.
	Witness *Witness
	// AsOf is a time before which nothing after Position was published.
	AsOf time.Time
}

// Witness identifies one entry.
type Witness struct {
	At          pulsar.Position
	Fingerprint uint32
}

// StartMark is the name of a mark that only says that startFrom has been applied.
const StartMark = "started"

// MarkName is the name of the mark that holds a partition's progress.
func MarkName(partition int32) string { return "partition/" + strconv.Itoa(int(partition)) }

// ProgressIn returns a partition's committed progress, or nil if it has none.
func ProgressIn(s table.Snapshot, partition int32) *Progress {
	mark, ok := s.Marks()[MarkName(partition)]
	if !ok {
		return nil
	}
	p := &Progress{Position: pulsar.Position{Ledger: mark[0], Entry: mark[1]}, AsOf: time.Unix(mark[5], 0)}
	if mark[4] > 0 {
		at := pulsar.Position{Ledger: mark[0] - mark[2], Entry: mark[1] - mark[3]}
		p.Witness = &Witness{At: at, Fingerprint: uint32(mark[4] - 1)}
	}
	return p
}

// Move returns the change of mark that takes a partition from one progress, or
// from none, to another.
func Move(partition int32, from *Progress, to Progress) table.Move {
	move := table.Move{Name: MarkName(partition), To: to.mark()}
	if from != nil {
		move.From = new(from.mark())
	}
	return move
}

// mark holds the witness as a distance, which is nearly always zero and then
// costs a commit nothing.
func (p Progress) mark() table.Mark {
	mark := table.Mark{0: p.Position.Ledger, 1: p.Position.Entry, 5: p.AsOf.Unix()}
	if w := p.Witness; w != nil {
		mark[2], mark[3], mark[4] = p.Position.Ledger-w.At.Ledger, p.Position.Entry-w.At.Entry, int64(w.Fingerprint)+1
	}
	return mark
}
