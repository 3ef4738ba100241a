package main

import (
	"io"
	"strings"
	"testing"
)

func TestShellsAreOfferedCommandsKeysAndLevels(t *testing.T) {
	for typed, want := range map[string]string{
		"ver":                     "verify",
		"run --set storageP":      "storagePath=\n",
		"read t --log-level deb":  "debug\n",
		"verify some-topic-named": ":4\n", // no file names
	} {
		var out strings.Builder
		status := execute(t.Context(), append([]string{"__complete"}, strings.Fields(typed)...), nil, &out, io.Discard)
		if status != 0 || !strings.HasPrefix(out.String(), want) {
			t.Errorf("%q gave status %d and %q, want %q first", typed, status, out.String(), want)
		}
	}
}
