package move

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/cluster-api-ippool/ippool/internal/plugin/check"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// lanes sorts namespaces into lists that share no pool, no range and no class. In each, a class's namespace comes after
// those that use the class, since clusterctl takes a class away only once nothing on the source uses it.
func lanes(source check.Side, namespaces []string) (all [][]string) {
	laneOf := map[string]int{}
	for i, namespace := range namespaces {
		laneOf[namespace] = i
	}
	for _, group := range sharing(source, namespaces) {
		group = slices.DeleteFunc(group, func(namespace string) bool { return !slices.Contains(namespaces, namespace) })
		for _, namespace := range group {
			from, to := max(laneOf[namespace], laneOf[group[0]]), min(laneOf[namespace], laneOf[group[0]])
			for other, lane := range laneOf {
				if lane == from {
					laneOf[other] = to
				}
			}
		}
	}
	for i := range namespaces {
		if lane := slices.DeleteFunc(slices.Clone(namespaces), func(namespace string) bool { return laneOf[namespace] != i }); len(lane) > 0 {
			all = append(all, usersFirst(source, lane))
		}
	}
	return all
}

// sharing returns groups of namespaces that must not move at the same time.
func sharing(source check.Side, namespaces []string) (groups [][]string) {
	usersOf := map[provider.Ref][]string{}
	for _, pool := range source.Pools {
		usersOf[pool.Ref] = users(pool)
	}
	for _, pool := range source.Pools {
		group := slices.Clone(usersOf[pool.Ref])
		for _, overlap := range ptr.Deref(pool.Pool, facts.Pool{}).Overlaps {
			group = append(group, usersOf[overlap.With]...)
		}
		groups = append(groups, group)
	}
	byClass := map[string][]string{}
	for _, namespace := range namespaces {
		for _, o := range source.Graph.In(namespace) {
			if o.Class.Name != "" {
				byClass[o.Class.Namespace] = append(byClass[o.Class.Namespace], namespace)
			}
		}
	}
	for home, tenants := range byClass {
		groups = append(groups, append(tenants, home))
	}
	return groups
}

func users(pool observe.Sighting) []string {
	if !pool.Kind.ClusterScoped {
		return []string{pool.Ref.Namespace}
	}
	x := facts.NewIndex(pool.Facts)
	return slices.DeleteFunc(x.Occupied(""), func(namespace string) bool { return !x.NeedsIPPool(x.Namespace(namespace)) })
}

// usersFirst keeps the order as far as it can. Namespaces that use each other's classes stay as they are.
func usersFirst(source check.Side, waiting []string) (ordered []string) {
	for len(waiting) > 0 {
		next := max(0, slices.IndexFunc(waiting, func(namespace string) bool { return !hasClassOf(source, namespace, waiting) }))
		ordered, waiting = append(ordered, waiting[next]), slices.Delete(waiting, next, next+1)
	}
	return ordered
}

// hasClassOf reports whether a Cluster in one of the other namespaces uses a class in this one.
func hasClassOf(source check.Side, namespace string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool {
		return other != namespace && source.Graph.In(other).Any(func(o graph.Object) bool { return o.Class.Namespace == namespace })
	})
}
