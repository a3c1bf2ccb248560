// This command moves the same namespace twice, without and with an IPPool, and compares the IPs.
// Then it does the same for Clusters that get their pools from a ClusterClass, and for one that gets its VIP there.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// stuckAfter is the number of times that clusterctl may fail one write in the same way before the demo gives up on it.
// Left alone, it would go on for minutes.
const stuckAfter = 4

func main() {
	lab.Main(func(ctx context.Context, l *lab.Lab) error {
		plain, wrapped := &site{lab: l, namespace: "without-ippool"}, &site{lab: l, namespace: "with-ippool", wrapped: true}
		class, vip := &site{lab: l, namespace: "with-clusterclass", wrapped: true}, &site{lab: l, namespace: "with-vip", wrapped: true}
		for _, step := range []struct {
			site   *site
			what   string
			create func(context.Context) error
		}{
			{plain, "a pool, a Cluster, its Machines and hand-made claims", plain.create},
			{wrapped, "the same, and an IPPool", wrapped.create},
			{class, "a ClusterClass with two IPPoolTemplates, and two Clusters", class.createClass},
			{vip, "a ClusterClass with two IPAddressClaimTemplates, and a Cluster with no IP in its manifest", vip.createWithVIP},
		} {
			fmt.Printf("\n==> %s: creating %s\n", step.site.namespace, step.what)
			if err := step.create(ctx); err != nil {
				return err
			}
			command, move := "clusterctl move", step.site.moveByClusterctl
			if step.site.wrapped {
				command, move = "kubectl ippool move", step.site.move
			}
			fmt.Printf("==> %s: %s\n", step.site.namespace, command)
			outcome, err := move(ctx)
			if err != nil {
				return err
			}
			fmt.Printf("    %s\n\n", outcome)
			if err := step.site.compare(ctx); err != nil {
				return err
			}
		}
		if err := vip.printEndpoint(ctx, l.Target.Cluster, "target"); err != nil {
			return err
		}
		fmt.Printf("==> %s: creating a third Cluster on the target\n", class.namespace)
		if err := class.addClusters(ctx, l.Target.Cluster, 0, "new"); err != nil {
			return err
		}
		fmt.Printf("\nIPs changed or missing: %d of %d without an IPPool, %d of %d with one, %d of %d with a ClusterClass.\n",
			plain.lost, len(plain.before), wrapped.lost, len(wrapped.before), class.lost+vip.lost, len(class.before)+len(vip.before))
		if wrapped.lost+class.lost+vip.lost > 0 {
			return errors.New("a move with an IPPool did not come through whole")
		}
		return nil
	})
}

// site is one namespace and what became of it.
type site struct {
	lab       *lab.Lab
	namespace string
	wrapped   bool

	before lab.Allocations
	lost   int
}

// isDrained reports whether the source has no addresses left. The provider then refuses to delete the pool
// only until its cache has caught up.
func (s *site) isDrained(ctx context.Context) bool {
	addresses, err := s.lab.Source.Addresses(ctx, s.namespace)
	return err == nil && len(addresses) == 0
}

// move runs kubectl ippool move and says how long it took.
func (s *site) move(ctx context.Context) (string, error) {
	start := time.Now()
	_, err := s.lab.MoveByPlugin(ctx, "--namespace", s.namespace)
	return fmt.Sprintf("done in %.0f s", time.Since(start).Seconds()), err
}

// moveByClusterctl runs a plain clusterctl and says how it went.
func (s *site) moveByClusterctl(ctx context.Context) (string, error) {
	var retries []string
	start := time.Now()
	output, err := lab.Move{Namespace: s.namespace, From: s.lab.Source.Cluster, To: s.lab.Target.Cluster, OnLine: func(line string) bool {
		if _, cause, ok := strings.Cut(line, "Retrying with backoff"); ok && !strings.Contains(cause, "not ready to move") {
			if !slices.Contains(retries, cause) {
				retries = nil
			}
			retries = append(retries, cause)
		}
		return len(retries) < stuckAfter || s.isDrained(ctx)
	}}.Run(ctx)

	switch {
	case errors.Is(err, lab.ErrKilled):
		_, cause, _ := strings.Cut(retries[0], "denied the request: ")
		cause, _, _ = strings.Cut(cause, ". ")
		return "stuck, and cut short: " + strings.Trim(cmp.Or(cause, retries[0]), `" `), nil
	case err != nil:
		return "", fmt.Errorf("clusterctl move: %w\n%s", err, output)
	}
	return fmt.Sprintf("done in %.0f s", time.Since(start).Seconds()), nil
}

// compare prints each claim's IP on the source before the move, and on the target now.
func (s *site) compare(ctx context.Context) error {
	after, err := s.lab.Target.Allocations(ctx, s.namespace)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "    CLAIM\tBEFORE\tAFTER\t")
	for _, claim := range slices.Sorted(maps.Keys(s.before)) {
		verdict := "same"
		if after[claim] != s.before[claim] {
			s.lost++
			if verdict = "CHANGED"; after[claim] == "" {
				verdict = "MISSING"
			}
		}
		_, _ = fmt.Fprintf(table, "    %s\t%s\t%s\t%s\n", claim, s.before[claim], cmp.Or(after[claim], "-"), verdict)
	}
	return table.Flush()
}
