//go:build e2e && slow

package system

import (
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

func TestOlderBrokersReadEveryKindOfMessageAsBefore(t *testing.T) {
	for _, version := range []string{"3.0.7", "4.0.7"} {
		t.Run(version, func(t *testing.T) {
			c, err := startCluster(version)
			testbed.Check(t, err)
			t.Cleanup(func() { testbed.Check(t, c.close()) })
			testMatrix(t, c)
		})
	}
}
