// Package version tells which build of the program this is.
package version

import "runtime/debug"

const module = "github.com/offloader/offloader"

// release is set by the linker, in scripts/dist.sh.
var release string

// String is the release's version, or else the module's as the Go toolchain
// recorded it, or else "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
