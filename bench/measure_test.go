package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

const ballast = 256 * mebibyte

// TestMain lets the test binary stand in for the launcher and for a contender.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case launchArgument:
		main()
	case "grow":
		fmt.Print(len(bytes.Repeat([]byte{1}, ballast)))
	default:
		m.Run()
	}
}

func TestPeakMemoryIsTheContendersOwn(t *testing.T) {
	ours := bytes.Repeat([]byte{1}, ballast)
	defer runtime.KeepAlive(ours)
	b := &bench{dir: t.TempDir()}
	small, _, err := b.measure(exec.Command("true"))
	if err != nil || small.PeakRSS >= ballast {
		t.Errorf("a small process peaked at %d bytes (%v)", small.PeakRSS, err)
	}
	large, output, err := b.measure(exec.Command(os.Args[0], "grow"))
	if err != nil || large.PeakRSS < ballast || large.CPU == 0 || string(output) != fmt.Sprint(ballast) {
		t.Errorf("a large process used %+v and printed %q (%v)", large, output, err)
	}
}

func TestAFailedContenderIsNotMeasured(t *testing.T) {
	b := &bench{dir: t.TempDir()}
	_, _, err := b.measure(exec.Command("sh", "-c", "echo no broker >&2; exit 3"))
	if err == nil || !strings.Contains(err.Error(), "no broker") {
		t.Errorf("got %v, want the contender's complaint", err)
	}
}
