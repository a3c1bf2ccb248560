package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

const home = "home"

// server stands in for an API server that has the in-cluster provider's CRDs and some objects.
type server struct {
	client.WithWatch
	catalog *provider.Catalog
	pools   *provider.Pools
}

func crdOf(kind string, scope apiextensionsv1.ResourceScope) apiextensionsv1.CustomResourceDefinition {
	return apiextensionsv1.CustomResourceDefinition{
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: ipamv1.GroupVersion.Group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: strings.ToLower(kind) + "s"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1alpha2", Storage: true}},
		},
		Status: apiextensionsv1.CustomResourceDefinitionStatus{
			Conditions: []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}},
		},
	}
}

func newServer(manifests ...string) server {
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(corev1.AddToScheme, clusterv1.AddToScheme, ipamv1.AddToScheme, ippoolv1.AddToScheme)
	utilruntime.Must(types.AddToScheme(scheme))
	s := server{catalog: provider.FixedCatalog([]apiextensionsv1.CustomResourceDefinition{
		crdOf("InClusterIPPool", apiextensionsv1.NamespaceScoped), crdOf("GlobalInClusterIPPool", apiextensionsv1.ClusterScoped), crdOf("InfobloxIPPool", apiextensionsv1.NamespaceScoped),
	}, nil)}
	objects := fake.NewClientBuilder().WithScheme(scheme)
	var pools []runtime.Object
	for _, manifest := range manifests {
		if obj := object(manifest); s.catalog.Accepts(obj.GroupVersionKind().GroupKind()) {
			pools = append(pools, obj)
		} else {
			objects.WithObjects(obj)
		}
	}
	s.WithWatch = objects.Build()
	s.pools = provider.NewPools(dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), pools...), s, nil, s.catalog)
	return s
}

// object reads a manifest without its apiVersion and namespace. It returns nil for an empty one.
func object(manifest string) *unstructured.Unstructured {
	if manifest == "" {
		return nil
	}
	obj := &unstructured.Unstructured{}
	utilruntime.Must(utilyaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "…/", "ippool.cluster.x-k8s.io/")), &obj.Object))
	switch kind := obj.GetKind(); {
	case kind == "IPAddress", kind == provider.ClaimKind:
		obj.SetAPIVersion(ipamv1.GroupVersion.String())
	case strings.HasPrefix(kind, "IP"):
		obj.SetAPIVersion(ippoolv1.GroupVersion.String())
	case strings.HasSuffix(kind, "IPPool"):
		obj.SetAPIVersion(ipamv1.GroupVersion.Group + "/v1alpha2")
	default:
		obj.SetAPIVersion(clusterv1.GroupVersion.String())
	}
	if !strings.HasPrefix(obj.GetKind(), "Global") {
		obj.SetNamespace(home)
	}
	return obj
}

// write is a request. It creates the object if there is no old one, and deletes the old one if there is no object.
type write struct {
	old, object, by string
	dryRun          bool
}

// answer is a webhook's response, and the object as it would be stored.
type answer struct {
	Refusal  string
	Warnings []string
	Object   *unstructured.Unstructured
}

func (w write) to(handler admission.Handler) answer {
	raw := func(manifest string) (out runtime.RawExtension) {
		if obj := object(manifest); obj != nil {
			out.Raw, _ = obj.MarshalJSON()
		}
		return out
	}
	req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Namespace: home, Object: raw(w.object), OldObject: raw(w.old), DryRun: &w.dryRun, Options: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"fieldManager":%q}`, w.by)},
	}}
	response := handler.Handle(context.Background(), req)
	if !response.Allowed {
		return answer{Refusal: response.Result.Message}
	}
	a := answer{Warnings: response.Warnings, Object: object(w.object)}
	if len(response.Patches) > 0 {
		operations, _ := json.Marshal(response.Patches) //nolint:errchkjson // They were made from JSON.
		patch, _ := jsonpatch.DecodePatch(operations)
		patched, err := patch.Apply(req.Object.Raw)
		utilruntime.Must(cmp.Or(err, a.Object.UnmarshalJSON(patched)))
	}
	return a
}

func refuse(text string) OmegaMatcher {
	return HaveField("Refusal", ContainSubstring(text))
}

func admit(matchers ...OmegaMatcher) OmegaMatcher {
	return And(append([]OmegaMatcher{HaveField("Refusal", BeEmpty())}, matchers...)...)
}

func warn(text string) OmegaMatcher {
	return admit(HaveField("Warnings", ContainElement(ContainSubstring(text))))
}

func withAnnotation(key string) OmegaMatcher {
	return HaveField("Object.GetAnnotations()", HaveKey(key))
}

func withField(value string, path ...string) OmegaMatcher {
	return WithTransform(func(a answer) string {
		text, _, _ := unstructured.NestedString(a.Object.Object, path...)
		return text
	}, Equal(value))
}

// rules has what a webhook is to answer, by the rule that says so.
type rules map[string]struct {
	write
	want OmegaMatcher
}

func (r rules) check(t *testing.T, handler admission.Handler) {
	t.Helper()
	for rule, c := range r {
		t.Run(rule, func(t *testing.T) { NewWithT(t).Expect(c.to(handler)).To(c.want) })
	}
}

const (
	concretePool = `{kind: InClusterIPPool, metadata: {name: range, uid: pool}, spec: {addresses: [10.0.0.10-10.0.0.19], prefix: 24}}`
	onConcrete   = `poolRef: {apiGroup: ipam.cluster.x-k8s.io, kind: InClusterIPPool, name: range}`
)

func ippoolOn(kind, name, more string) string {
	return `{kind: IPPool, metadata: {name: ` + name + `}, spec: {providerRef: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: ` + kind + `, name: range}, ` + more + `}}`
}

func claimWith(metadata, spec string) string {
	return `{kind: IPAddressClaim, metadata: {name: node, ` + metadata + `}, spec: {` + spec + `}}`
}
