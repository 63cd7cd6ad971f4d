package realnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// insideVariable tells the second run of the program that it is in the node's namespaces.
const insideVariable = "WINDVANE_INSIDE_REAL_NODE"

const namespaces = syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID |
	syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWCGROUP

// Run runs this program again, with the same arguments, in new namespaces. There, Run starts the node and calls use.
// The node is removed when use returns or the context ends.
func Run(ctx context.Context, use func(Cluster) error) error {
	if os.Getenv(insideVariable) != "" {
		return runInside(ctx, use)
	}
	if os.Geteuid() != 0 {
		return errors.New("the real node needs root on Linux: run it with sudo, or see docs/e2e.md for how to use another cluster")
	}
	groups, err := makeCgroups()
	if err == nil {
		err = runAgain(ctx, groups)
	}
	return errors.Join(err, groups.remove())
}

func runAgain(ctx context.Context, groups cgroups) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The first process inherits all orphans, and a waiting shell reaps them.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `"$@"; exit`, "sh", self}, os.Args[1:]...)...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: syscall.SIGKILL}
	// The parent-death signal is sent when the starting thread ends, so the thread is kept.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := groups.within(cmd.Start); err != nil {
		return fmt.Errorf("making the node's namespaces, which in a container takes full privileges: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("the node has been stopped: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func runInside(ctx context.Context, use func(Cluster) error) error {
	// On the host, what follows would hide /run and /var/log from every program.
	if os.Getppid() != 1 || os.Getpid() != 2 {
		return errors.New(insideVariable + " is set, but not by the real node: unset it")
	}
	hostPID, err := os.Readlink("/proc/self")
	if err != nil {
		return err
	}
	if err := os.Unsetenv(insideVariable); err != nil {
		return err
	}
	if err := isolate(ctx); err != nil {
		return fmt.Errorf("setting the node apart from the host: %w", err)
	}
	cluster, err := start(ctx)
	if err != nil {
		return fmt.Errorf("starting the node: %w", err)
	}
	return use(Cluster{Kubeconfig: cluster.Kubeconfig, Registry: registryAddress, PID: hostPID})
}
