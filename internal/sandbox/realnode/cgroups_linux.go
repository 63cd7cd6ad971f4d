package realnode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// cgroupPrefix is followed by the ID of the process that will remove the cgroup.
	cgroupPrefix  = "windvane-node-"
	removeTimeout = time.Minute
)

// neededControllers are those of cgroup v2 without which a kubelet does not start.
var neededControllers = []string{"cpu", "cpuset", "memory", "pids"}

// cgroup is the node's directory in one hierarchy, and that of the process which made it.
type cgroup struct{ node, home string }

// cgroups has one for each hierarchy of cgroup v1, or a single one for v2.
type cgroups []cgroup

func isCgroupV2() bool {
	var stat unix.Statfs_t
	return unix.Statfs(cgroupRoot, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// hierarchies returns this process's place in each hierarchy that a kubelet would use.
func hierarchies() ([]procfs.Cgroup, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	all, err := self.Cgroups()
	return slices.DeleteFunc(all, func(h procfs.Cgroup) bool { return (h.HierarchyID == 0) != isCgroupV2() }), err
}

// mountPoint is where a hierarchy is by convention, such as /sys/fs/cgroup/cpu,cpuacct.
func mountPoint(hierarchy procfs.Cgroup) string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(strings.Join(hierarchy.Controllers, ","), "name="))
}

// makeCgroups also returns what it has made when it fails.
func makeCgroups() (cgroups, error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	var made cgroups
	for _, hierarchy := range all {
		home := filepath.Join(mountPoint(hierarchy), hierarchy.Path)
		parent := home
		if isCgroupV2() {
			parent = cgroupRoot // only the root may both hold processes and hand controllers down
		}
		removeAbandoned(parent)
		group := cgroup{node: filepath.Join(parent, cgroupPrefix+strconv.Itoa(os.Getpid())), home: home}
		if err := os.Mkdir(group.node, 0o755); err != nil {
			return made, fmt.Errorf("making a cgroup for the node: %w", err)
		}
		made = append(made, group)
		if err := group.prepare(hierarchy.Controllers); err != nil {
			return made, err
		}
	}
	return made, nil
}

func (c cgroup) prepare(controllers []string) error {
	if isCgroupV2() {
		offered, err := os.ReadFile(filepath.Join(c.node, "cgroup.controllers"))
		for _, controller := range neededControllers {
			if err == nil && !slices.Contains(strings.Fields(string(offered)), controller) {
				return fmt.Errorf("the real node needs the %s controller: echo +%[1]s >%s/cgroup.subtree_control", controller, cgroupRoot)
			}
		}
		return err
	}
	if !slices.Contains(controllers, "cpuset") {
		return nil
	}
	// A new cpuset has no processor and no memory, and so takes no process.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(c.home, file))
		if err == nil {
			err = set(filepath.Join(c.node, file), string(inherited))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// within calls start while this process is in the cgroups, so that they become the root of a child's cgroup namespace.
func (groups cgroups) within(start func() error) (err error) {
	for _, group := range groups {
		if err := join(group.node); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, join(group.home)) }()
	}
	return start()
}

func join(dir string) error { return set(filepath.Join(dir, "cgroup.procs"), "0") }

// remove waits, since a cgroup stays busy for a moment after its last process has ended.
func (groups cgroups) remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	var errs []error
	for _, group := range groups {
		errs = append(errs, sandbox.Poll(ctx, func(context.Context) error { return removeTree(group.node) }))
	}
	return errors.Join(errs...)
}

// removeAbandoned removes the cgroups of runs that got SIGKILL. They are empty, so a failure does no harm.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		owner, isNode := strings.CutPrefix(entry.Name(), cgroupPrefix)
		if _, err := os.Stat("/proc/" + owner); isNode && errors.Is(err, fs.ErrNotExist) {
			_ = removeTree(filepath.Join(parent, entry.Name()))
		}
	}
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

// mountCgroups shows the node its own cgroups as the roots.
func mountCgroups(all []procfs.Cgroup, v2 bool) error {
	if v2 {
		return mountCgroupV2()
	}
	if err := mountMemory(cgroupRoot); err != nil {
		return err
	}
	for _, hierarchy := range all {
		dir := mountPoint(hierarchy)
		if err := mount("cgroup", dir, "cgroup", 0, strings.Join(hierarchy.Controllers, ",")); err != nil {
			return err
		}
	}
	return nil
}

func mountCgroupV2() error {
	if err := mount("cgroup2", cgroupRoot, "cgroup2", 0, ""); err != nil {
		return err
	}
	// A cgroup that hands controllers down may hold no process, so the shell and this one move below it.
	programs := filepath.Join(cgroupRoot, "programs")
	if err := errors.Join(os.Mkdir(programs, 0o755), set(filepath.Join(programs, "cgroup.procs"), "1"), join(programs)); err != nil {
		return err
	}
	return set(filepath.Join(cgroupRoot, "cgroup.subtree_control"), "+"+strings.Join(neededControllers, " +"))
}

// set writes to one of the kernel's files.
func set(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
