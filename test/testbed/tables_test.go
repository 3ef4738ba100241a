//go:build e2e

package testbed

import (
	"encoding/json"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const writeEveryType = `
import sys, decimal, deltalake, pyarrow as pa
pairs = pa.map_(pa.string(), pa.timestamp("us", "UTC"))
deltalake.write_deltalake(sys.argv[1], pa.table({
    "id": [2**63 - 1, -(2**63)],
    "bytes": [b"\xff\x00", None],
    "time": pa.array([-1, 1700000000000001], pa.timestamp("us", "UTC")),
    "date": pa.array([-1, None], pa.date32()),
    "decimal": pa.array([decimal.Decimal("1e-9"), None], pa.decimal128(38, 10)),
    "doubles": [[float("nan"), float("-inf"), -0.0, 0.1, None], None],
    "nested": pa.array([{"map": [("z", 1), ("a", None)]}, {"map": []}], pa.struct([("map", pairs)])),
}))`

func TestEnginesGiveTheSameExactValues(t *testing.T) {
	table := t.TempDir()
	python, err := Python()
	Check(t, err)
	Check(t, run(python, "-c", writeEveryType, table))
	const want = `[{"bytes":"/wA=","date":-1,"decimal":"0.0000000010","doubles":["NaN","-Infinity",-0.0,0.1,null],` +
		`"id":9223372036854775807,"nested":{"map":[["z",1],["a",null]]},"time":-1},` +
		`{"bytes":null,"date":null,"decimal":null,"doubles":null,` +
		`"id":-9223372036854775808,"nested":{"map":[]},"time":1700000000000001}]`
	for _, engine := range Engines() {
		got, err := json.Marshal(MustQuery(t, engine, table, "SELECT * FROM t ORDER BY id DESC"))
		Check(t, err)
		if string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", engine, got, want)
		}
		if _, err := ReadTable(engine, t.TempDir()); err == nil {
			t.Errorf("%s read an empty folder as a table", engine)
		}
	}
}

func TestMaintenanceChangesTheTable(t *testing.T) {
	table := t.TempDir()
	do := func(steps ...Maintenance) {
		t.Helper()
		for _, step := range steps {
			Check(t, Maintain(table, step))
		}
	}
	wantRows := func(want int, options ...TableOptions) {
		t.Helper()
		for _, engine := range Engines() {
			if got, err := CountRows(engine, table, options...); got != want || err != nil {
				t.Errorf("%s counts %d rows (%v), want %d", engine, got, err, want)
			}
		}
	}
	wantFiles := func(pattern string, want int) {
		t.Helper()
		if got, err := filepath.Glob(filepath.Join(table, pattern)); len(got) != want || err != nil {
			t.Errorf("%s matches %v (%v), want %d files", pattern, got, err, want)
		}
	}
	do(Append(Row{"n": 1, "s": "a"}), Append(Row{"n": 2}, Row{"n": 3}))
	wantRows(3)
	wantRows(1, TableOptions{Version: new(int64(0))})
	do(Compact(), ZOrder("n"), Delete("n = 2"))
	wantFiles("*.parquet", 5)
	do(Vacuum())
	wantFiles("*.parquet", 1)
	do(SetProperties(map[string]string{"delta.logRetentionDuration": "interval 0 seconds"}), Checkpoint(), CleanUpLog())
	wantFiles("_delta_log/*.checkpoint.parquet", 1)
	wantFiles("_delta_log/*.json", 1)
	wantRows(2)
}

func TestEnginesReadFromS3(t *testing.T) {
	backend := s3mem.New()
	Check(t, backend.CreateBucket("bucket"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	defer server.Close()
	const table = "s3://bucket/table"
	options := TableOptions{Storage: map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret",
	}}
	Check(t, Maintain(table, Append(Row{"s": "a"}), options))
	for _, engine := range Engines() {
		if rows, err := ReadTable(engine, table, options); err != nil || len(rows) != 1 || rows[0]["s"] != "a" {
			t.Errorf("%s read %v (%v), want the one row", engine, rows, err)
		}
	}
}
