package ippooltemplate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// A template reserves every slice that it has carved, and gives one up only when it sees the IPPool deleted along with
// its Cluster. So the reservation of a slice that leaves by a move stays, and travels with a copy of the template.
// The slice store has a backup of the list, which the next template on those addresses inherits if this one is deleted.

// reserve brings the template's reserved annotation up to date, calls write to store it, and then renews the backup.
func (r *reconciler) reserve(ctx context.Context, t *stamp.Template, ippools []ippoolv1.IPPool, write func() error) error {
	allowed := map[string]bool{}
	for i := range ippools {
		if _, known := allowed[ippools[i].Namespace]; !known {
			var err error
			if allowed[ippools[i].Namespace], err = r.Allows(ctx, t.IPPoolTemplate, ippools[i].Namespace); err != nil {
				return err
			}
		}
	}
	kept, freed, err := r.sortSlices(ctx, ippools, func(namespace string) bool { return allowed[namespace] })
	if err != nil {
		return err
	}
	return r.Slices.Update(ctx, func(all *stored.Slices) error {
		inherited, err := r.inherit(ctx, t, all)
		if err != nil {
			return err
		}
		next := t.Reserved.Union(inherited).Without(freed).Union(kept.Intersect(t.From))
		if len(next) == 0 {
			delete(t.Annotations, ippoolv1.ReservedAnnotation)
		} else if !slices.Equal(next, t.Reserved) {
			metav1.SetMetaDataAnnotation(&t.ObjectMeta, ippoolv1.ReservedAnnotation, next.String())
		}

		backup := stored.Backup{Template: stored.NameOf(t), UID: t.UID, Shared: t.Spec.AllowedNamespaces != nil, Network: t.Network(), Ranges: stored.Ranges{Set: next}}
		if i := slices.IndexFunc(all.Backups, func(b stored.Backup) bool { return b.UID == t.UID }); i >= 0 {
			all.Backups[i] = backup
		} else {
			all.Backups = append(all.Backups, backup)
		}
		return write()
	})
}

// inherit takes out of the backups of deleted templates what lies in this one's range, and returns that.
// The slice of a pool that is still here is left to a template of the old name, which would see its Cluster go.
func (r *reconciler) inherit(ctx context.Context, t *stamp.Template, all *stored.Slices) (inherited iprange.Set, err error) {
	for i := range all.Backups {
		backup := &all.Backups[i]
		if backup.UID == t.UID || backup.Network != t.Network() || !backup.Ranges.Overlaps(t.From) || !t.DeletionTimestamp.IsZero() {
			continue
		}
		// The cache of a manager that has stalled may lack a template that exists.
		if !isDeleted(ctx, r.client, backup) || !isDeleted(ctx, r.live, backup) {
			continue
		}
		share := backup.Ranges.Intersect(t.From)
		if backup.Template != stored.NameOf(t) {
			var ippools ippoolv1.IPPoolList
			if err := r.client.List(ctx, &ippools, client.MatchingFields{templateIndex: client.ObjectKey(backup.Template).String()}, client.UnsafeDisableDeepCopy); err != nil {
				return nil, err
			}
			for j := range ippools.Items {
				share = share.Without(stored.SliceOf(&ippools.Items[j]))
			}
		}
		inherited, backup.Ranges.Set = inherited.Union(share), backup.Ranges.Without(share)
	}
	return inherited, nil
}

func isDeleted(ctx context.Context, from client.Reader, backup *stored.Backup) bool {
	template := &ippoolv1.IPPoolTemplate{}
	err := from.Get(ctx, client.ObjectKey(backup.Template), template, client.UnsafeDisableDeepCopy)
	return apierrors.IsNotFound(err) || err == nil && template.UID != backup.UID
}

// freeInBackup takes the slices of deleted Clusters out of the backup of a template that is gone.
func (r *reconciler) freeInBackup(ctx context.Context, template client.ObjectKey, ippools []ippoolv1.IPPool) error {
	if !slices.ContainsFunc(ippools, func(ippool ippoolv1.IPPool) bool { return awaitsUs(&ippool) }) {
		return nil
	}
	return r.Slices.Update(ctx, func(all *stored.Slices) error {
		for i := range all.Backups {
			if backup := &all.Backups[i]; backup.Template == stored.Name(template) {
				_, freed, err := r.sortSlices(ctx, ippools, func(namespace string) bool { return backup.Shared || namespace == template.Namespace })
				if err != nil {
					return err
				}
				backup.Ranges.Set = backup.Ranges.Without(freed)
			}
		}
		return nil
	})
}

// sortSlices returns the slices that are in use, and those whose Cluster has been deleted, in the namespaces that count.
func (r *reconciler) sortSlices(ctx context.Context, ippools []ippoolv1.IPPool, counts func(namespace string) bool) (kept, freed iprange.Set, err error) {
	for i := range ippools {
		ippool := &ippools[i]
		if !counts(ippool.Namespace) {
			continue
		}
		switch ended, err := r.endsWithCluster(ctx, ippool); {
		case err != nil:
			return nil, nil, err
		case ended:
			freed = append(freed, stored.SliceOf(ippool)...)
		case ippool.DeletionTimestamp.IsZero() || controllerutil.ContainsFinalizer(ippool, ippoolv1.SliceFinalizer):
			kept = append(kept, stored.SliceOf(ippool)...)
		}
	}
	return iprange.Of(kept...), iprange.Of(freed...), nil
}

// endsWithCluster reports whether an IPPool is being deleted because its Cluster is, and not by a move or by hand.
func (r *reconciler) endsWithCluster(ctx context.Context, ippool *ippoolv1.IPPool) (bool, error) {
	if !awaitsUs(ippool) || stored.AnnotatedForMove(ippool) {
		return false, nil
	}
	// What is deleted during a hold is the copy of a move that was called off, and its slice is in use on the source.
	if paused := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.PausedCondition); paused != nil && conditions.IsHold(paused.Reason) || stored.IsArriving(ippool) {
		return false, nil
	}
	cluster, namespace := &clusterv1.Cluster{}, &corev1.Namespace{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: ippool.Namespace, Name: ippool.Labels[clusterv1.ClusterNameLabel]}, cluster); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	if owner := objectmeta.ClusterOwner(ippool); owner != nil && owner.UID != cluster.UID {
		return true, nil
	}
	// A namespace's objects are deleted in no order.
	if err := r.live.Get(ctx, client.ObjectKey{Name: ippool.Namespace}, namespace); err != nil {
		return false, err
	}
	return (!cluster.DeletionTimestamp.IsZero() || !namespace.DeletionTimestamp.IsZero()) && !annotations.IsPaused(cluster, cluster), nil
}
