package claims

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

var namesInValue = regexp.MustCompile(`\{\{\s*\.(cluster\.name|cluster\.namespace|claim\.name)\s*\}\}`)

// render puts a claim's names into labels or annotations. Any other text stays as it is.
func render(values map[string]string, cluster metav1.Object, claim string) map[string]string {
	names, out := map[string]string{".cluster.name": cluster.GetName(), ".cluster.namespace": cluster.GetNamespace(), ".claim.name": claim}, map[string]string{}
	for key, value := range values {
		out[key] = namesInValue.ReplaceAllStringFunc(value, func(name string) string { return names[strings.TrimSpace(strings.Trim(name, "{}"))] })
	}
	return out
}

func checkMetadata(t *Template, path *field.Path) field.ErrorList {
	sample, metadata := &metav1.ObjectMeta{Namespace: "a", Name: "a"}, t.Spec.Metadata
	errs := slices.Concat(metavalidation.ValidateLabels(render(metadata.Labels, sample, "a"), path.Child("labels")),
		apivalidation.ValidateAnnotations(metadata.Annotations, path.Child("annotations")))
	for i, values := range []map[string]string{metadata.Labels, metadata.Annotations} {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			switch at := path.Child([]string{"labels", "annotations"}[i]).Key(key); {
			case key == clusterv1.ClusterNameLabel, key == clusterv1.PausedAnnotation, strings.HasPrefix(key, ippoolv1.ManagedValue+"/"):
				errs = append(errs, field.Forbidden(at, "the manager sets this key: remove it"))
			case key == provider.HostnameAnnotation && !namesInValue.MatchString(values[key]):
				errs = append(errs, field.Invalid(at, values[key], "claims with one hostname get one IP: put {{ .claim.name }} and {{ .cluster.namespace }} into it"))
			}
		}
	}
	return errs
}

// New returns a claim for a Cluster. It lacks the label with the Cluster's name, since providers skip the claims of a paused Cluster.
func New(t *Template, cluster *clusterv1.Cluster, pool *provider.Pool, want Claim) *ipamv1.IPAddressClaim {
	claim := &ipamv1.IPAddressClaim{Spec: ipamv1.IPAddressClaimSpec{PoolRef: t.Spec.PoolRef}, ObjectMeta: metav1.ObjectMeta{
		Namespace: cluster.Namespace, Name: want.Name, OwnerReferences: []metav1.OwnerReference{objectmeta.OwnedBy(cluster)},
		Labels: render(t.Spec.Metadata.Labels, cluster, want.Name), Annotations: render(t.Spec.Metadata.Annotations, cluster, want.Name),
	}}
	claim.Labels[ippoolv1.ClaimTemplateLabel] = t.Name
	if filter, ok := cluster.Labels[clusterv1.WatchLabel]; ok {
		claim.Labels[clusterv1.WatchLabel] = filter
	}
	if want.Pin.IsValid() {
		claim.Annotations[ippoolv1.AddressAnnotation] = want.Pin.String()
	}
	if pool.KeysOnHostname && claim.Annotations[provider.HostnameAnnotation] == "" {
		claim.Annotations[provider.HostnameAnnotation] = strings.TrimSuffix(want.Name+"."+cluster.Namespace+"."+pool.DNSZone, ".")
	}
	return claim
}
