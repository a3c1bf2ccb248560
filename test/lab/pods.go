package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cluster-api-ippool/ippool/test/lab/node"
)

// StartWithNode returns a management cluster that has a node and cert-manager, and no IPPool manager yet.
// The node has the images in some OCI layouts. A process can have one such cluster, inside test/lab/sandbox.
func StartWithNode(ctx context.Context, dir string, images ...string) (*ManagementCluster, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("a node runs only inside test/lab/sandbox: run make test-pods")
	}
	return startOne(ctx, dir, func(m *ManagementCluster, c components) error {
		m.hasNode, c.ippool = true, nil
		if err := m.start(ctx, c); err != nil {
			return err
		}
		return m.startNode(ctx, append(images, m.tools.PauseImage))
	})
}

func (m *ManagementCluster) startNode(ctx context.Context, images []string) error {
	crds, err := componentsIn(m.tools.CertManager)
	if err != nil {
		return err
	}
	programs, kubeconfig := filepath.Join(node.Dir, "programs"), "--kubeconfig="+m.Kubeconfig
	path := []string{"PATH=" + filepath.Join(programs, "usr/bin") + ":" + filepath.Join(programs, "usr/sbin") + ":" + os.Getenv("PATH")}
	err = errors.Join(m.install(ctx, crds, 0), os.CopyFS(node.Dir, node.Files), os.Symlink(m.tools.Containerd, programs),
		m.run("containerd", filepath.Join(programs, "usr/bin/containerd"), path, "--config="+filepath.Join(node.Dir, "containerd.toml")))
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(context.Context) (bool, error) {
		return m.ctr(ctx, nil, "version") == nil, m.providers[len(m.providers)-1].died()
	})
	for _, image := range images {
		var layout bytes.Buffer
		archive := tar.NewWriter(&layout)
		err = errors.Join(err, archive.AddFS(os.DirFS(image)), archive.Close(), m.ctr(ctx, layout.Bytes(), "images", "import", "--snapshotter=native", "-"))
	}
	if err != nil {
		return err
	}
	return errors.Join(
		m.run("kubelet", filepath.Join(m.tools.Kubernetes, "kubelet"), path, kubeconfig, "--config="+filepath.Join(node.Dir, "kubelet.yaml"), "--node-ip="+node.Address),
		m.run("kube-scheduler", filepath.Join(m.tools.Kubernetes, "kube-scheduler"), nil, kubeconfig, "--leader-elect=false", "--secure-port=0"),
		m.run("cert-manager", filepath.Join(m.tools.CertManager, "manager"), []string{"KUBECONFIG=" + m.Kubeconfig}),
	)
}

// TagImage gives an image on the node a second name.
func (m *ManagementCluster) TagImage(ctx context.Context, name, second string) error {
	return m.ctr(ctx, nil, "images", "tag", name, second)
}

func (m *ManagementCluster) ctr(ctx context.Context, input []byte, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(m.tools.Containerd, "usr/bin/ctr"), append([]string{"--namespace=k8s.io"}, args...)...)
	cmd.Stdin = bytes.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ctr %s: %w: %s", args, err, output)
	}
	return nil
}
