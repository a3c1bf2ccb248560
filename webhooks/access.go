package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// +kubebuilder:webhook:name=access.ippool.cluster.x-k8s.io,path=/access-ippool,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippools,verbs=create;update,admissionReviewVersions=v1
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// access keeps the manager from lending its rights: it does to a pool only what the requester could do.
type access struct {
	client  client.Client
	catalog *provider.Catalog
}

// Handle admits a write to an IPPool that steers its pool only from somebody who may patch that pool.
func (a *access) Handle(ctx context.Context, req admission.Request) admission.Response {
	ippool, old := &ippoolv1.IPPool{}, &ippoolv1.IPPool{}
	if err := decodeBoth(req, ippool, old); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if equality.Semantic.DeepEqual(old.Spec, ippool.Spec) && maps.Equal(steering(old), steering(ippool)) {
		return admission.Allowed("")
	}
	ref := ippool.Spec.ProviderRef
	if req.OldObject.Raw == nil && !isCopy(ippool) && !a.catalog.Accepts(ref.GroupKind()) {
		// The validation refuses it, and says better why.
		return admission.Allowed("")
	}
	return respond(a.check(ctx, req, right{verb: "patch", kind: ref.GroupKind(), namespace: req.Namespace, name: ref.Name},
		"spec.providerRef: creating an IPPool, or changing its spec, pause or marks,"))
}

// steering returns the annotations by which an IPPool pauses, holds or releases its pool.
func steering(ippool *ippoolv1.IPPool) map[string]string {
	annotations := maps.Clone(ippool.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key != clusterv1.PausedAnnotation && key != clusterctlv1.DeleteForMoveAnnotation && key != clusterctlv1.BlockMoveAnnotation &&
			!strings.HasPrefix(key, ippoolv1.ManagedValue+"/")
	})
	return annotations
}

// right is a verb on pools. An empty namespace stands for all of them, and an empty name for every pool.
type right struct {
	verb            string
	kind            schema.GroupKind
	namespace, name string
}

// check returns a refusal, which starts with subject, unless the requester has the right.
func (a *access) check(ctx context.Context, req admission.Request, r right, subject string) error {
	kind, installed, err := a.catalog.Lookup(ctx, r.kind)
	if err != nil {
		return err
	}
	resource, namespace := kind.Resource, kind.Scoped(r.namespace)
	if !installed {
		// It may yet turn out to be cluster-scoped.
		resource, _ = meta.UnsafeGuessKindToResource(r.kind.WithVersion(""))
		namespace = ""
	}

	user := req.UserInfo
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, Groups: user.Groups, UID: user.UID, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: r.verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace, Name: r.name},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := a.client.Create(ctx, review); err != nil {
		return fmt.Errorf("checking the requester's rights: %w", err)
	}
	if review.Status.Allowed {
		return nil
	}
	where := "in namespace " + namespace
	if !installed {
		where = "across the cluster, as long as no CRD defines that kind (check its spelling)"
	} else if namespace == "" {
		where = "across the cluster"
	}
	return refusal(fmt.Sprintf("%s needs the right to %s %s %s, and %s lacks it: ask an administrator for it",
		subject, r.verb, strings.TrimSpace(resource.GroupResource().String()+" "+r.name), where, user.Username))
}

// decodeBoth reads a request's object, and the stored one if there is one.
func decodeBoth(req admission.Request, obj, old client.Object) error {
	err := json.Unmarshal(req.Object.Raw, obj)
	if err == nil && len(req.OldObject.Raw) > 0 {
		err = json.Unmarshal(req.OldObject.Raw, old)
	}
	return err
}

// refusal is an error that the requester must fix.
type refusal string

func (r refusal) Error() string { return string(r) }

func respond(err error) admission.Response {
	if _, refused := errors.AsType[refusal](err); refused {
		return admission.Denied(err.Error())
	} else if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Allowed("")
}
