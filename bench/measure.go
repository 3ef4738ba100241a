package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/offloader/offloader/test/testbed"
)

// usage is what the kernel charged a process, with all its threads.
type usage struct {
	CPU, Elapsed time.Duration
	PeakRSS      int64
}

// Linux counts the peak memory of whoever starts a process towards that
// process's own. So a fresh, small copy of this program starts each contender.
const launchArgument = "launch-and-measure"

const longestRun = time.Hour

// measure runs a command that must succeed, and returns its standard output.
func (b *bench) measure(cmd *exec.Cmd) (used usage, output []byte, err error) {
	self, err := os.Executable()
	if err != nil {
		return used, nil, err
	}
	report := filepath.Join(b.dir, "usage.json")
	var stdout, stderr bytes.Buffer
	launcher := exec.Command(self, append([]string{launchArgument, report}, cmd.Args...)...)
	launcher.Env, launcher.Stdout, launcher.Stderr = cmd.Env, &stdout, &stderr
	if _, err = succeed(launcher); err != nil {
		return used, nil, fmt.Errorf("%w\n%s", err, stderr.Bytes()[max(0, stderr.Len()-4000):])
	}
	content, err := os.ReadFile(report)
	if err != nil {
		return used, nil, err
	}
	err = json.Unmarshal(content, &used)
	return used, stdout.Bytes(), err
}

// launch runs a command and writes its usage to the report file.
func launch(report string, command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	start := time.Now()
	state, err := succeed(cmd)
	if err != nil {
		return err
	}
	used := usage{state.UserTime() + state.SystemTime(), time.Since(start), state.SysUsage().(*syscall.Rusage).Maxrss}
	if runtime.GOOS != "darwin" {
		used.PeakRSS *= 1024 // it was in KiB
	}
	content, err := json.Marshal(used)
	if err != nil {
		return err
	}
	return os.WriteFile(report, content, 0o644)
}

func succeed(cmd *exec.Cmd) (*os.ProcessState, error) {
	process, err := testbed.StartProcess(cmd, os.DevNull)
	if err != nil {
		return nil, err
	}
	state, err := process.Wait(longestRun)
	if err == nil && !state.Success() {
		err = fmt.Errorf("%s: %v", filepath.Base(cmd.Path), state)
	}
	return state, err
}
