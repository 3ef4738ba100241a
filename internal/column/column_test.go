package column

import (
	"fmt"
	"slices"
	"testing"
)

var testSchema = Schema{
	{Name: "id", Type: Of(Int64)},
	{Name: "tags", Type: ListOf(Of(String))},
	{Name: "prices", Type: MapOf(Of(String), StructOf(Field{Name: "net", Type: DecimalOf(9, 2)}))},
}

func TestLeavesHaveParquetsLevels(t *testing.T) {
	var got []string
	for _, leaf := range testSchema.Leaves() {
		got = append(got, fmt.Sprint(leaf.Path, leaf.MaxDef, leaf.MaxRep))
	}
	want := []string{"[id] 1 0", "[tags element] 3 1", "[prices key] 2 1", "[prices value net] 4 1"}
	if !slices.Equal(got, want) || testSchema.LeafCount() != len(want) {
		t.Errorf("%d leaves are %q, want %q", testSchema.LeafCount(), got, want)
	}
}

func TestSchemasCompareByNamesAndTypes(t *testing.T) {
	of := func(name string, id, scale int) Schema {
		return Schema{{Name: "s", Type: StructOf(Field{Name: name, ID: id, Type: DecimalOf(9, scale)})}}
	}
	if !of("a", 1, 2).Equal(of("a", 7, 2)) {
		t.Error("an id makes a difference")
	}
	for _, other := range []Schema{of("A", 1, 2), of("a", 1, 3), nil} {
		if of("a", 1, 2).Equal(other) {
			t.Errorf("(%s) makes no difference", other)
		}
	}
}

func TestWithoutLeavesTheSchemaAlone(t *testing.T) {
	less := testSchema.Without("id", "absent")
	if want := "tags:list<element:string>, prices:map<key:string, value:struct<net:decimal(9,2)>>"; less.String() != want {
		t.Errorf("got (%s), want (%s)", less, want)
	}
	if less.Index("id") != -1 || testSchema.Index("id") != 0 || testSchema.Index("prices") != 2 {
		t.Errorf("the original is now (%s)", testSchema)
	}
}

// testBatch returns the first of these rows: (1, [a, null, bc]), (null, []), (3, [def]).
func testBatch(rows int) *Batch {
	batch := NewBatch(testSchema[:2])
	id, tags := &batch.Buffers[0], &batch.Buffers[1]
	for _, add := range []func(){
		func() {
			id.AppendWord(1, 0)
			tags.AppendBytes([]byte("a"), 0)
			tags.AppendNull(2, 1)
			tags.AppendBytes([]byte("bc"), 1)
		},
		func() {
			id.AppendNull(0, 0)
			tags.AppendNull(1, 0)
		},
		func() {
			id.AppendWord(3, 0)
			tags.AppendBytes([]byte("def"), 0)
		},
	}[:rows] {
		add()
		batch.Rows++
	}
	return batch
}

func expectRows(t *testing.T, got *Batch, rows int) {
	t.Helper()
	content := func(batch *Batch) string {
		text := fmt.Sprint(batch.Rows)
		for _, b := range batch.Buffers {
			text += fmt.Sprintf("%v %v %v %q %v", b.Def, b.Rep, b.Words, b.Bytes, b.Ends)
		}
		return text
	}
	if want := testBatch(rows); content(got) != content(want) {
		t.Errorf("got %s, want %s", content(got), content(want))
	}
}

func TestTruncateKeepsWholeRows(t *testing.T) {
	for rows := range 4 {
		batch := testBatch(3)
		batch.Truncate(rows)
		expectRows(t, batch, rows)
	}
}

func TestTruncateUndoesAPartialRow(t *testing.T) {
	for rows := range 4 {
		batch := testBatch(rows)
		batch.Buffers[1].AppendBytes([]byte("partial"), 0)
		batch.Buffers[1].AppendBytes([]byte("row"), 1)
		batch.Truncate(batch.Rows)
		expectRows(t, batch, rows)
	}
}

func TestResetEmptiesABatch(t *testing.T) {
	batch := testBatch(3)
	const levels, words, text, ends = 3 + 2*5, 2 * 8, 6, 3 * 4
	if batch.Size() != levels+words+text+ends {
		t.Errorf("size is %d", batch.Size())
	}
	batch.Reset()
	expectRows(t, batch, 0)
}

func TestCursorsWalkTheSlotsAndThenFindNulls(t *testing.T) {
	cursors := testBatch(3).Cursors(nil)
	id, tags := &cursors[0], &cursors[1]
	var got []string
	for range 4 {
		got = append(got, fmt.Sprint(id.Word()))
	}
	for range 6 {
		def, rep := tags.Def(), tags.Rep()
		value, ok := tags.Bytes()
		got = append(got, fmt.Sprintf("%d %d %s %t", def, rep, value, ok))
	}
	want := []string{
		"1 true", "0 false", "3 true", "0 false",
		"3 0 a true", "2 1  false", "3 1 bc true", "1 0  false", "3 0 def true", "0 0  false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSkipRowPassesEverySlotOfARow(t *testing.T) {
	tags := testBatch(3).Cursors(nil)[1]
	tags.SkipRow()
	tags.SkipRow()
	if value, _ := tags.Bytes(); string(value) != "def" {
		t.Errorf("the third row starts with %q", value)
	}
}
