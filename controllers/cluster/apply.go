package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/internal/watch"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// applier makes the writes of one plan.
type applier struct {
	*reconciler
	cluster *clusterv1.Cluster
	// written has each object as our last write left it, for the next write to be locked on.
	written map[types.UID]client.Object
}

// apply takes the steps, and notes in each how it has failed. It returns the errors to try again after.
func (r *reconciler) apply(ctx context.Context, cluster *clusterv1.Cluster, steps []plan.Step) (failures []error) {
	a := applier{reconciler: r, cluster: cluster, written: map[types.UID]client.Object{}}
	for i := range steps {
		step := &steps[i]
		failures = append(failures, message.UnlessProblem(step.Wait))
		var err error
		for j := 0; j < len(step.Writes) && err == nil; j++ {
			err = a.write(ctx, step.Writes[j])
		}
		if err != nil {
			step.Fail(err)
			failures = append(failures, message.UnlessProblem(err))
		}
		if step.IPPool != nil && !watch.IsOutdated(err) {
			failures = append(failures, a.writeUpToDate(ctx, a.latest(step.IPPool).(*ippoolv1.IPPool), step.UpToDate))
		}
	}
	// The condition is to have the generation that the fill has given the Cluster.
	cluster.Generation = a.latest(cluster).GetGeneration()
	return failures
}

func (a applier) latest(obj client.Object) client.Object {
	return cmp.Or(a.written[obj.GetUID()], obj)
}

func (a applier) write(ctx context.Context, w plan.Write) (err error) {
	var slice iprange.Set
	if w.Slice != nil {
		slice, err = a.writeWithSlice(ctx, w)
	} else {
		err = a.send(ctx, a.client, w)
	}
	if err != nil {
		return err
	}
	if w.Before != nil {
		a.written[w.Before.GetUID()] = w.Object
	}
	for _, e := range w.Events {
		a.recorder.Eventf(a.cluster, e.Related, corev1.EventTypeNormal, e.Reason, e.Action, "%s", message.Note(strings.TrimSpace(e.Message+" "+slice.String())))
	}
	return nil
}

// strict makes the API server refuse a field that a pool's kind does not have.
var strict = client.FieldValidation(metav1.FieldValidationStrict)

// send makes a write's request, and leaves the answer in its Object.
func (a applier) send(ctx context.Context, with client.Client, w plan.Write) (err error) {
	switch w.Verb {
	case plan.Create:
		err = with.Create(ctx, w.Object, strict)
	case plan.Delete:
		err = client.IgnoreNotFound(with.Delete(ctx, w.Object.DeepCopyObject().(client.Object), client.Preconditions{ResourceVersion: new(w.Object.GetResourceVersion())}))
	case plan.Link, plan.Retain:
		err = client.IgnoreNotFound(a.link(ctx, w.Object, w.Verb))
	case plan.Reserve:
		return reserve.Apply(ctx, with, w.Reservations...)
	case plan.Disown:
		err = client.IgnoreNotFound(a.disown(ctx, w.Object))
	case plan.TakeOver:
		// In a cache that lags, it could be the Cluster that is the old one.
		current := &clusterv1.Cluster{}
		if err := a.live.Get(ctx, client.ObjectKeyFromObject(a.cluster), current); err != nil || current.UID != a.cluster.UID {
			return client.IgnoreNotFound(err)
		}
		fallthrough
	case plan.Patch:
		before := w.Before.DeepCopyObject().(client.Object)
		before.SetResourceVersion(a.latest(w.Before).GetResourceVersion())
		w.Object.SetResourceVersion(before.GetResourceVersion())
		err = with.Patch(ctx, w.Object, watch.LockedPatch(before), strict)
	}
	if err != nil {
		return fmt.Errorf("%s %s %s: %w", w.Verb, w.Kind, w.Object.GetName(), err)
	}
	return nil
}

// link reads the claim again, since the cache has only a part of each owner reference.
func (a applier) link(ctx context.Context, cached client.Object, verb plan.Verb) error {
	before := &ipamv1.IPAddressClaim{}
	if err := a.live.Get(ctx, client.ObjectKeyFromObject(cached), before); err != nil || before.UID != cached.GetUID() {
		return err
	}
	after := before.DeepCopy()
	if verb == plan.Retain {
		// A provider skips a claim whose Cluster does not exist.
		delete(after.Labels, clusterv1.ClusterNameLabel)
		plan.KeepFor(after, a.cluster)
	} else {
		metav1.SetMetaDataLabel(&after.ObjectMeta, clusterv1.ClusterNameLabel, a.cluster.Name)
		after.OwnerReferences = util.EnsureOwnerRef(after.OwnerReferences, objectmeta.OwnedBy(a.cluster))
	}
	return a.client.Patch(ctx, after, client.MergeFrom(before))
}

// disown is for a Cluster as the fill has left it. A manifest that is applied on the server side may have an empty value
// or a default where the manager has just written, and the next apply would be refused as a conflict.
func (a applier) disown(ctx context.Context, cluster client.Object) error {
	if !objectmeta.MayConflict(cluster) {
		return nil
	}
	// Cluster API begins to write at this very moment.
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		before := &clusterv1.Cluster{}
		if err := a.live.Get(ctx, client.ObjectKeyFromObject(cluster), before); err != nil {
			return err
		}
		after := before.DeepCopy()
		after.ManagedFields = slices.DeleteFunc(after.ManagedFields, objectmeta.IsOurs)
		return a.client.Patch(ctx, after, watch.LockedPatch(before))
	})
}
