package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// RunUntil runs a program that takes --kubeconfig and --to-kubeconfig, and kills it when it is about to make more than that many writes.
func RunUntil(ctx context.Context, from, to *Cluster, writes int, binary string, args ...string) (killed bool, err error) {
	dir, err := os.MkdirTemp("", "ippool-kill-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(dir)
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	var made atomic.Int64
	for flag, side := range map[string]*Cluster{"--kubeconfig": from, "--to-kubeconfig": to} {
		stop, err := side.intercept(filepath.Join(dir, flag), func(req Request) bool {
			if req.Method != http.MethodGet && made.Add(1) > int64(writes) {
				kill(ErrKilled)
			}
			return ctx.Err() == nil
		})
		if err != nil {
			return false, err
		}
		defer stop()
		args = append(args, flag, filepath.Join(dir, flag))
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = ClusterctlEnv(dir)
	output, err := cmd.CombinedOutput()
	if killed = errors.Is(context.Cause(ctx), ErrKilled); err != nil && !killed {
		return false, fmt.Errorf("%w: %s", err, output)
	}
	return killed, nil
}
