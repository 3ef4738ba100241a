package testbed

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Provider is the table format of [Broker.Settings]: delta, unless the environment
// variable TEST_PROVIDER says iceberg. Tests that hold for Delta alone have that word in
// their names, so that such a run can leave them out.
func Provider() string { return cmp.Or(os.Getenv("TEST_PROVIDER"), "delta") }

// NewCatalog starts Apache Iceberg's REST catalog server for as long as the test lasts,
// and returns its URL. It takes tables on local disk.
func NewCatalog(tb testing.TB) string {
	tb.Helper()
	classpath, err := CompileJava(Root("test", "testbed", "catalog"))
	Check(tb, err)
	port, err := FreePort()
	Check(tb, err)
	dir, url := tb.TempDir(), "http://"+loopback(port)
	cmd := exec.Command("java", append(QuickJVM(), "-Xmx256m", "-Djava.io.tmpdir="+dir, "-cp", classpath, "Catalog", dir, strconv.Itoa(port))...)
	server, err := StartProcess(cmd, filepath.Join(dir, "catalog.log"))
	Check(tb, err)
	server.LogOnFailure(tb)
	tb.Cleanup(server.Kill)
	Check(tb, server.WaitReady(func() error { _, err := send(http.MethodGet, url+"/v1/config", "", nil); return err }))
	return url
}

// IsIceberg reports whether a local folder holds an Iceberg table.
func IsIceberg(table string) bool {
	_, err := os.Stat(filepath.Join(table, "metadata"))
	return err == nil
}

// SparkName returns the name by which Spark's SQL finds the table in a local folder.
func SparkName(table string) (string, error) {
	if !IsIceberg(table) {
		return "delta.`" + table + "`", nil
	}
	// One catalog, whose warehouse is the temporary folder, finds every table by its path.
	warehouse := filepath.Clean(os.TempDir())
	for key, value := range map[string]string{"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": "file://" + warehouse, ".cache-enabled": "false"} {
		if _, err := SparkSQL("SET `spark.sql.catalog.disk" + key + "`=" + value); err != nil {
			return "", err
		}
	}
	return "disk" + strings.ReplaceAll(strings.TrimPrefix(table, warehouse), "/", "`.`")[1:] + "`", nil
}

// MaintainWithSpark has Spark delete, compact, reorder or vacuum a local table of either format.
func MaintainWithSpark(table string, m Maintenance) error {
	name, err := SparkName(table)
	if err != nil {
		return err
	}
	columns, _ := m.argument.([]string)
	order := strings.Join(columns, ",")
	statements := map[string][]string{
		"compact": {"OPTIMIZE " + name},
		"z_order": {"OPTIMIZE " + name + " ZORDER BY (" + order + ")"},
		"vacuum":  {"SET spark.databricks.delta.retentionDurationCheck.enabled=false", "VACUUM " + name + " RETAIN 0 HOURS"},
	}
	if IsIceberg(table) {
		call := func(procedure, arguments string) string {
			return fmt.Sprintf("CALL disk.system.%s(table => '%s', %s)", procedure, name, arguments)
		}
		const all, now = "options => map('rewrite-all', 'true')", "older_than => TIMESTAMP '2200-01-01'"
		statements = map[string][]string{
			"compact": {call("rewrite_data_files", all)},
			"z_order": {call("rewrite_data_files", all+", strategy => 'sort', sort_order => 'zorder("+order+")'")},
			"vacuum":  {call("expire_snapshots", now), call("remove_orphan_files", "dry_run => false")},
		}
	}
	statements["delete"] = []string{"DELETE FROM " + name + " WHERE " + strings.ReplaceAll(fmt.Sprint(m.argument), `"`, "`")}
	if statements[m.operation] == nil {
		return fmt.Errorf("the test bed cannot have Spark do %s", m.operation)
	}
	for _, statement := range statements[m.operation] {
		if _, err := SparkSQL(statement); err != nil {
			return err
		}
	}
	return nil
}
