//go:build e2e

package stores

import (
	"strings"
	"testing"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

// testVariants has one daemon write Delta to S3 and Iceberg to HDFS.
func testVariants(t *testing.T, hdfs storebed.Location) {
	const count = 500
	onS3, onHDFS := newSite(t, storebed.New(t, storebed.StartFakeS3).Location), newSite(t, hdfs)
	changes := testbed.Settings{
		"topics": onS3.topic + "," + onHDFS.topic, "offloadProvider": "delta",
		"variant.old.topics": onHDFS.namespace + "/*", "variant.old.offloadProvider": "iceberg", "variant.old.storagePath": onHDFS.location.Path,
	}
	for key, value := range hdfs.Conf {
		changes["variant.old."+key] = value
	}
	onS3.start(changes)
	for _, s := range []*site{onS3, onHDFS} {
		s.publish(workload.Orders(), 0, count)
		before := consume(t, s.topic, count)
		testbed.Check(t, broker.Offload(s.topic))
		wantSame(t, consume(t, s.topic, count), before)
	}
	onS3.settings = onS3.settings.With(changes)
	listed := strings.Join(strings.Fields(onS3.run("tables").Stdout), " ")
	for _, want := range []string{onS3.topic + " delta s3", onHDFS.topic + " iceberg hdfs"} {
		if !strings.Contains(listed, want) {
			t.Errorf("%q is not among the tables: %s", want, listed)
		}
	}
}
