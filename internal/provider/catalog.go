package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	toolscache "k8s.io/client-go/tools/cache"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

const (
	ipamGroup   = "ipam.cluster.x-k8s.io"
	metal3Group = "ipam.metal3.io"

	kindIndex = "provider.kind"
)

// notPools are the kinds that share a group with pools.
var notPools = []string{"ipaddress", "ipaddressclaim", "ipclaim", "infobloxinstance", "netboxnetwork", "unifiinstance"}

// Kind is a custom resource's kind, as its CRD describes it.
type Kind struct {
	schema.GroupKind
	// Resource is at the storage version. A write through any other version can lose fields.
	Resource      schema.GroupVersionResource
	ClusterScoped bool
	// Discoverable, Moves and MovesHierarchy are clusterctl's labels on the CRD.
	Discoverable, Moves, MovesHierarchy bool
	// LabelledAt is the last time that the CRD may have got one of those labels, or zero.
	LabelledAt time.Time
}

// KindOf describes the kind that a CRD defines, and reports whether the API server serves it yet.
func KindOf(crd *apiextensionsv1.CustomResourceDefinition) (Kind, bool) {
	version, err := apihelpers.GetCRDStorageVersion(crd)
	has := func(label string) bool { _, ok := crd.Labels[label]; return ok }
	return Kind{
		GroupKind:      schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
		Resource:       schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural},
		ClusterScoped:  crd.Spec.Scope == apiextensionsv1.ClusterScoped,
		Discoverable:   has(clusterctlv1.ClusterctlLabel),
		Moves:          has(clusterctlv1.ClusterctlMoveLabel),
		MovesHierarchy: has(clusterctlv1.ClusterctlMoveHierarchyLabel),
		LabelledAt:     objectmeta.LabelledAt(crd),
	}, err == nil && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

// GroupVersionKind returns the kind at its storage version.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return k.WithVersion(k.Resource.Version)
}

// CRDName returns the name of the kind's CRD.
func (k Kind) CRDName() string {
	return k.Resource.GroupResource().String()
}

// Scoped returns the namespace that a pool of this kind is in when it is named from the given one.
func (k Kind) Scoped(namespace string) string {
	if k.ClusterScoped {
		return ""
	}
	return namespace
}

// RefError says why an IPPool's providerRef or a template's provider names no kind of pool.
type RefError struct {
	// NotInstalled is true if installing a provider would put it right.
	NotInstalled bool
	// Field is the field to change, apiVersion or kind, and Detail says how.
	Field, Detail string
}

func (e *RefError) Error() string {
	return e.Field + ": " + e.Detail
}

// Catalog looks kinds up in the CRDs.
type Catalog struct {
	// crds returns the CRDs that have the key of lookupKey, or all for an empty key.
	crds   func(ctx context.Context, key string) ([]*apiextensionsv1.CustomResourceDefinition, error)
	groups []string
}

func lookupKey(name schema.GroupKind) string {
	return strings.ToLower(name.String())
}

func lookupKeyOf(crd *apiextensionsv1.CustomResourceDefinition) string {
	return lookupKey(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
}

// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch

// NewCatalog returns a catalog of the cached CRDs. It accepts pools in Cluster API's and Metal3's IPAM groups,
// and those that extraGroups names by their group or as Kind.group.
func NewCatalog(ctx context.Context, c cluster.Cluster, extraGroups []string) (*Catalog, error) {
	informer, err := c.GetCache().GetInformer(ctx, &apiextensionsv1.CustomResourceDefinition{}, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching CRDs: %w", err)
	}
	// Every event has its kind looked up. The index is read directly, because the cache's List copies each CRD.
	crds, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, errors.New("watching CRDs: the cache's informer has no index")
	}
	err = crds.AddIndexers(toolscache.Indexers{kindIndex: func(obj any) ([]string, error) {
		return []string{"", lookupKeyOf(obj.(*apiextensionsv1.CustomResourceDefinition))}, nil
	}})
	if err != nil {
		return nil, fmt.Errorf("indexing CRDs: %w", err)
	}
	catalog := FixedCatalog(nil, extraGroups)
	catalog.crds = func(ctx context.Context, key string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
		if !crds.HasSynced() && !toolscache.WaitForCacheSync(ctx.Done(), crds.HasSynced) {
			return nil, ctx.Err()
		}
		objects, err := crds.GetIndexer().ByIndex(kindIndex, key)
		found := make([]*apiextensionsv1.CustomResourceDefinition, len(objects))
		for i, obj := range objects {
			found[i] = obj.(*apiextensionsv1.CustomResourceDefinition)
		}
		return found, err
	}
	return catalog, nil
}

// FixedCatalog is NewCatalog for CRDs that were read once.
func FixedCatalog(crds []apiextensionsv1.CustomResourceDefinition, extraGroups []string) *Catalog {
	byKey := map[string][]*apiextensionsv1.CustomResourceDefinition{}
	for i := range crds {
		for _, key := range []string{"", lookupKeyOf(&crds[i])} {
			byKey[key] = append(byKey[key], &crds[i])
		}
	}
	return &Catalog{
		groups: append([]string{ipamGroup, metal3Group}, extraGroups...),
		crds: func(_ context.Context, key string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
			return byKey[key], nil
		},
	}
}

// ParseGroups cleans up a list of API groups and of kinds, written Kind.group, as an operator typed it.
// The two are not told apart here, since a group may be typed in any letter case.
func ParseGroups(typed []string) ([]string, error) {
	var groups []string
	for _, entry := range typed {
		for group := range strings.FieldsSeq(strings.ToLower(entry)) {
			if len(validation.IsDNS1123Subdomain(group)) > 0 || !strings.Contains(group, ".") {
				return nil, fmt.Errorf("%q is no API group: write one such as ipam.example.com, or a kind such as VendorPool.example.com, without a version", entry)
			}
			if group == ippoolv1.GroupVersion.Group {
				return nil, fmt.Errorf("%s is Cluster API's own group and has no provider's pools: leave it out", group)
			}
			if !slices.Contains(groups, group) {
				groups = append(groups, group)
			}
		}
	}
	return groups, nil
}

// Lookup returns the kind of that name, whatever its letter case, and whether it is installed.
func (c *Catalog) Lookup(ctx context.Context, name schema.GroupKind) (Kind, bool, error) {
	if name.Empty() {
		return Kind{}, false, nil
	}
	crds, err := c.crds(ctx, lookupKey(name))
	if err != nil {
		return Kind{}, false, fmt.Errorf("looking for the CRD of %s: %w", name, err)
	}
	for _, crd := range crds {
		if kind, served := KindOf(crd); served {
			return kind, true, nil
		}
	}
	return Kind{}, false, nil
}

// PoolKinds returns the kinds of pool that are installed.
func (c *Catalog) PoolKinds(ctx context.Context) ([]Kind, error) {
	crds, err := c.crds(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	var kinds []Kind
	for _, crd := range crds {
		if kind, served := KindOf(crd); served && c.Accepts(kind.GroupKind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// Accepts reports whether a kind of that name would be a pool.
func (c *Catalog) Accepts(name schema.GroupKind) bool {
	kind := strings.ToLower(name.Kind)
	switch {
	case name.Group == ippoolv1.GroupVersion.Group, slices.Contains(notPools, kind):
		return false
	case slices.Contains(c.groups, lookupKey(name)):
		return true
	case name.Group != ipamGroup && strings.HasSuffix(name.Group, "."+ippoolv1.GroupVersion.Group):
		// These groups are mostly machines, their pools and their templates.
		return slices.Contains(c.groups, name.Group) && (strings.HasSuffix(kind, "ippool") || strings.HasSuffix(kind, "addresspool"))
	default:
		return slices.Contains(c.groups, name.Group)
	}
}

// IsSurelyPool reports whether a kind is a pool by more than its group, which may have other kinds too.
func (c *Catalog) IsSurelyPool(name schema.GroupKind) bool {
	kind := strings.ToLower(name.Kind)
	return c.Accepts(name) && (slices.Contains(c.groups, lookupKey(name)) || strings.HasSuffix(kind, "pool") && !strings.HasSuffix(kind, "machinepool"))
}

// Pool returns the pool kind of that name, or a *RefError if there is none.
func (c *Catalog) Pool(ctx context.Context, name schema.GroupKind) (Kind, error) {
	if !c.Accepts(name) && !slices.Contains(c.groups, name.Group) {
		return Kind{}, &RefError{Field: "apiVersion", Detail: fmt.Sprintf(
			"%s is no pool: name a provider's pool in one of %s, or add its kind or group to the manager's --pool-groups",
			name, strings.Join(c.groups, ", "))}
	}
	if !c.Accepts(name) {
		return Kind{}, &RefError{Field: "kind", Detail: fmt.Sprintf(
			"%s is no pool: name a provider's pool, such as an InClusterIPPool, or if it is one, add %s to the manager's --pool-groups", name.Kind, name)}
	}
	kind, installed, err := c.Lookup(ctx, name)
	switch {
	case err != nil:
		return Kind{}, err
	case !installed:
		return Kind{}, &RefError{NotInstalled: true, Field: "kind", Detail: fmt.Sprintf(
			"no CRD defines %s in the group %s: install its provider, or check the spelling", name.Kind, name.Group)}
	case kind.Kind != name.Kind:
		return Kind{}, &RefError{Field: "kind", Detail: fmt.Sprintf(
			"%s is in the wrong letter case: write kind %s", name.Kind, kind.Kind)}
	}
	return kind, nil
}

// NamespacedPool is Pool for the kinds that a template can stamp.
func (c *Catalog) NamespacedPool(ctx context.Context, name schema.GroupKind) (Kind, error) {
	kind, err := c.Pool(ctx, name)
	if kind.ClusterScoped {
		return Kind{}, &RefError{Field: "kind", Detail: name.Kind + " is cluster-scoped, so a Cluster cannot own one: name a namespaced kind, such as InClusterIPPool"}
	}
	return kind, err
}
