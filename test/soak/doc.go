// Package soak runs the daemon under faults for a long time. Its test needs the build
// tag soak, and make soak runs it.
package soak
