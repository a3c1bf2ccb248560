package recovery

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Side is one namespace in one management cluster.
type Side struct {
	Namespace string
	// Objects are those of the kinds that clusterctl lists, and the ClusterClasses in other namespaces that its Clusters use.
	Objects []Object
	Pools   []facts.Facts
}

// Object is an object of any kind.
type Object struct {
	Kind provider.Kind
	metav1.ObjectMeta
	// Shared is true for a ClusterClass that is in another namespace, or that a Cluster in another namespace uses.
	Shared bool
	// Cluster is set for a Cluster.
	Cluster *facts.Cluster

	// partOf is set by moving, to the Cluster among the object's owners and theirs.
	partOf string
}

// String returns the kind and the name.
func (o Object) String() string {
	return o.Kind.Kind + " " + o.Name
}

// identity is what an object has in common with its copy.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (o Object) identity() identity {
	return identity{o.Kind.GroupKind, o.Namespace, o.Name}
}

func (o Object) isClass() bool {
	return o.Kind.Group == clusterv1.GroupVersion.Group && o.Kind.Kind == clusterv1.ClusterClassKind
}

// rank orders deletions: the lowest goes first.
type rank struct {
	tier int
	// height is the negative length of the longest chain of owners.
	height int
	// cluster names the Cluster that the object is or belongs to.
	cluster string
	// fate is what the object means for its dependents.
	fate facts.Movability
}

const (
	// clusterTier comes after all ordinary objects, since a Cluster's pause keeps providers from destroying its machines.
	clusterTier = iota + 1
	// classTier has a ClusterClass and what it owns. It cannot be deleted while a Cluster uses it.
	classTier
)

// moving returns the objects that clusterctl copies and then deletes, each before its owners.
func (s Side) moving() []Object {
	byUID := make(map[types.UID]Object, len(s.Objects))
	for _, o := range s.Objects {
		byUID[o.UID] = o
	}
	clusters := s.clusters(func(facts.Cluster) bool { return true })
	ranks := map[types.UID]*rank{}
	var rankOf func(Object) *rank
	rankOf = func(o Object) *rank {
		if r, known := ranks[o.UID]; known || o.Shared {
			return r
		}
		// This ends a loop of owners.
		ranks[o.UID] = nil
		r := &rank{}
		for _, ref := range o.OwnerReferences {
			owner, found := byUID[ref.UID]
			if !found || rankOf(owner) == nil {
				return nil
			}
			r.cluster, r.fate = cmp.Or(r.cluster, rankOf(owner).cluster), max(r.fate, rankOf(owner).fate)
			if r.height = min(r.height, rankOf(owner).height-1); rankOf(owner).tier == classTier {
				r.tier = classTier
			}
		}
		switch {
		case o.Cluster != nil:
			r.tier, r.cluster = clusterTier, o.Name
		case o.isClass():
			r.tier = classTier
		case o.Kind.Kind == "Secret" && slices.ContainsFunc(clusters, func(c Object) bool { return isSecretOf(c, o) }):
			r.fate = facts.Carried
		}
		switch r.fate = r.fate.Through(o.Kind, o.Labels); {
		case r.fate != facts.StaysBehind:
		case stored.AnnotatedForMove(&o):
			// Its label may have gone since clusterctl began to delete it.
			r.fate = facts.NeedsLabel
		default:
			return nil
		}
		ranks[o.UID] = r
		return r
	}
	moving := slices.DeleteFunc(slices.Clone(s.Objects), func(o Object) bool { return rankOf(o) == nil })
	for i := range moving {
		moving[i].partOf = ranks[moving[i].UID].cluster
	}
	slices.SortStableFunc(moving, func(a, b Object) int {
		return cmp.Or(cmp.Compare(ranks[a.UID].tier, ranks[b.UID].tier), cmp.Compare(ranks[a.UID].height, ranks[b.UID].height))
	})
	return moving
}

// copies is moving for a target. It leaves out the pools, IPPools and classes that were there before, as GitOps may have made them.
func (s Side) copies() []Object {
	own := map[types.UID]bool{}
	for _, f := range s.Pools {
		x := facts.NewIndex(f)
		if f.Pool != nil {
			own[f.Pool.UID] = !x.Marker.Standby
		}
		if ns := x.Namespace(s.Namespace); ns != nil && ns.IPPool != nil {
			own[ns.IPPool.UID] = !ns.Ledger.IsForeign()
		}
	}
	s.Objects = slices.Clone(s.Objects)
	for i := range s.Objects {
		o := &s.Objects[i]
		o.Shared = o.Shared || o.isClass() && !stored.IsPaused(o)
	}
	return filter(s.moving(), func(o Object) bool { return !own[o.UID] })
}

// isSurelyCopy reports whether one of copies shows that clusterctl has written it. GitOps may have made any other.
func isSurelyCopy(o Object) bool {
	isPoolOrIPPool := stored.HasAnnotation(&o, ippoolv1.MarkerAnnotation) || stored.HasAnnotation(&o, ippoolv1.LedgerAnnotation)
	return o.Cluster != nil && o.Cluster.PausedByClusterctl || o.isClass() || isPoolOrIPPool || stored.PausedByUs(&o) || stored.AnnotatedForMove(&o)
}

// isSecretOf reports whether a Secret without an owner moves with a Cluster because of its name.
func isSecretOf(cluster, o Object) bool {
	name, _, err := secret.ParseSecretName(o.Name)
	return err == nil && name == cluster.Name && len(o.OwnerReferences) == 0
}

func (s Side) where(test func(Object) bool) []Object {
	return filter(s.Objects, test)
}

func (s Side) clusters(test func(facts.Cluster) bool) []Object {
	return s.where(func(o Object) bool { return o.Cluster != nil && test(*o.Cluster) })
}

// paused returns what clusterctl has paused, in the order in which it unpauses.
func (s Side) paused() []Object {
	clusters := s.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl })
	return append(s.where(func(o Object) bool { return o.isClass() && stored.IsPaused(&o) }), clusters...)
}

// has returns a test for whether an object of the same kind and name is here, and nobody has begun to delete it.
func (s Side) has() func(Object) bool {
	whole := make(map[identity]bool, len(s.Objects))
	for _, o := range s.Objects {
		whole[o.identity()] = !stored.IsDeleting(&o) && !stored.AnnotatedForMove(&o)
	}
	return func(o Object) bool { return whole[o.identity()] }
}

// lists is like has, but also accepts an object that is being deleted.
func (s Side) lists() func(Object) bool {
	all := make(map[identity]bool, len(s.Objects))
	for _, o := range s.Objects {
		all[o.identity()] = true
	}
	return func(o Object) bool { return all[o.identity()] }
}

// share is a pool as the namespace sees it.
type share struct {
	*facts.Namespace
	pool *facts.Index
}

// shares returns the pools that the namespace has to do with.
func (s Side) shares() map[provider.Ref]share {
	shares := map[provider.Ref]share{}
	for _, f := range s.Pools {
		if x := facts.NewIndex(f); x.Namespace(s.Namespace) != nil {
			shares[f.Ref] = share{x.Namespace(s.Namespace), x}
		}
	}
	return shares
}

func (s Side) anyShare(test func(share) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.shares())), test)
}

// isWrapped is false for the zero value too.
func (s share) isWrapped() bool {
	return s.Namespace != nil && s.IPPool != nil
}

func filter(objects []Object, test func(Object) bool) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !test(o) })
}

func titles(objects []Object) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.String())
	}
	return all
}
