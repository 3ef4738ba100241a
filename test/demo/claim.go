package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// claim clears the demo's table and side files out of storage, since they
// describe a broker that is gone. It touches nothing else, and deletes these
// only if the mark that it leaves shows that an earlier demo made them.
func claim(storage string) error {
	mark := filepath.Join(storage, namespace, ".made-by-demo")
	_, unmarked := os.Stat(mark)
	for _, folder := range []string{filepath.Join(storage, topic), filepath.Join(storage, "_pulsar", topic)} {
		if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if unmarked != nil {
			return fmt.Errorf("%s was not made by the demo: move it away first", folder)
		}
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(mark), 0o755); err != nil {
		return err
	}
	return os.WriteFile(mark, []byte("make demo replaces the table beside this file.\n"), 0o644)
}
