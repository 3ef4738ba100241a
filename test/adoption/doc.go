// Package adoption tests the ways into the project: the release archive, go install, a
// module that imports it, and the switch from another offload driver. Its tests need the
// build tags e2e and slow.
package adoption
