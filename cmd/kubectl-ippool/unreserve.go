package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/release"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// unreserver frees ranges that one template has reserved.
type unreserver struct {
	*app
	*cluster
	consent
	key client.ObjectKey
}

func (a *app) unreserveCommand() *cobra.Command {
	u := &unreserver{app: a}
	cmd := &cobra.Command{
		Use: "unreserve TEMPLATE RANGE", Short: "Free addresses that an IPPoolTemplate has reserved",
		Long: "Free addresses that an IPPoolTemplate has reserved, such as a slice that left by a move and whose Cluster is gone. " +
			"RANGE is an IP, a range or a CIDR, or several with commas. The template will carve them again, so nothing may use them in any management cluster.",
		Example: "  kubectl ippool unreserve nodes 10.20.1.0-10.20.1.31 --dry-run\n  kubectl ippool unreserve nodes 10.20.1.0/27 --yes",
		Args:    cobra.MinimumNArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeFrom(cmd.Context(), &ippoolv1.IPPoolTemplateList{})
		},
		// A range that is pasted without quotes comes in pieces.
		RunE: func(cmd *cobra.Command, args []string) error {
			return u.run(cmd.Context(), args[0], strings.Join(args[1:], " "))
		},
	}
	u.addFlags(cmd)
	return cmd
}

func (u *unreserver) run(ctx context.Context, name, typed string) error {
	ranges, err := iprange.ParseList(typed)
	if err != nil {
		return usage("RANGE: %w", err)
	} else if len(ranges) == 0 {
		return usage("RANGE is empty: give one such as 10.20.1.0-10.20.1.31")
	}
	if u.cluster, err = u.connect(); err != nil {
		return err
	}
	u.key = client.ObjectKey{Namespace: u.namespace, Name: cleanName(name)}
	_, reserved, _, err := u.read(ctx, ranges)
	if err != nil {
		return err
	}
	if ranges = ranges.Intersect(reserved); len(ranges) == 0 {
		u.printf("IPPoolTemplate %s reserves none of these addresses. It reserves: %s\n", u.key, cmp.Or(message.List(reserved.Strings()), "nothing"))
		return nil
	}
	u.printf("IPPoolTemplate %s will free %s. It may then carve those addresses for new Clusters.\n", u.key, ranges)
	if proceed, err := u.ask(u.app, "Is it certain that nothing uses them, in any management cluster?"); !proceed {
		return err
	}

	// The manager may add to the list at any moment.
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		template, _, left, err := u.read(ctx, ranges)
		if err != nil {
			return err
		}
		// An empty list is an edit. Admission would put a missing one back.
		edit := objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.ReservedAnnotation: new(left.String())}}
		return u.Patch(ctx, template, client.RawPatch(types.MergePatchType, edit.Patch(template.UID, template.ResourceVersion)))
	})
	if err == nil {
		u.printf("IPPoolTemplate %s has freed %s\n", u.key, ranges)
	}
	return err
}

// read returns the template, its reservations, and what is left of those without the ranges.
func (u *unreserver) read(ctx context.Context, ranges iprange.Set) (template *ippoolv1.IPPoolTemplate, reserved, left iprange.Set, err error) {
	template = &ippoolv1.IPPoolTemplate{}
	if err := u.Get(ctx, u.key, template); apierrors.IsNotFound(err) {
		return nil, nil, nil, fmt.Errorf("there is no IPPoolTemplate %q in %s: kubectl get cippt -A lists them", u.key.Name, u.where())
	} else if err != nil {
		return nil, nil, nil, err
	}
	if reserved, err = iprange.ParseList(template.Annotations[ippoolv1.ReservedAnnotation]); err != nil {
		return nil, nil, nil, fmt.Errorf("correct the template's annotation %s first: %w", ippoolv1.ReservedAnnotation, err)
	}
	var ippools ippoolv1.IPPoolList
	options := []client.ListOption{client.MatchingLabels{ippoolv1.TemplateLabel: u.key.Name, ippoolv1.TemplateNamespaceLabel: u.key.Namespace}}
	if template.Spec.AllowedNamespaces == nil {
		options = append(options, client.InNamespace(u.key.Namespace))
	}
	if err := u.List(ctx, &ippools, options...); err != nil {
		return nil, nil, nil, err
	}
	if left, err = release.Unreserve(reserved, ranges, ippools.Items); err != nil {
		return nil, nil, nil, no("%w", err)
	}
	return template, reserved, left, nil
}
