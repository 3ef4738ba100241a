//go:build e2e && slow

package stores

import (
	"testing"
	"time"

	"github.com/offloader/offloader/test/storebed"
	"github.com/offloader/offloader/test/testbed"
)

func TestATopicComesBackFromMinIO(t *testing.T) {
	testBucket(t, storebed.New(t, storebed.StartMinIO), "s3")
}

func TestATopicComesBackFromKerberisedHDFS(t *testing.T) {
	l := storebed.NewHDFS(t, storebed.HDFSOptions{Kerberos: true}).Location
	l.Deltalake = nil // it has no way to use a keytab
	testReadBack(t, l, "hdfs", func() {})
}

func TestATopicComesBackAcrossNamenodeFailovers(t *testing.T) {
	cluster := storebed.NewHDFS(t, storebed.HDFSOptions{Pair: true})
	testReadBack(t, cluster.Location, "hdfs", func() { testbed.Check(t, cluster.Failover()) })
}

func TestAnOutageOfTwoMinutesLosesNothingAndHoldsLittle(t *testing.T) {
	testOutage(t, storebed.New(t, storebed.StartMinIO), 2*time.Minute)
}

func TestWrongCredentialsAreNamed(t *testing.T) {
	l := storebed.New(t, storebed.StartMinIO).
		With("hadoop.fs.s3a.access.key", storebed.AccessKey).With("hadoop.fs.s3a.secret.key", storebed.SecretKey+"2")
	wantRefusal(t, l, exitFailure, "the credentials were not accepted", "SignatureDoesNotMatch")
}
