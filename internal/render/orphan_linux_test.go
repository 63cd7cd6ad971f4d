package render

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// The test runs itself again as the parent that is killed.
func TestChildrenDieWithTheirParent(t *testing.T) {
	const parentVariable = "WINDVANE_TEST_BE_PARENT"
	if os.Getenv(parentVariable) != "" {
		renderer := isolated(t, IsolatedOptions{Timeout: time.Minute, SlowAfter: time.Millisecond})
		looping, ended := startEndlessRender(t.Context(), t, renderer)
		mustRender(t, renderer, notesRequest(t, "fine"))
		fmt.Println(looping.command.Process.Pid, spareOf(renderer).command.Process.Pid)
		t.Fatal(<-ended)
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = []string{parentVariable + "=1"}
	out, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	var pids [2]int
	if err == nil {
		_, err = fmt.Fscan(bufio.NewReader(out), &pids[0], &pids[1])
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Process.Kill(); err != nil || parent.Wait() == nil {
		t.Fatalf("the parent was not killed: %v", err)
	}
	for _, pid := range pids {
		for deadline := time.Now().Add(20 * time.Second); isRunning(pid); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("child %d outlived its parent", pid)
			}
		}
	}
}

// isRunning is false for a zombie too, which has no executable.
func isRunning(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return err == nil
}
