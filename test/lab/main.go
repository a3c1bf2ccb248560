package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Command is the body of a command that starts processes. It ends run's context on Ctrl-C,
// and exits with status 1 on an error.
func Command(run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// With starts a lab, and stops it when use returns.
func With(ctx context.Context, use func(context.Context, *Lab) error) error {
	fmt.Println("==> Starting two management clusters")
	l, err := Start(ctx)
	if err != nil {
		return err
	}
	err = use(ctx, l)
	fmt.Println("\n==> Stopping the management clusters")
	return errors.Join(err, l.Stop())
}

// Main is a Command that needs a lab throughout.
func Main(use func(context.Context, *Lab) error) {
	Command(func(ctx context.Context) error { return With(ctx, use) })
}
