package ippooltemplate

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

func (r *reconciler) writeStatus(ctx context.Context, before *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) error {
	f, err := r.read(ctx, before, classes, ippools)
	if err != nil {
		return err
	}
	after := before.DeepCopy()
	after.Status = plan.TemplateStatus(f)
	exportMetrics(before, after)
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	return r.client.Status().Patch(ctx, after, watch.LockedPatch(before))
}

func (r *reconciler) read(ctx context.Context, template *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) (f plan.TemplateFacts, err error) {
	f.IPPoolTemplate = template
	f.Parsed, _, f.Invalid = r.Parse(ctx, template)
	f.Served, f.Waiting, err = r.users(ctx, template, classes, ippools)
	if f.Invalid == nil {
		f.Misfit = r.misfit(ctx, f.Parsed)
	}
	if err := cmp.Or(err, message.UnlessProblem(f.Invalid), message.UnlessProblem(f.Misfit)); err != nil || f.Invalid != nil || template.Spec.Carve == nil {
		return f, err
	}
	var templates ippoolv1.IPPoolTemplateList
	if err := r.client.List(ctx, &templates, client.UnsafeDisableDeepCopy); err != nil {
		return f, err
	}
	for i := range ippools {
		f.Own = append(f.Own, stored.SliceOf(&ippools[i])...)
	}
	pools := r.Spans()
	for _, pool := range pools {
		if pool.GroupKind == provider.SliceKind.GroupKind && stored.TemplateOf(pool) == client.ObjectKeyFromObject(template) {
			f.Own = append(f.Own, pool.Addresses...)
		}
		if pool.Network == f.Parsed.Network() {
			f.Spanned = append(f.Spanned, pool.Addresses...)
		}
		if pool.Addresses.Overlaps(f.Parsed.From) && stored.TemplateOf(pool) == client.ObjectKeyFromObject(template) && lookup.OutlivesCluster(ctx, r.Cache, pool) {
			f.Leftovers = append(f.Leftovers, pool)
		}
	}
	f.Reservations = r.Inventory.ReservationsOn(f.Parsed.Network())
	f.Own, f.Spanned = iprange.Of(f.Own...), iprange.Of(f.Spanned...)
	taken := stamp.TakenOn(f.Parsed.Network(), slices.Values(pools), templates.Items)
	f.Taken = f.Parsed.From.Without(r.Uncarved(f.Parsed.Network(), f.Parsed.From, taken))
	return f, nil
}

func (r *reconciler) misfit(ctx context.Context, t *stamp.Template) error {
	classes, err := lookup.ClassesNaming(ctx, r.Cache, t.IPPoolTemplate)
	var sample fill.Values
	if t.HasOutputs() {
		sample = fill.OfSlice(t.Example())
	}
	return cmp.Or(err, lookup.Misfit(ctx, r.Cache, classes, fill.OfOutputs(t.IPPoolTemplate), t.Inputs(), sample))
}

// reportFailure shows on the template that its ledger or a reservation cannot be written.
func (r *reconciler) reportFailure(ctx context.Context, before *ippoolv1.IPPoolTemplate, failure error) error {
	after, ready := before.DeepCopy(), message.Condition(metav1.ConditionFalse, ippoolv1.RequestFailedReason, "The manager keeps trying until this succeeds: "+failure.Error())
	if ready.Type, ready.ObservedGeneration = ippoolv1.ReadyCondition, before.Generation; !meta.SetStatusCondition(&after.Status.Conditions, ready) {
		return nil
	}
	return r.client.Status().Patch(ctx, after, watch.LockedPatch(before))
}

// users counts the Clusters that have their pool or their range, and returns those that do not.
func (r *reconciler) users(ctx context.Context, template *ippoolv1.IPPoolTemplate, classes []clusterv1.ClusterClass, ippools []ippoolv1.IPPool) (served int32, waiting []plan.User, err error) {
	stamped := make(map[types.NamespacedName]bool, len(ippools))
	for i := range ippools {
		stamped[types.NamespacedName{Namespace: ippools[i].Namespace, Name: ippools[i].Labels[clusterv1.ClusterNameLabel]}] = true
	}
	hasAnother := func(cluster *clusterv1.Cluster) bool {
		ippool := &ippoolv1.IPPool{}
		return r.client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ippoolv1.StampedName(cluster.Name, template.Name)}, ippool) == nil &&
			(!stored.IsStamped(ippool) || ippool.Labels[clusterv1.ClusterNameLabel] == cluster.Name)
	}
	for i := range classes {
		if names, _ := topology.PoolTemplates(&classes[i]); !slices.Contains(names, template.Name) {
			continue
		}
		clusters, err := r.ClustersOf(ctx, &classes[i])
		if err != nil {
			return 0, nil, err
		}
		for j := range clusters {
			switch cluster := &clusters[j]; {
			case stamped[client.ObjectKeyFromObject(cluster)], hasAnother(cluster), stored.HasAnnotation(cluster, ippoolv1.RangesAnnotation(template.Name)):
				served++
			case cluster.DeletionTimestamp.IsZero() && !topology.Skips(cluster, template.Name):
				waiting = append(waiting, plan.User{Cluster: cluster, Class: &classes[i]})
			}
		}
	}
	return served, waiting, nil
}
