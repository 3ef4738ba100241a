package testbed

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestAChildDiesWithItsParent(t *testing.T) {
	if os.Getenv("TESTBED_PARENT") != "" {
		child := exec.Command("sleep", "600")
		child.Stdout = os.Stdout
		_, err := StartProcess(child, os.DevNull)
		Check(t, err)
		return
	}
	// The pipe closes only once both the parent and its child are gone.
	output, shared, err := os.Pipe()
	Check(t, err)
	parent := exec.Command(os.Args[0], "-test.run", t.Name())
	parent.Env, parent.Stdout = append(os.Environ(), "TESTBED_PARENT=1"), shared
	Check(t, parent.Run())
	Check(t, shared.Close())
	Check(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
