package render

import (
	"fmt"
	"os"
	"syscall"
)

// executable names this very program, even if its file has been replaced since it started.
func executable() (string, error) { return "/proc/self/exe", nil }

// limitAddressSpace has the kernel refuse one huge allocation, which could do harm between two looks of the watch.
func limitAddressSpace(memory int64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var other, dataPages uint64
	if _, err := fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &dataPages); err != nil {
		return fmt.Errorf("reading /proc/self/statm: %w", err)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit); err != nil {
		return err
	}
	// Pages that were given back still count, so this is looser than the watch.
	limit.Cur = min(limit.Cur, dataPages*uint64(os.Getpagesize())+2*uint64(memory))
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &limit)
}
