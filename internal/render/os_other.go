//go:build !linux

package render

import "os"

func executable() (string, error) { return os.Executable() }

// limitAddressSpace leaves the memory limit to the watch: macOS does not apply resource limits to mapped memory.
func limitAddressSpace(int64) error { return nil }
