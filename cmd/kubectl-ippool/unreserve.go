package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// unreserver takes ranges off IPReservations.
type unreserver struct {
	*app
	*cluster
	consent
	// template, if set, gives the network.
	template string
	network  *string
}

// startsRange matches what can only be the beginning of an IP, and not a template's name.
var startsRange = regexp.MustCompile(`^[\s,]*(\d+\.\d+\.|\[|[^/]*:)`)

func (a *app) unreserveCommand() *cobra.Command {
	u, network := &unreserver{app: a}, ""
	cmd := &cobra.Command{
		Use: "unreserve [TEMPLATE] RANGE", Short: "Take addresses off the IPReservations that have them",
		Long: "Take addresses off the IPReservations that have them, such as a slice that left by a move and whose Cluster is gone. " +
			"RANGE is an IP, a range or a CIDR, or several with commas. This management cluster will hand them out again, so no other may use them or hand them out. " +
			"Given an IPPoolTemplate, the command keeps to its network.",
		Example: "  kubectl ippool unreserve 10.20.1.0-10.20.1.31 --dry-run\n  kubectl ippool unreserve 10.20.1.0/27 --network dc1 --yes",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("network") {
				u.network = new(strings.TrimSpace(network))
			}
			if len(args) > 1 && !startsRange.MatchString(args[0]) {
				u.template, args = cleanName(args[0]), args[1:]
			}
			// A range that is pasted without quotes comes in pieces.
			return u.run(cmd.Context(), strings.Join(args, " "))
		},
	}
	cmd.Flags().StringVar(&network, "network", "", "The network, if several have reservations in the range. An empty name is the default network")
	u.addFlags(cmd)
	return cmd
}

func (u *unreserver) run(ctx context.Context, typed string) error {
	ranges, err := iprange.ParseList(typed)
	if err := cmp.Or(err, iprange.CheckHostBits(typed)); err != nil {
		return usage("RANGE: %w", err)
	} else if len(ranges) == 0 {
		return usage("RANGE is empty: give one such as 10.20.1.0-10.20.1.31")
	}
	if u.cluster, err = u.connect(); err != nil {
		return err
	}
	changes, freed, err := u.plan(ctx, ranges)
	if err != nil {
		return err
	} else if len(changes) == 0 {
		u.printf("No IPReservation has any of these addresses.\n")
		return nil
	}
	for _, c := range changes {
		u.printf("IPReservation %s will free %s. %s\n", c.Before.Name, c.Before.IPs.Intersect(freed), plain(c.Before.Spec.Description))
		if c.Before.Reason() == "" {
			u.say("If Git has IPReservation %s, change it there too, or the next sync puts them back.", c.Before.Name)
		}
	}
	if proceed, err := u.ask(u.app, "Is it certain that nothing uses them, and that no other management cluster hands them out?"); !proceed {
		return err
	}
	// The manager may add to a reservation at any moment.
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		changes, _, err := u.plan(ctx, freed)
		if err != nil {
			return err
		}
		return reserve.Apply(ctx, u, changes...)
	})
	if err == nil {
		u.printf("Freed %s\n", freed)
	}
	return err
}

func (u *unreserver) plan(ctx context.Context, ranges iprange.Set) ([]stored.ReservationChange, iprange.Set, error) {
	snapshot, err := u.readWith(ctx, observe.TakeInventory)
	if err == nil && slices.Contains(snapshot.Unread, "IPReservations") {
		err = errors.New("you may not list IPReservations: ask an administrator to bind the ClusterRole capi-ippool-editor across the cluster")
	}
	if err == nil && u.template != "" {
		err = u.keepToTemplate(ctx, ranges, snapshot.Spans())
	}
	if err != nil {
		return nil, nil, err
	}
	reservations := snapshot.Inventory.Reservations()
	if u.network != nil {
		reservations = snapshot.Inventory.ReservationsOn(*u.network)
	}
	changes, freed, err := release.Unreserve(reservations, ranges, snapshot.AllPools)
	if err != nil {
		err = no("%w", err)
	}
	return changes, freed, err
}

func (u *unreserver) keepToTemplate(ctx context.Context, ranges iprange.Set, pools []*provider.Pool) error {
	key, template := client.ObjectKey{Namespace: u.namespace, Name: u.template}, &ippoolv1.IPPoolTemplate{}
	if err := u.Get(ctx, key, template); apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no IPPoolTemplate %q in %s: kubectl get cippt -A lists them", key.Name, u.where())
	} else if err != nil {
		return err
	}
	if u.network = new(template.Spec.Metadata.Labels[ippoolv1.NetworkLabel]); stored.HasAnnotation(template, ippoolv1.ReservedAnnotation) {
		return fmt.Errorf("the manager has yet to turn the template's annotation %s into an IPReservation: check that it is running, and try again", ippoolv1.ReservedAnnotation)
	}
	if err := release.CheckSlices(key, ranges, pools); err != nil {
		return no("%w", err)
	}
	return nil
}
