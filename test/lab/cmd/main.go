// This command runs two management clusters until it is interrupted.
package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

func main() {
	lab.Main(func(ctx context.Context, l *lab.Lab) error {
		tools, err := lab.FindTools()
		if err != nil {
			return err
		}
		fmt.Printf(`
Both are running, with their logs in %s. In another terminal:

  export PATH=%s:%s:%s:"$PATH"
  export KUBECONFIG=%s
  export TARGET=%s

  kubectl apply -f config/samples -f test/lab/standin/cluster.yaml -f test/lab/standin/machines.yaml
  kubectl ippool status system-pool
  kubectl ippool check --to-kubeconfig "$TARGET"
  clusterctl move --to-kubeconfig "$TARGET"
  kubectl get cipp,ipaddresses.ipam.cluster.x-k8s.io --kubeconfig "$TARGET"

Ctrl-C stops them and deletes their data.
`, l.Dir, filepath.Dir(tools.Manager), filepath.Dir(tools.Clusterctl()), tools.Kubernetes, l.Source.Kubeconfig, l.Target.Kubeconfig)
		<-ctx.Done()
		return nil
	})
}
