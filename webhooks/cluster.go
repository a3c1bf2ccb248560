package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// One handler serves two webhooks. The first fails closed, and is for the Clusters that are known to need the manager:
// a new one that names templates itself, and a held one that an update would unpause. The second fails open, since it
// is asked about every Cluster with a class. Cluster API then refuses one that lacks a required variable.

// +kubebuilder:webhook:name=hold-cluster.ippool.cluster.x-k8s.io,path=/hold-cluster,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=create;update,admissionReviewVersions=v1
// +kubebuilder:webhook:name=keep-cluster.ippool.cluster.x-k8s.io,path=/keep-cluster,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=create;update,admissionReviewVersions=v1

// clusterHolder holds a new Cluster until it has the addresses of its IPAddressClaimTemplates, and then keeps them on it.
// It reads from the API server, since a class and its templates often come in the same manifest as the Cluster.
type clusterHolder struct {
	live client.Reader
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
	if o.old == nil {
		claims.ForgetOriginal(cluster)
	} else {
		var newClass *clusterv1.ClusterClass
		if cluster.GetClassKey() != old.GetClassKey() {
			// Cluster API refuses a class that cannot be read.
			newClass, _ = lookup.ClassOf(ctx, h.live, cluster)
		}
		claims.Keep(old, cluster, newClass)
	}

	var warnings admission.Warnings
	named := o.old == nil || cluster.Annotations[ippoolv1.ClaimsAnnotation] != old.Annotations[ippoolv1.ClaimsAnnotation]
	if !stored.IsDeleting(cluster) && (named || claims.IsHeld(cluster)) {
		problems, err := h.hold(ctx, cluster)
		if err != nil {
			return respond(err)
		}
		for _, p := range problems {
			if named && !isPartOfMove(cluster, o) && isFinal(p, o.fieldManager) {
				return respond(refusal(claimsPath + ": " + p.Error()))
			}
			warnings = append(warnings, p.Error())
		}
	}
	if err := applyAddresses(o.new, before, cluster); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return o.patched(req).WithWarnings(warnings...)
}

var claimsPath = field.NewPath("metadata", "annotations").Key(ippoolv1.ClaimsAnnotation).String()

// hold returns what is in the way of the Cluster's addresses, and holds it if it is new and needs any.
func (h *clusterHolder) hold(ctx context.Context, cluster *clusterv1.Cluster) (problems []error, err error) {
	class, err := lookup.ClassOf(ctx, h.live, cluster)
	if err != nil {
		return nil, err
	}
	keys, err := claims.TemplatesOf(cluster, class)
	if err != nil {
		problems = append(problems, err)
	}
	var templates []*claims.Template
	for _, key := range keys {
		switch t, err := lookup.ClaimTemplate(ctx, h.live, key, cluster, class); {
		case message.IsProblem(err):
			problems = append(problems, fmt.Errorf("IPAddressClaimTemplate %s: %w", key.Name, err))
		case err != nil:
			return nil, err
		default:
			templates = append(templates, t)
		}
	}
	if err := claims.CheckTogether(templates); err != nil {
		problems = append(problems, err)
	}
	if len(keys)+len(problems) > 0 && claims.IsNew(cluster) {
		if claims.Hold(cluster, class, templates); len(templates) < len(keys) && class != nil {
			claims.HoldForUnknown(cluster, class)
		}
	}
	return problems, nil
}

// isFinal reports whether a problem is a reason to refuse. GitOps tools apply a Cluster before its templates, which would then never come.
func isFinal(err error, fieldManager string) bool {
	reason := message.ReasonOf(err)
	return reason != ippoolv1.WaitingForVariablesReason && (reason != ippoolv1.TemplateNotFoundReason || !objectmeta.IsGitOps(fieldManager))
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
