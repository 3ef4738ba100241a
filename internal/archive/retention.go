package archive

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

const removedMark, deletedMark = "removed/", "deleted/"

// Ledgers is a partition's ledgers from one id up to, and not including, another.
type Ledgers struct{ From, Before int64 }

// Holds reports whether a ledger is among them.
func (l Ledgers) Holds(ledger int64) bool { return l.From <= ledger && ledger < l.Before }

// RemovedIn returns the ledgers whose rows we have taken from the table, if any.
// Its end is the floor, which tells our removals from another engine's.
func RemovedIn(s table.Snapshot, partition int32) (Ledgers, bool) {
	mark, ok := s.Marks()[markName(removedMark, partition)]
	return Ledgers{From: mark[0], Before: mark[1]}, ok
}

// Remove returns the change of mark after which [RemovedIn] gives those ledgers.
func Remove(s table.Snapshot, partition int32, l Ledgers) table.Move {
	return moveIn(s, markName(removedMark, partition), table.Mark{l.From, l.Before})
}

// DeletedIn returns the ledger that the table had reached when the broker last
// deleted the partition, if it has.
func DeletedIn(s table.Snapshot, partition int32) (ledger int64, ok bool) {
	mark, ok := s.Marks()[markName(deletedMark, partition)]
	return mark[0], ok
}

// Delete returns the change of mark after which [DeletedIn] gives that ledger.
func Delete(s table.Snapshot, partition int32, ledger int64) table.Move {
	return moveIn(s, markName(deletedMark, partition), table.Mark{ledger})
}

func moveIn(s table.Snapshot, name string, to table.Mark) table.Move {
	move := table.Move{Name: name, To: to}
	if from, ok := s.Marks()[name]; ok {
		move.From = &from
	}
	return move
}

// RemoveSideFiles deletes the seals and residue of some ledgers. It may stop anywhere.
func (a Archive) RemoveSideFiles(ctx context.Context, partition int32, l Ledgers) error {
	var names []string
	seals, err := a.Store.List(ctx, a.sealFolder(partition), "")
	if err != nil {
		return err
	}
	for _, file := range seals { // a seal sorts before its pages
		digits, _, _ := strings.Cut(file.Name, ".")
		if id, err := strconv.ParseInt(digits, 10, 64); err == nil && l.Holds(id) {
			names = append(names, a.sealFolder(partition)+"/"+file.Name)
		}
	}
	ledgers, err := a.ResidueLedgers(ctx, partition)
	if err != nil {
		return err
	}
	for _, id := range ledgers {
		if !l.Holds(id) {
			continue
		}
		files, err := a.ResidueFiles(ctx, partition, id)
		if err != nil {
			return err
		}
		for _, file := range files {
			names = append(names, a.residueFolder(partition, id)+"/"+file.name())
		}
	}
	for _, name := range names {
		if err := a.Store.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// unattendedFolder names the tables that need upkeep although their topic is gone.
// No tenant's folder can have this name.
const unattendedFolder = SideRoot + "/~deleted"

func (a Archive) unattendedName() string {
	return unattendedFolder + "/" + contentHash([]byte(a.Topic.String()))
}

// PutUnattended lists the topic among the unattended, as of now. That is only a
// reminder to look at its table, and allows nothing.
func (a Archive) PutUnattended(ctx context.Context) error {
	return store.Put(ctx, a.Store, a.unattendedName(), []byte(a.Topic.String()))
}

// DeleteUnattended undoes [Archive.PutUnattended].
func (a Archive) DeleteUnattended(ctx context.Context) error {
	return a.Store.Delete(ctx, a.unattendedName())
}

// Unattended returns the unattended topics of a store, and when each was listed.
func Unattended(ctx context.Context, s store.Store) (map[pulsar.Topic]time.Time, error) {
	files, err := s.List(ctx, unattendedFolder, "")
	topics := map[pulsar.Topic]time.Time{}
	for _, file := range files {
		name, err := store.ReadAll(ctx, s, unattendedFolder+"/"+file.Name)
		if err != nil {
			return nil, err
		}
		if topic, err := pulsar.ParseTopic(string(name)); err == nil {
			topics[topic] = file.Modified
		}
	}
	return topics, err
}
