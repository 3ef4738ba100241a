package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/offloader/offloader/test/testbed"
)

func create(t *testing.T, elem ...string) (exists func() bool) {
	t.Helper()
	folder := filepath.Join(elem...)
	testbed.Check(t, os.MkdirAll(folder, 0o755))
	return func() bool {
		_, err := os.Stat(folder)
		return err == nil
	}
}

func TestASecondDemoRemovesOnlyWhatTheFirstMade(t *testing.T) {
	storage := t.TempDir()
	testbed.Check(t, claim(storage))
	table, sideFiles := create(t, storage, topic, "_delta_log"), create(t, storage, "_pulsar", topic, "schemas")
	neighbour := create(t, storage, namespace, "payments")
	testbed.Check(t, claim(storage))
	if table() || sideFiles() || !neighbour() {
		t.Errorf("left: table %v, side files %v, neighbour %v; want only the neighbour", table(), sideFiles(), neighbour())
	}
}

func TestTheDemoRefusesATableThatItDidNotMake(t *testing.T) {
	storage := t.TempDir()
	table := create(t, storage, topic, "_delta_log")
	for range 2 {
		if err := claim(storage); err == nil || !table() {
			t.Fatalf("error %v, table left %v; want a refusal that leaves it", err, table())
		}
	}
}
