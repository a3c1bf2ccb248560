package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main is the body of a command that needs a lab. It stops the lab when use returns,
// and ends use's context on Ctrl-C. It exits with status 1 on an error.
func Main(use func(context.Context, *Lab) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	fmt.Println("==> Starting two management clusters")
	l, err := Start(ctx)
	if err == nil {
		err = use(ctx, l)
		fmt.Println("\n==> Stopping the management clusters")
		err = errors.Join(err, l.Stop())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
