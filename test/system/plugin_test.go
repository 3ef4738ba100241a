//go:build e2e

package system

import (
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

// The pom turns warnings into errors. Building a copy keeps clear of make plugin,
// and shows Go's test cache which files count.
func TestPluginPassesItsJavaTests(t *testing.T) {
	t.Parallel()
	pom, err := testbed.CopyPlugin(t.TempDir(), "main", "test")
	testbed.Check(t, err)
	testbed.Check(t, testbed.Maven(pom, "-DfailIfNoTests", "test"))
}
