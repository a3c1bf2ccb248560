// kubectl-ippool shows and steers the IP pools of a management cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-api-ippool/ippool/internal/util/version"
)

// The exit codes besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
	exitNo     = 3
)

// exitError ends the command with a code other than exitFailed.
type exitError struct {
	code int
	error
}

func usage(format string, args ...any) error {
	return &exitError{code: exitUsage, error: fmt.Errorf(format, args...)}
}

// no is the outcome of a command that ran, and whose answer is no.
func no(format string, args ...any) error {
	return &exitError{code: exitNo, error: fmt.Errorf(format, args...)}
}

// app is the flags that all commands share, and where they print.
type app struct {
	kube          *genericclioptions.ConfigFlags
	allNamespaces bool
	poolGroups    []string
	format        string
	in            io.Reader
	out, progress io.Writer
	// started is false for as long as an error can only be about the command line.
	started bool
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use: "kubectl-ippool", Short: "Show and steer the IP pools of a Cluster API management cluster", Version: version.String(),
		Long: "Show and steer the IP pools of a Cluster API management cluster.\n\n" +
			"It exits with 1 if it failed, with 2 for a wrong command line, and with 3 if the answer is no.",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ippool"},
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	a.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringSliceVar(&a.poolGroups, "pool-groups", nil, "More API groups or kinds of pool, as the manager's flag has them")
	root.AddCommand(a.statusCommand(), a.whoCommand(), a.addressesCommand(), a.moveCommand(), a.checkCommand(), a.recoverCommand(), a.splitCommand(),
		a.adoptCommand(), a.pauseCommand(), a.resumeCommand(), a.releaseCommand(), a.unreserveCommand())
	_ = root.RegisterFlagCompletionFunc("namespace", a.completeNamespaces)
	_ = root.RegisterFlagCompletionFunc("context", a.completeContexts)
	return root
}

func (a *app) addAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.allNamespaces, "all-namespaces", "A", false, "Cover all namespaces")
}

func main() {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	a := &app{kube: genericclioptions.NewConfigFlags(true), in: os.Stdin, out: os.Stdout, progress: os.Stderr}
	err := a.command().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	code, prefix := exitFailed, "error: "
	if exit, ok := errors.AsType[*exitError](err); ok {
		code = exit.code
	} else if !a.started {
		code, err = exitUsage, fmt.Errorf("%w; see kubectl ippool --help", err)
	}
	if code == exitNo {
		prefix = ""
	}
	fmt.Fprintln(os.Stderr, prefix+explain(err).Error())
	os.Exit(code)
}
