package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// listing times kubectl ippool addresses against kubectl get, by turns, in a management cluster that has that many claims.
func (b *bench) listing(ctx context.Context, m *lab.ManagementCluster, claims int) error {
	tools, err := lab.FindTools()
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "ippool-kubectl-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	var took [2]samples
	for range 5 {
		for i, command := range [][]string{
			{filepath.Join(tools.Repository, "bin", "kubectl-ippool"), "addresses", "-A"},
			{filepath.Join(tools.Kubernetes, "kubectl"), "get", "-A", "ipaddressclaims.ipam.cluster.x-k8s.io,ipaddresses.ipam.cluster.x-k8s.io,machines.cluster.x-k8s.io"},
		} {
			cmd, start := exec.CommandContext(ctx, command[0], command[1:]...), time.Now()
			cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + m.Kubeconfig}
			output, err := cmd.CombinedOutput()
			if took[i].add(time.Since(start)); err != nil || bytes.Count(output, []byte("\n")) < claims {
				return errors.Join(err, fmt.Errorf("%s has not listed %d claims: %.500s", command[0], claims, output))
			}
		}
	}
	ours, theirs := took[0].percentile(50), took[1].percentile(50)
	b.record("kubectl ippool addresses against kubectl get", "%.2fx", ours/theirs, 1.5, 1, "%.0f ms against %.0f ms", ours, theirs)
	return nil
}
