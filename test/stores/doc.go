// Package stores tests the daemon, a real broker and the plugin on each kind of
// store, healthy and not, and the replay of a table from one. Its tests carry
// the build tag e2e.
package stores
