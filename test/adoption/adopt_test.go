//go:build e2e && slow

package adoption

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

// buildOldDriver returns a folder that holds its NAR alone.
func buildOldDriver(t *testing.T) string {
	jars, err := testbed.MavenClasspath(testbed.Root("test", "testbed", "broker", "pom.xml"), "pulsar.version="+testbed.DefaultPulsarVersion)
	testbed.Check(t, err)
	classes, offloaders := t.TempDir(), t.TempDir()
	services := filepath.Join(classes, "META-INF", "services")
	testbed.Check(t, errors.Join(os.MkdirAll(services, 0o755), os.WriteFile(filepath.Join(services, "pulsar-offloader.yaml"),
		[]byte("name: old\noffloaderFactoryClass: olddriver.FileDriver$Factory\n"), 0o644)))
	run(t, exec.Command("javac", "-proc:none", "-cp", jars, "-d", classes, "olddriver/FileDriver.java"))
	run(t, exec.Command("jar", "--create", "--file", filepath.Join(offloaders, "old.nar"), "-C", classes, "."))
	return offloaders
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func TestATopicThatAnotherDriverOffloadedIsReadThroughOursOnceAdopted(t *testing.T) {
	const topic, count = "public/default/inherited", 150
	options, sidecar, err := testbed.WithPlugin(testbed.BrokerOptions{Transactions: true})
	testbed.Check(t, err)
	ours, oldData := options.Config["offloadersDirectory"], t.TempDir()
	options.Config["offloadersDirectory"], options.JVMFlags = buildOldDriver(t), []string{"-Dolddriver.folder=" + oldData}
	broker := testbed.NewBroker(t, options)
	consume := func() []testbed.Received {
		received, err := broker.ConsumeJava(testbed.Consumer{Topic: topic}, 2*count)
		testbed.Check(t, err)
		return received
	}
	for i, w := range []workload.Workload{workload.Orders(), workload.UnbatchedOrders()} {
		testbed.Check(t, w.Publish(t.Context(), workload.Publication{ServiceURL: broker.ServiceURL, Topic: topic, First: i * count, Count: count}))
		if i == 0 {
			aborted, err := broker.Begin()
			testbed.Check(t, err)
			_, err = broker.ProduceJava(testbed.Producer{Topic: topic, Transaction: aborted}, testbed.Message{Payload: []byte("unseen")})
			testbed.Check(t, errors.Join(err, aborted.Abort()))
		}
		testbed.Check(t, broker.Offload(topic))
	}
	before := consume()

	settings := broker.Settings(t.TempDir(), topic).With(sidecar)
	testbed.MustRunOnce(t, settings.With(testbed.Settings{"adoptOffloadedLedgers": "true"}))
	if outcome, err := testbed.Run(settings, "adopt", topic); err != nil || outcome.ExitCode != 0 || strings.Count(outcome.Stdout, "adopted") != 2 {
		t.Fatalf("adopt gives %+v (%v)", outcome, err)
	}

	testbed.NewDaemon(t, settings)
	options.Config["offloadersDirectory"] = ours // the broker reads this map at each start
	testbed.Check(t, errors.Join(broker.Restart(), os.RemoveAll(oldData)))
	if after := consume(); !reflect.DeepEqual(after, before) {
		t.Errorf("a consumer gets %d messages that are not the %d of before", len(after), len(before))
	}
}
