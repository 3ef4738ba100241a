// Package readback tests a real broker, the plugin and the daemon together: what
// is sealed, what is refused, and what consumers get once BookKeeper has let go.
// Its tests carry the build tag e2e.
package readback
