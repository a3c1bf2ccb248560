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

Then follow docs/tutorial.md. Ctrl-C stops them and deletes their data.
`, l.Dir, filepath.Dir(tools.Manager), filepath.Dir(tools.Clusterctl()), tools.Kubernetes, l.Source.Kubeconfig, l.Target.Kubeconfig)
		<-ctx.Done()
		return nil
	})
}
