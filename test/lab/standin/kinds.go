package standin

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

// The kinds of the stand-in IPAM provider.
const (
	LazyPool       = "LazyIPPool"
	GlobalLazyPool = "GlobalLazyIPPool"
	// LeakyPool stands in for a provider such as Nutanix's, which reserves an IP in its own system before each attempt
	// to create an IPAddress, and tries again even if the claim is paused. Its system is the pool's status.reserved.
	LeakyPool = "LeakyIPPool"
)

var (
	infrastructure   = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1"}
	clusterKind      = infrastructure.WithKind("StandInCluster")
	machineKind      = infrastructure.WithKind("StandInMachine")
	machinePoolKind  = infrastructure.WithKind("StandInMachinePool")
	controlPlaneKind = schema.GroupVersionKind{Group: "controlplane.cluster.x-k8s.io", Version: "v1", Kind: "StandInControlPlane"}
	configKind       = schema.GroupVersionKind{Group: "bootstrap.cluster.x-k8s.io", Version: "v1", Kind: "StandInConfig"}
	ipam             = schema.GroupVersion{Group: ipamv1.GroupVersion.Group, Version: "v1alpha2"}
)

// CRDs returns the definitions of the stand-in kinds.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	crds := []*apiextensionsv1.CustomResourceDefinition{CRD(ipam.WithKind(LazyPool)), CRD(ipam.WithKind(GlobalLazyPool)), CRD(ipam.WithKind(LeakyPool))}
	for _, kind := range []schema.GroupVersionKind{clusterKind, machineKind, machinePoolKind, controlPlaneKind, configKind} {
		crds = append(crds, CRD(kind), CRD(kind.GroupVersion().WithKind(kind.Kind+"Template")))
	}
	return crds
}

// CRD defines a kind with no schema and no status subresource, so that a manifest can state any status.
// A kind that starts with Global is cluster-scoped.
func CRD(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	plural, scope := strings.ToLower(kind.Kind)+"s", apiextensionsv1.NamespaceScoped
	if strings.HasPrefix(kind.Kind, "Global") {
		scope = apiextensionsv1.ClusterScoped
	}
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group, Labels: map[string]string{clusterv1.GroupVersion.String(): kind.Version}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}
}

func newObject(kind schema.GroupVersionKind) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	return obj
}
