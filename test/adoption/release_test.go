//go:build e2e && slow

package adoption

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/offloader/offloader/test/testbed"
	"github.com/offloader/offloader/test/workload"
)

const module = "github.com/offloader/offloader"

func in(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return cmd
}

func TestEachWayToGetTheBinaryOffloadsARealTopic(t *testing.T) {
	broker := testbed.NewBroker(t, testbed.BrokerOptions{})
	for name, obtain := range map[string]func(t *testing.T, dir string){"archive": unpackArchive, "installed": goInstall} {
		t.Run(name, func(t *testing.T) {
			dir, topic := t.TempDir(), "public/default/"+name
			obtain(t, dir)
			testbed.Check(t, workload.Orders().Publish(t.Context(), workload.Publication{ServiceURL: broker.ServiceURL, Topic: topic, Count: 100}))
			args := []string{"run", "--once"}
			for key, value := range broker.Settings("data", topic) {
				args = append(args, "--set", key+"="+value)
			}
			run(t, in(dir, "bin/offloader", args...))
			if rows, err := testbed.CountRows(testbed.DuckDB, filepath.Join(dir, "data", topic)); rows != 100 {
				t.Errorf("the table has %d rows (%v)", rows, err)
			}
		})
	}
}

func unpackArchive(t *testing.T, dir string) {
	dist := t.TempDir()
	// These build flags are the tests' own, so that nothing is compiled twice.
	run(t, in(testbed.Root(), "make", "dist", "VERSION=v1.2.3", "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "GO_BUILD=go build -pgo=off"))
	archive := fmt.Sprintf("offloader-v1.2.3-%s-%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	content, contentErr := os.ReadFile(filepath.Join(dist, archive))
	sums, sumsErr := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	if testbed.Check(t, errors.Join(contentErr, sumsErr)); string(sums) != fmt.Sprintf("%x  %s\n", sha256.Sum256(content), archive) {
		t.Errorf("the checksums are %s", sums)
	}
	run(t, in(dist, "tar", "-xzf", archive, "--strip-components=1", "-C", dir))
	for _, file := range []string{"LICENSE", "conf/offload.conf", "offloaders/offloader-plugin.nar", "completions/offloader.bash"} {
		_, err := os.Stat(filepath.Join(dir, file))
		testbed.Check(t, err)
	}
	if version := run(t, in(dir, "bin/offloader", "version")); !strings.Contains(version, "v1.2.3") {
		t.Errorf("the version is %s", version)
	}
}

// fromLocalGit makes the go command fetch the module from this repository's last commit.
func fromLocalGit(t *testing.T) (commit string) {
	for name, value := range map[string]string{
		"GOPRIVATE": module, "GONOPROXY": module, "GONOSUMDB": module, "GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_COUNT": "1",
		"GIT_CONFIG_KEY_0": "url.file://" + testbed.Root() + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
	} {
		t.Setenv(name, value)
	}
	return strings.TrimSpace(run(t, in(testbed.Root(), "git", "rev-parse", "HEAD")))
}

func goInstall(t *testing.T, dir string) {
	t.Setenv("GOBIN", filepath.Join(dir, "bin"))
	run(t, in(dir, "go", "install", "-pgo=off", module+"/cmd/offloader@"+fromLocalGit(t)))
}

func TestAnotherModuleEmbedsReadsAndUsesTheDriver(t *testing.T) {
	dir := t.TempDir()
	testbed.Check(t, os.CopyFS(dir, os.DirFS("testdata/embedder")))
	run(t, in(dir, "go", "mod", "init", "example.com/embedder"))
	run(t, in(dir, "go", "get", module+"/offload/offloadtest@"+fromLocalGit(t)))

	const topic = "public/default/embedded"
	broker := testbed.NewBroker(t, testbed.BrokerOptions{})
	testbed.Check(t, workload.Orders().Publish(t.Context(), workload.Publication{ServiceURL: broker.ServiceURL, Topic: topic, Count: 100}))
	if output := run(t, in(dir, "go", "run", ".", broker.ServiceURL, broker.WebURL, topic)); !strings.HasSuffix(output, "100 messages\n") {
		t.Errorf("it prints: %s", output)
	}
	run(t, in(dir, "go", "test", "-vet=off", "."))
}
