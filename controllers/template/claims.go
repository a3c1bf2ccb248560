package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/prose"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipaddressclaimtemplates,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=ipaddressclaimtemplates/status,verbs=patch

// claimJob is the claims of one Cluster from one IPAddressClaimTemplate.
type claimJob struct {
	claimtemplate.Facts
	plan claimtemplate.Plan
	// objects has the claims by name. They belong to the cache.
	objects map[string]*ipamv1.IPAddressClaim
}

// serveClaims takes a Cluster's addresses a step further: hold, claim, fill. The class may be nil.
// A crash after any write loses nothing, since claims have fixed names and the fill is one locked patch.
func (r *clusterReconciler) serveClaims(ctx context.Context, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, out *outcomes) error {
	keys, err := claimtemplate.TemplatesOf(cluster, class)
	if err != nil {
		out.add(err)
		return nil
	}
	if len(keys) == 0 && !claimtemplate.IsHeld(cluster) {
		r.claimants.forget(client.ObjectKeyFromObject(cluster))
		return nil
	}
	r.claimants.note(client.ObjectKeyFromObject(cluster), true)
	out.wanted = true
	before := len(out.waits)
	templates := r.readClaimTemplates(ctx, cluster, class, keys, out)
	if err := claimtemplate.CheckTogether(templates); err != nil {
		out.add(err)
		return nil
	}

	after := cluster.DeepCopy()
	// A Cluster that came before its class, or while the manager was down, has passed admission without a hold.
	if class != nil && len(out.waits) == before && !claimtemplate.IsHeld(cluster) && claimtemplate.IsNew(cluster) && claimtemplate.LacksVariable(cluster, templates) {
		claimtemplate.Hold(after, class, templates)
		if err := r.patchCluster(ctx, cluster, after); err != nil {
			return err
		}
		after = cluster.DeepCopy()
	}

	var jobs []*claimJob
	for _, t := range templates {
		j, err := r.claim(ctx, cluster, t)
		if j != nil {
			jobs = append(jobs, j)
		}
		out.addFor(ippoolv1.IPAddressClaimTemplateKind, t.Name, err)
	}
	ready := len(out.waits) == before
	if claimtemplate.IsHeld(cluster) && (!ready || claimtemplate.IsPausedByOthers(cluster)) {
		return nil
	}
	if err := r.fill(ctx, cluster, after, jobs, out); err != nil {
		return err
	}
	r.claimants.note(client.ObjectKeyFromObject(cluster), len(out.waits) > before)
	return nil
}

// readClaimTemplates returns the templates that the Cluster can be served from now.
func (r *clusterReconciler) readClaimTemplates(
	ctx context.Context, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, keys []client.ObjectKey, out *outcomes,
) (templates []*claimtemplate.Template) {
	for _, key := range keys {
		t, err := observe.ClaimTemplate(ctx, r.client, key, cluster, class)
		switch {
		case claimtemplate.IsPausedByOthers(cluster):
			err = stamp.Problemf(ippoolv1.PausedByClusterReason, "The Cluster is paused. It gets its addresses once it is unpaused.")
		case err == nil && !r.Scope.Covers(t):
			err = stamp.Problemf(ippoolv1.TemplateNotFoundReason, "It is outside the manager's --namespace or --watch-filter. Bring it into the Cluster's scope.")
		case err == nil:
			templates = append(templates, t)
		}
		// Addresses that a Cluster has do not depend on their template.
		if _, explained := errors.AsType[*stamp.Problem](err); !explained || !claimtemplate.IsServed(cluster, key.Name) || claimtemplate.IsHeld(cluster) {
			out.addFor(ippoolv1.IPAddressClaimTemplateKind, key.Name, err)
		}
	}
	return templates
}

// claim makes and deletes one template's claims. Its error is nil once all are bound, and a *stamp.Problem until then.
func (r *clusterReconciler) claim(ctx context.Context, cluster *clusterv1.Cluster, t *claimtemplate.Template) (*claimJob, error) {
	j := &claimJob{Facts: claimtemplate.Facts{Cluster: cluster, Template: t}}
	source, poolErr := r.poolFor(ctx, t, cluster.Namespace, cluster.Name)
	if poolErr == nil {
		j.Allocatable = source.pool.Allocatable()
	}
	if err := r.readClaims(ctx, j, source.pool); err != nil {
		return nil, err
	}
	j.plan = claimtemplate.Decide(j.Facts)
	// Without its pool, nobody can tell whether an IP that the Cluster came with needs a claim.
	if poolErr != nil && (len(j.plan.Pending) > 0 || !claimtemplate.IsServed(cluster, t.Name)) {
		return nil, poolErr
	}

	for _, name := range j.plan.Delete {
		claim := j.objects[name]
		if err := r.client.Delete(ctx, claim.DeepCopy(), client.Preconditions{ResourceVersion: &claim.ResourceVersion}); client.IgnoreNotFound(err) != nil {
			return j, fmt.Errorf("deleting claim %s: %w", name, err)
		}
	}
	var order error
	if slices.ContainsFunc(j.plan.Create, func(c claimtemplate.Claim) bool { return !c.Pin.IsValid() }) {
		order = r.awaitPins(ctx, j, source.pool)
	}
	for _, c := range j.plan.Create {
		if order != nil && !c.Pin.IsValid() {
			return j, order
		}
		if err := r.client.Create(ctx, j.newClaim(c)); err != nil {
			return j, fmt.Errorf("creating claim %s: %w", c.Name, err)
		}
	}
	switch {
	case j.plan.Problem != nil:
		return j, j.plan.Problem
	case len(j.plan.Pending) > 0:
		return j, source.explainWait(cluster, j.plan.Pending)
	}
	return j, nil
}

// readClaims adds the claims to the facts. The pool is the one that new claims would go to, or nil.
func (r *clusterReconciler) readClaims(ctx context.Context, j *claimJob, pool *provider.Pool) error {
	j.objects = map[string]*ipamv1.IPAddressClaim{}
	for _, name := range claimtemplate.ClaimNames(j.Cluster.Name, j.Template) {
		claim := &ipamv1.IPAddressClaim{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: j.Cluster.Namespace, Name: name}, claim, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		ip, err := observe.BoundIP(ctx, r.client, claim)
		if err != nil {
			return err
		}
		c := claimtemplate.Claim{Name: name, Deleting: stored.IsDeleting(claim), IP: ip, Pin: stored.WantOf(observe.PoolKey(claim.Spec.PoolRef), claim).IP}
		c.Pinned = stored.HasAnnotation(claim, ippoolv1.AddressAnnotation)
		c.OnOtherPool = pool != nil && observe.PoolKey(claim.Spec.PoolRef) != observe.RefOf(pool).String()
		// A restore drops a claim's owner, or leaves it with the UID that its Cluster had before.
		owner, named := clusterOwner(claim), provider.ClusterOf(claim, claim.Spec.ClusterName)
		if named != "" && named != j.Cluster.Name || owner != nil && owner.UID != j.Cluster.UID && !claimtemplate.Uses(j.Cluster, j.Template.Name, cmp.Or(c.IP, c.Pin)) {
			c = claimtemplate.Claim{Name: name}
		} else {
			c.Ours = claim.Labels[ippoolv1.ClaimTemplateLabel] == j.Template.Name
		}
		j.Claims, j.objects[name] = append(j.Claims, c), claim
	}
	return nil
}

// newClaim lacks the label with the Cluster's name, since providers skip the claims of a paused Cluster.
func (j *claimJob) newClaim(c claimtemplate.Claim) *ipamv1.IPAddressClaim {
	claim := &ipamv1.IPAddressClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: j.Cluster.Namespace, Name: c.Name, Labels: map[string]string{ippoolv1.ClaimTemplateLabel: j.Template.Name}},
		Spec:       ipamv1.IPAddressClaimSpec{PoolRef: j.Template.Spec.PoolRef},
	}
	if filter, ok := j.Cluster.Labels[clusterv1.WatchLabel]; ok {
		claim.Labels[clusterv1.WatchLabel] = filter
	}
	if c.Pin.IsValid() {
		claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: c.Pin.String()}
	}
	claim.OwnerReferences = []metav1.OwnerReference{ownerReference(j.Cluster)}
	return claim
}

// fill gives the Cluster its addresses and ends its hold, and then gives the claims the Cluster's name.
func (r *clusterReconciler) fill(ctx context.Context, cluster, after *clusterv1.Cluster, jobs []*claimJob, out *outcomes) error {
	var news []*claimJob
	for _, j := range jobs {
		key := ippoolv1.AddressesAnnotation(j.Template.Name)
		if claimtemplate.Fill(after, j.Facts, j.plan); after.Annotations[key] != cluster.Annotations[key] && j.plan.IsReady() {
			news = append(news, j)
		}
		if note := claimtemplate.Note(after, j.Template); note != "" {
			out.notes = append(out.notes, ippoolv1.IPAddressClaimTemplateKind+" "+j.Template.Name+": "+note)
		}
	}
	if claimtemplate.IsHeld(after) {
		out.add(claimtemplate.EndHold(after))
	}
	if err := r.patchCluster(ctx, cluster, after); err != nil || claimtemplate.IsHeld(cluster) {
		return err
	}
	for _, j := range news {
		r.recorder.Eventf(cluster, j.Template, corev1.EventTypeNormal, "AddressesClaimed", "Claim", "%s",
			prose.Note("The Cluster has "+cluster.Annotations[ippoolv1.AddressesAnnotation(j.Template.Name)]+" for IPAddressClaimTemplate "+j.Template.Name))
	}
	var errs []error
	for _, j := range jobs {
		for _, c := range j.Claims {
			if c.Ours && !c.Deleting && c.IP.IsValid() {
				errs = append(errs, r.linkClaim(ctx, cluster, j.objects[c.Name]))
			}
		}
	}
	return errors.Join(errs...)
}

// linkClaim gives a claim its Cluster's name and its owner. A restore drops owner references, so it is done each time.
func (r *clusterReconciler) linkClaim(ctx context.Context, cluster *clusterv1.Cluster, cached *ipamv1.IPAddressClaim) error {
	if owner := clusterOwner(cached); owner != nil && owner.UID == cluster.UID && cached.Labels[clusterv1.ClusterNameLabel] == cluster.Name {
		return nil
	}
	// The cache has only a part of each owner reference.
	before := &ipamv1.IPAddressClaim{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(cached), before); err != nil || before.UID != cached.UID {
		return client.IgnoreNotFound(err)
	}
	after := before.DeepCopy()
	metav1.SetMetaDataLabel(&after.ObjectMeta, clusterv1.ClusterNameLabel, cluster.Name)
	after.OwnerReferences = util.EnsureOwnerRef(after.OwnerReferences, ownerReference(cluster))
	return client.IgnoreNotFound(r.client.Patch(ctx, after, client.MergeFrom(before)))
}

// patchCluster writes the differences, if the Cluster has not changed meanwhile, and brings it up to date.
func (r *clusterReconciler) patchCluster(ctx context.Context, cluster, after *clusterv1.Cluster) error {
	if maps.Equal(cluster.Annotations, after.Annotations) && equality.Semantic.DeepEqual(cluster.Spec, after.Spec) {
		return nil
	}
	if err := r.client.Patch(ctx, after, lockedPatch(cluster)); err != nil {
		return fmt.Errorf("writing the Cluster's addresses: %w", err)
	}
	after.DeepCopyInto(cluster)
	return nil
}

// unpauseDeleted ends the hold of a Cluster that is being deleted, since Cluster API would not finish that while it is paused.
func (r *clusterReconciler) unpauseDeleted(ctx context.Context, cluster *clusterv1.Cluster) error {
	if !claimtemplate.IsHeld(cluster) || stored.DeletedForMove(cluster) {
		return nil
	}
	after := cluster.DeepCopy()
	claimtemplate.Unpause(after)
	return r.patchCluster(ctx, cluster, after)
}
