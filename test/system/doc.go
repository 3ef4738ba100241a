// Package system tests the daemon and the plugin together, on a real broker: read-back,
// upkeep, the commands and the library. Its tests need the build tag e2e.
package system
