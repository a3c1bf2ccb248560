package webhooks

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// access keeps the manager from lending its rights: it does to a pool only what the requester could do.
type access struct {
	client  client.Client
	catalog *provider.Catalog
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
