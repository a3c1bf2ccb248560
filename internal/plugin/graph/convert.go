package graph

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// NeedsMore reports whether an Object of a kind takes more than the metadata.
func NeedsMore(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{ClusterKind, ClassKind, MachineKind, provider.IPPoolGroupKind}, kind) || hasFixedSpec(kind)
}

// hasFixedSpec is true of claims and addresses, and by convention of the providers' templates.
func hasFixedSpec(kind schema.GroupKind) bool {
	if kind.Group == ipamv1.GroupVersion.Group {
		return kind.Kind == "IPAddress" || kind == provider.ClaimGroupKind
	}
	return kind.Group != clusterv1.GroupVersion.Group && strings.HasSuffix(kind.Kind, clusterv1.TemplateSuffix)
}

// ObjectOf reads an object of a kind that NeedsMore.
func ObjectOf(kind provider.Kind, whole *unstructured.Unstructured) (Object, error) {
	var metadata metav1.PartialObjectMetadata
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &metadata); err != nil {
		return Object{}, err
	}
	o := Object{Kind: kind, ObjectMeta: metadata.ObjectMeta}
	var err error
	switch kind.GroupKind {
	case ClusterKind:
		err = readAs(whole, o.readCluster)
	case ClassKind:
		err = cmp.Or(readAs(whole, o.readClass), o.readSpec(whole))
	case MachineKind:
		err = readAs(whole, func(m *clusterv1.Machine) { o.Provisioning = !m.Status.NodeRef.IsDefined() })
	case provider.IPPoolGroupKind:
		err = readAs(whole, func(p *ippoolv1.IPPool) { o.Spec = fmt.Sprint(provider.NamedPool(p), p.Spec.ClusterName) })
	default:
		err = o.readSpec(whole)
	}
	return o, err
}

func (o *Object) readSpec(whole *unstructured.Unstructured) error {
	spec, err := json.Marshal(whole.Object["spec"])
	o.Spec = string(spec)
	return err
}

func readAs[T any](whole *unstructured.Unstructured, read func(*T)) error {
	var typed T
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &typed)
	read(&typed)
	return err
}

func (o *Object) readCluster(cluster *clusterv1.Cluster) {
	o.Cluster = new(observe.ClusterOf(cluster))
	if cluster.Spec.Topology.IsDefined() {
		o.Class = cluster.GetClassKey()
	}
	done, conditions := cluster.Status.Initialization, cluster.Status.Conditions
	o.Provisioning = !ptr.Deref(done.InfrastructureProvisioned, false) || !meta.IsStatusConditionTrue(conditions, clusterv1.ClusterControlPlaneInitializedCondition) ||
		cluster.Spec.ControlPlaneRef.IsDefined() && !ptr.Deref(done.ControlPlaneInitialized, false)
	for _, condition := range []string{clusterv1.ScalingUpCondition, clusterv1.ScalingDownCondition, clusterv1.RollingOutCondition, clusterv1.RemediatingCondition} {
		if meta.IsStatusConditionTrue(conditions, condition) {
			o.Changing = condition
		}
	}
}

func (o *Object) readClass(class *clusterv1.ClusterClass) {
	spec := class.Spec
	refs := []clusterv1.ClusterClassTemplateReference{spec.Infrastructure.TemplateRef, spec.ControlPlane.TemplateRef, spec.ControlPlane.MachineInfrastructure.TemplateRef}
	for _, workers := range spec.Workers.MachineDeployments {
		refs = append(refs, workers.Infrastructure.TemplateRef, workers.Bootstrap.TemplateRef)
	}
	for _, workers := range spec.Workers.MachinePools {
		refs = append(refs, workers.Infrastructure.TemplateRef, workers.Bootstrap.TemplateRef)
	}
	for _, ref := range refs {
		if id := (Identity{ref.GroupVersionKind().GroupKind(), class.Namespace, ref.Name}); ref.IsDefined() && !slices.Contains(o.Templates, id) {
			o.Templates = append(o.Templates, id)
		}
	}
}
