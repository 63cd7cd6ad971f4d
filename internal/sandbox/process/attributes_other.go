//go:build !linux

package process

import "syscall"

// Only Linux has a parent-death signal: elsewhere, children survive a parent that gets SIGKILL.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
