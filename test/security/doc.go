// Package security tests the daemon against a real broker that wants TLS and
// credentials. Its tests need the build tag e2e.
package security
