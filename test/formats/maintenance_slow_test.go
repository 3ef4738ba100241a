//go:build e2e && slow

package formats

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/offloader/offloader/internal/metrics"
	"github.com/offloader/offloader/test/testbed"
)

// Each of these spoils some entries that the other does not, and both spoil the first. Some are sealed and some are not.
// A message with __raw is rebuilt from that alone, so an update of its other columns is neither noticed nor undone.
const (
	deleteRows = "DELETE FROM ... WHERE id % 200 = 7"
	updateRows = "UPDATE ... SET small = 8, text = 'changed' WHERE id % 167 = 1 AND __raw IS NULL"
)

// editMode is how an engine deletes and updates rows.
type editMode string

const (
	copyOnWrite editMode = "copy-on-write"
	mergeOnRead editMode = "merge-on-read"
)

// maintenance is one engine's work on the table of every type. In its statements, "..." stands for that table.
type maintenance struct {
	site  *maintainedSite
	query func(statement string) []testbed.Row
	// everyColumn selects all the values of a row.
	everyColumn string
	// version is a query for the table's latest version, in a column of that name.
	version string
	// marksRows reports whether the latest version, which it is given, has added deletion vectors or delete files.
	marksRows func(version int64) bool
	// compact rewrites every file.
	compact string
	// vacuum deletes every file that the latest version does not need, however new.
	vacuum func()
}

func (m maintenance) number(query, column string) int64 {
	m.site.t.Helper()
	n, err := m.query(query)[0][column].(json.Number).Int64()
	testbed.Check(m.site.t, err)
	return n
}

// configure makes a change that is not under test, and has it checked before the daemon is back.
func (m maintenance) configure(change func()) {
	s := m.site
	s.t.Helper()
	s.stop()
	change()
	s.run("resume", s.every)
	s.restart()
}

func (m maintenance) alter(statement string) {
	m.site.t.Helper()
	m.configure(func() { m.query(statement) })
}

// expectRewritePasses requires the running daemon to find a rewrite harmless.
func (m maintenance) expectRewritePasses(statement string) {
	s := m.site
	s.t.Helper()
	s.t.Log(statement)
	m.query(statement)
	s.ingest()
	s.awaitLog("another engine's commits have passed their check")
	s.expectServed(s.every)
}

// expectRewriteUndone requires the running daemon to undo a faulty rewrite, so that the engine finds as many rows as before.
func (m maintenance) expectRewriteUndone(statement string) {
	s := m.site
	s.t.Helper()
	s.t.Log(statement)
	const count = "SELECT count(*) AS n FROM ..."
	want := m.number(count, "n")
	s.restart()
	m.query(statement)
	testbed.Check(s.t, broker.Unload(s.every))
	s.consume(s.every) // These reads meet the rewrite before its check does.
	s.awaitMetric("offloader_upkeep_undone_rewrites_total", 1)
	s.awaitLog("undid another engine's commit")
	if got := m.number(count, "n"); got != want {
		s.t.Fatalf("the engine finds %d rows, want %d", got, want)
	}
	s.expectServed(s.every)
}

// expectVacuumHarmless requires that the engine deletes some files, and that nothing needs them.
func (m maintenance) expectVacuumHarmless(replaced []string) {
	s := m.site
	s.t.Helper()
	s.t.Log("vacuum")
	m.vacuum()
	s.expectGone(s.every, replaced)
	s.ingest()
	s.expectServed(s.every)
}

// expectRewritesHarmless has the engine run each statement, and then vacuum.
func (m maintenance) expectRewritesHarmless(statements ...string) {
	s := m.site
	s.t.Helper()
	var replaced []string
	for _, statement := range statements {
		replaced = s.dataFiles(s.every)
		m.expectRewritePasses(statement)
	}
	m.expectVacuumHarmless(replaced)
	s.run("verify", s.every)
}

// expectEditsSurvived has the engine change rows and remove every trace of the originals, and then puts them back.
func (m maintenance) expectEditsSurvived(mode editMode, statements ...string) {
	m.site.t.Helper()
	originals := m.site.dataFiles(m.site.every)
	m.expectEditsUndone(mode, statements, func() {
		m.expectRewritePasses(m.compact)
		m.expectVacuumHarmless(originals)
	})
}

// expectEditsUndone has the engine change rows, calls meanwhile, and then requires the engine to find the rows put back.
func (m maintenance) expectEditsUndone(mode editMode, statements []string, meanwhile func()) {
	s := m.site
	s.t.Helper()
	earlierRows := fmt.Sprintf("SELECT %s FROM ... WHERE id < %d ORDER BY id", m.everyColumn, s.published[s.every])
	want := m.query(earlierRows)
	var first int64
	for i, statement := range statements {
		s.t.Log(mode, statement)
		// The daemon records its check in a commit, which must not be taken for the engine's.
		testbed.Check(s.t, s.daemon.Pause())
		m.query(statement)
		version := m.number(m.version, "version")
		if m.marksRows(version) != (mode == mergeOnRead) {
			s.t.Fatalf("the engine has not used %s in version %d", mode, version)
		}
		testbed.Check(s.t, s.daemon.Resume())
		if i == 0 {
			first = version
		}
		m.expectHeld(first)
	}
	meanwhile()
	s.expectRefusal("--undo", "resume", s.every)

	s.t.Log("undo")
	s.run("resume", s.every, "--undo")
	s.run("verify", s.every)
	got := m.query(earlierRows)
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			s.t.Fatalf("the engine finds the row\n%s, and it was\n%s", asJSON(s.t, got[i]), asJSON(s.t, want[i]))
		}
	}
	if total := m.number("SELECT count(*) AS n FROM ...", "n"); len(got) != len(want) || total != int64(s.published[s.every]) {
		s.t.Fatalf("the engine finds %d earlier rows of %d, and %d in all of %d", len(got), len(want), total, s.published[s.every])
	}
	s.expectServed(s.every)
}

// expectHeld requires the running daemon to copy changed entries aside, to name a version, and to go on ingesting.
func (m maintenance) expectHeld(version int64) {
	s := m.site
	s.t.Helper()
	s.ingest()
	s.awaitLog("copied their entries aside")
	s.awaitMetric("offloader_topic_edited_in_version", float64(version))
	if s.topicsIn(metrics.Edited) != 1 {
		s.t.Fatalf("the topic's state is not %s", metrics.Edited)
	}
	s.expectRefusal("--undo", "resume", s.every)
	s.ingest()
	s.expectServed(s.every)
}

// expectWholeAndGrowing requires seals and our own upkeep to go on, and the tables to give every message back.
func (s *maintainedSite) expectWholeAndGrowing() {
	s.t.Helper()
	s.publish(10)
	s.seal()
	for topic := range s.published {
		s.run("compact", topic)
		s.run("verify", topic)
		s.expectServed(topic)
	}
}
