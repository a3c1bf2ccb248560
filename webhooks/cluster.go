package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// One handler serves two webhooks. The first fails closed, and is for the Clusters that are known to need the manager:
// a new one that names templates itself, and a held one that an update would unpause. The second fails open, since it
// is asked about every Cluster with a class. Cluster API then refuses one that lacks a required variable.

// +kubebuilder:webhook:name=hold-cluster.ippool.cluster.x-k8s.io,path=/hold-cluster,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=create;update,admissionReviewVersions=v1
// +kubebuilder:webhook:name=keep-cluster.ippool.cluster.x-k8s.io,path=/keep-cluster,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=create;update,admissionReviewVersions=v1

// clusterHolder holds a new Cluster until it has the addresses of its templates, and then keeps them on it.
// It reads from the API server, since a class and its templates often come in the same manifest as the Cluster.
type clusterHolder struct {
	live  client.Reader
	scope stored.Scope
	// withPools is true if IPPoolTemplates are turned on.
	withPools bool
}

// Handle implements admission.Handler.
func (h *clusterHolder) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	cluster, old := &clusterv1.Cluster{}, &clusterv1.Cluster{}
	if err := cmp.Or(err, decodeBoth(req, cluster, old)); err != nil {
		// The API server's own validation comes later, and says better what is wrong.
		return admission.Allowed("")
	}
	cluster.Namespace = req.Namespace
	before := cluster.DeepCopy()
	class, err := lookup.ClassOf(ctx, h.live, cluster)
	if err != nil {
		return respond(err)
	}
	if o.old == nil {
		fill.ForgetOriginal(cluster)
	} else {
		fill.Keep(old, cluster, class)
	}

	var warnings admission.Warnings
	if !stored.IsDeleting(cluster) {
		if warnings, err = h.serve(ctx, o, old, cluster, class); err != nil {
			return respond(err)
		}
	}
	if err := applyAddresses(o.new, before, cluster); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return o.patched(req).WithWarnings(warnings...)
}

var claimsPath = field.NewPath("metadata", "annotations").Key(ippoolv1.ClaimsAnnotation).String()

// serve holds a new Cluster that needs addresses, and brings those of one that changes its class along. It refuses what no later object can mend.
func (h *clusterHolder) serve(ctx context.Context, o objects, old, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass) (warnings admission.Warnings, err error) {
	isRebased := o.old != nil && class != nil && cluster.GetClassKey() != old.GetClassKey()
	isNamed := o.old == nil || slices.ContainsFunc([]string{ippoolv1.ClaimsAnnotation, ippoolv1.SkipAnnotation}, func(key string) bool { return cluster.Annotations[key] != old.Annotations[key] })
	if !isNamed && !isRebased && !stored.IsHeld(cluster) && equality.Semantic.DeepEqual(old.Spec.Topology.Workers, cluster.Spec.Topology.Workers) {
		return nil, nil
	}
	all, err := lookup.TemplatesOf(ctx, h.live, cluster, class, h.withPools)
	if err == nil && isRebased && !stored.IsHeld(cluster) {
		err = h.carry(ctx, old, cluster, class, all.Targets)
	}
	if err != nil {
		return nil, err
	}
	// Once its class is there, Cluster API builds a Cluster at once. Nobody can tell yet whether that will name a template.
	isEarly := class == nil && cluster.Spec.Topology.IsDefined() && h.scope.Covers(cluster)
	isUnknown := len(all.Problems) > 0
	if (isNamed || stored.IsHeld(cluster)) && fill.IsNew(cluster) && (len(all.Targets) > 0 || isUnknown || isEarly) {
		for i := 0; i < len(all.Targets) && class != nil; i++ {
			if err := all.Targets[i].CheckSchema(cluster, class, nil); err != nil {
				all.Problems = append(all.Problems, fmt.Errorf("%s: %w", all.Targets[i].Title(), err))
			}
		}
		if fill.Hold(cluster, class, all.Targets); isUnknown && class != nil {
			fill.HoldForUnknown(cluster, class)
		}
	}
	for _, p := range all.Problems {
		if isNamed && !isPartOfMove(cluster, o) && isFinal(p) {
			return nil, refusal("spec.topology.classRef or " + claimsPath + ": " + p.Error())
		}
		warnings = append(warnings, p.Error())
	}
	for _, t := range all.Stamps {
		if text := t.IgnoredOverride(cluster); text != "" {
			warnings = append(warnings, ippoolv1.IPPoolTemplateKind+" "+t.Name+": "+text)
		}
	}
	if class != nil && topology.CheckSkips(cluster, class) != nil {
		warnings = append(warnings, topology.CheckSkips(cluster, class).Error())
	}
	return warnings, nil
}

// carry gives the variables of a Cluster's new class the addresses that it has had under the old one.
func (h *clusterHolder) carry(ctx context.Context, old, cluster *clusterv1.Cluster, class *clusterv1.ClusterClass, targets []fill.Target) error {
	oldClass, err := lookup.ClassOf(ctx, h.live, old)
	if err != nil {
		return err
	}
	before, err := lookup.TemplatesOf(ctx, h.live, old, oldClass, h.withPools)
	for _, t := range targets {
		if err != nil || !t.Lacks(cluster, class) {
			continue
		}
		switch was, unclear := t.Predecessor(old, before.Targets, targets); {
		case unclear != nil:
			return refusal("spec.topology.classRef: " + unclear.Error())
		case was == nil:
		case was.Kind == ippoolv1.IPPoolTemplateKind:
			slice := &ippoolv1.IPSlice{}
			err = client.IgnoreNotFound(h.live.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ippoolv1.StampedName(cluster.Name, was.Name)}, slice))
			layout := provider.ReadSlice(slice).Layout
			layout.Addresses = stored.RangesOf(old, was.Name)
			t.Carry(cluster, class, fill.OfSlice(layout))
		default:
			t.Carry(cluster, class, fill.OfIPs(message.Names(old.Annotations[was.Annotation()])))
		}
	}
	return err
}

// isFinal reports whether a problem is a reason to refuse. A Cluster may be applied before its class and its templates, which would then never come.
func isFinal(err error) bool {
	reason := message.ReasonOf(err)
	return reason != ippoolv1.WaitingForVariablesReason && reason != ippoolv1.TemplateNotFoundReason
}

// applyAddresses makes the changes of a typed Cluster on the request's object.
func applyAddresses(obj *unstructured.Unstructured, before, after *clusterv1.Cluster) error {
	if !maps.Equal(before.Annotations, after.Annotations) {
		obj.SetAnnotations(after.Annotations)
	}
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&after.Spec)
	for _, path := range [][]string{{"topology", "variables"}, {"controlPlaneEndpoint"}} {
		if value, found, _ := unstructured.NestedFieldNoCopy(spec, path...); found && err == nil {
			err = unstructured.SetNestedField(obj.Object, value, append([]string{"spec"}, path...)...)
		}
	}
	return err
}
