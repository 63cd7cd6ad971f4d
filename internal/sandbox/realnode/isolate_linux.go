package realnode

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	nodeName    = "node"
	nodeAddress = "10.200.0.1"
	podRange    = "10.201.0.0/24"
	// stateDir is the temporary directory of all that runs in the namespaces.
	stateDir = "/run/windvane"
)

// kubeletSettings are kernel settings of the whole host that a kubelet insists on. It is shown files with these values.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// isolate prepares the new namespaces so that the node's programs change nothing outside them.
func isolate(ctx context.Context) error {
	for _, step := range []func() error{
		// Until this is done, a mount would show on the host too.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		mountKernelFiles,
		hideHostFiles,
		maskKernelSettings,
		// A kubelet's mounts must reach containers.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
		func() error { return unix.Sethostname([]byte(nodeName)) },
		func() error { return makeNetwork(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return os.Setenv("TMPDIR", stateDir)
}

func mountKernelFiles() error {
	if err := mount("proc", "/proc", "proc", 0, ""); err != nil {
		return err
	}
	v2 := isCgroupV2()
	all, err := hierarchies()
	if err != nil {
		return err
	}
	if err := mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY, ""); err != nil {
		return err
	}
	return mountCgroups(all, v2)
}

// hideHostFiles covers the paths that the kubelet and containerd have built in.
func hideHostFiles() error {
	if err := mountMemory("/run"); err != nil {
		return err
	}
	upper, work := filepath.Join(stateDir, "lib"), filepath.Join(stateDir, "lib-work")
	for _, dir := range []string{upper, work} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// An overlay lets directories be made there while a checkout below /var/lib stays in sight.
	if err := mount("overlay", "/var/lib", "overlay", 0, "lowerdir=/var/lib,upperdir="+upper+",workdir="+work); err != nil {
		return err
	}
	for _, dir := range []string{"/var/log", "/var/lib/kubelet", "/var/lib/containerd", "/var/lib/cni"} {
		if err := mountMemory(dir); err != nil {
			return err
		}
	}
	return nil
}

// maskKernelSettings leaves writable only those of the network, which belong to the namespace.
func maskKernelSettings() error {
	for _, dir := range []string{"/proc/sys/net", "/proc/sys"} {
		if err := mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return err
		}
	}
	for name, value := range kubeletSettings {
		mask, setting := filepath.Join(stateDir, strings.ReplaceAll(name, "/", ".")), filepath.Join("/proc/sys", name)
		if _, err := os.Stat(setting); err != nil {
			continue // this kernel has no such setting
		}
		if err := os.WriteFile(mask, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := mount(mask, setting, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// makeNetwork gives the node an address. Services need a default route: it leads to a bridge with no ports.
func makeNetwork(ctx context.Context) error {
	busybox, err := sandbox.Tool("busybox")
	if err != nil {
		return err
	}
	for _, command := range []string{
		"ip link set lo up",
		"ip link add uplink type bridge",
		"ip address add " + nodeAddress + "/24 dev uplink",
		"ip link set uplink up",
		"ip route add default dev uplink",
	} {
		if _, err := sandbox.Output(exec.CommandContext(ctx, busybox, strings.Fields(command)...)); err != nil {
			return err
		}
	}
	return set("/proc/sys/net/ipv4/ip_forward", "1")
}

func mountMemory(dir string) error { return mount("tmpfs", dir, "tmpfs", 0, "mode=755") }

// mount makes the target a directory if it is missing.
func mount(source, target, kind string, flags uintptr, options string) error {
	if _, err := os.Stat(target); err != nil {
		if err := os.Mkdir(target, 0o755); err != nil {
			return err
		}
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
