// Package scaleout tests one sidecar beside each of two real brokers. Its tests need
// the build tags e2e and slow.
package scaleout
