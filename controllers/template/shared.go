package template

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
	"github.com/cluster-api-ippool/ippool/controllers/template/stamp"
)

// shared is what all the reconcilers here read with.
type shared struct {
	Options
	client   client.Client
	live     client.Reader
	slices   *sliceStore
	recorder events.EventRecorder
}

// parse returns a template and its kind, or a *stamp.Problem if nothing can be stamped from it.
func (s *shared) parse(ctx context.Context, template *ippoolv1.IPPoolTemplate) (*stamp.Template, provider.Kind, error) {
	t, invalid := stamp.Parse(template)
	if len(invalid) > 0 {
		return nil, provider.Kind{}, stamp.Problemf(ippoolv1.InvalidTemplateReason, "%.2000s.", invalid.ToAggregate())
	}
	kind, err := s.Catalog.NamespacedPool(ctx, template.Spec.Provider.GroupKind())
	if refErr, ok := errors.AsType[*provider.RefError](err); ok {
		return nil, kind, stamp.Problemf(reasonOfKind(refErr), "spec.provider.%v.", refErr)
	}
	return t, kind, err
}

func reasonOfKind(err *provider.RefError) string {
	if err.NotInstalled {
		return ippoolv1.KindNotInstalledReason
	}
	return ippoolv1.InvalidTemplateReason
}

// allows reports whether the Clusters of a namespace may use a template.
func (s *shared) allows(ctx context.Context, template *ippoolv1.IPPoolTemplate, namespace string) (bool, error) {
	if namespace == template.Namespace || template.Spec.AllowedNamespaces == nil {
		return namespace == template.Namespace, nil
	}
	ns := &corev1.Namespace{}
	if err := s.client.Get(ctx, client.ObjectKey{Name: namespace}, ns, client.UnsafeDisableDeepCopy); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(template.Spec.AllowedNamespaces)
	return err == nil && selector.Matches(labels.Set(ns.Labels)), nil
}

// clustersOf returns a class's Clusters, which belong to the cache.
func (s *shared) clustersOf(ctx context.Context, class client.Object) ([]clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	err := s.client.List(ctx, &clusters, client.MatchingFields{classIndex: client.ObjectKeyFromObject(class).String()}, client.UnsafeDisableDeepCopy)
	return clusters.Items, err
}

// templateOf returns the template that an object was stamped from, or the zero key.
func templateOf(obj metav1.Object) client.ObjectKey {
	labels := obj.GetLabels()
	return client.ObjectKey{Namespace: labels[ippoolv1.TemplateNamespaceLabel], Name: labels[ippoolv1.TemplateLabel]}
}
