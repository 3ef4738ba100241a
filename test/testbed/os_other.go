//go:build !linux

package testbed

import "syscall"

const loopbackInterface = "lo0"

// Only Linux can tie a child's life to its parent's.
func dieWithParent() *syscall.SysProcAttr { return nil }
