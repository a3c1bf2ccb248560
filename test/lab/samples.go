package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// Sample returns a file under config/samples.
func (t Tools) Sample(path ...string) ([]byte, error) {
	return os.ReadFile(t.samplePath(path...))
}

func (t Tools) samplePath(path ...string) string {
	return filepath.Join(append([]string{t.Repository, "config", "samples"}, path...)...)
}

// Class returns the manifests of a sample ClusterClass, with all that it refers to.
func (t Tools) Class(flavor string) ([]byte, error) {
	standIns, err := t.Sample("clusterclass", "stand-ins.yaml")
	if err != nil {
		return nil, err
	}
	class, err := t.Sample("clusterclass", "clusterclass-"+flavor+".yaml")
	return fmt.Appendf(standIns, "---\n%s", class), err
}

// GenerateCluster returns the manifest that clusterctl generate cluster makes of a sample flavor.
func (t Tools) GenerateCluster(ctx context.Context, flavor, name string, workers int) ([]byte, error) {
	return t.RunClusterctl(ctx, "generate", "cluster", name, "--from", t.samplePath("clusterclass", "cluster-template-"+flavor+".yaml"),
		"--target-namespace=default", "--kubernetes-version="+standin.KubernetesVersion, "--worker-machine-count="+strconv.Itoa(workers))
}

// RunClusterctl returns what clusterctl prints. It sees none of the user's configuration.
func (t Tools) RunClusterctl(ctx context.Context, args ...string) ([]byte, error) {
	home, err := os.MkdirTemp("", "ippool-clusterctl-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(home)
	cmd := exec.CommandContext(ctx, t.Clusterctl(), args...)
	cmd.Env = ClusterctlEnv(home)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("clusterctl %s: %w\n%s", args[0], err, output)
	}
	return output, err
}

// ClusterctlEnv is an environment in which clusterctl sees none of the user's configuration, and asks no server for its newest release.
func ClusterctlEnv(home string) []string {
	return append(os.Environ(), "HOME="+home, "XDG_CONFIG_HOME="+home, "KUBECONFIG=", "CLUSTERCTL_DISABLE_VERSIONCHECK=true")
}
