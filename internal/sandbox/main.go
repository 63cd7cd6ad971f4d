package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// With starts a sandbox, calls use, and stops the sandbox.
func With(ctx context.Context, options Options, use func(*Sandbox) error) (err error) {
	s, err := Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	return use(s)
}

// Main is the main function of a program that uses sandboxes. A signal ends the context and
// not the process, so that they are cleaned up.
func Main(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
