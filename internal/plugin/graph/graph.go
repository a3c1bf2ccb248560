package graph

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Graph is the objects of a management cluster, of the kinds that clusterctl lists. It has every Cluster, and of the rest at least
// what is cluster-scoped, and what is in the namespaces of interest and in those of their classes.
type Graph struct {
	byIdentity  map[Identity]Object
	byNamespace map[string]Objects
	// clustersOf has the Clusters of each class.
	clustersOf map[Identity]Objects
}

// New indexes objects.
func New(objects Objects) *Graph {
	g := &Graph{byIdentity: objects.ByIdentity(), byNamespace: map[string]Objects{}, clustersOf: map[Identity]Objects{}}
	for _, o := range objects {
		g.byNamespace[o.Namespace] = append(g.byNamespace[o.Namespace], o)
		if o.Class.Name != "" {
			g.clustersOf[o.ClassIdentity()] = append(g.clustersOf[o.ClassIdentity()], o)
		}
	}
	return g
}

// Find returns an object, if it is there.
func (g *Graph) Find(id Identity) (Object, bool) {
	o, found := g.byIdentity[id]
	return o, found
}

// In returns the objects of a namespace. There are none in a nil Graph.
func (g *Graph) In(namespace string) Objects {
	if g == nil {
		return nil
	}
	return g.byNamespace[namespace]
}

// ClustersOf returns those that use a class.
func (g *Graph) ClustersOf(class Identity) Objects {
	return g.clustersOf[class]
}

// Namespaces returns those that have an object, in order.
func (g *Graph) Namespaces() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g.byNamespace)), func(name string) bool { return name == "" })
}

// Listing returns what clusterctl lists for a namespace. It adds the classes of the Clusters that the namespace has
// on the other side of a move, which may be nil, since such a Cluster may have left its class paused here.
func (g *Graph) Listing(namespace string, other *Graph) Listing {
	l := Listing{Namespace: namespace, Objects: slices.Concat(g.In(namespace), g.In(""))}
	added := sets.New[Identity]()
	add := func(id Identity) {
		if o, found := g.Find(id); found && id.Namespace != namespace && !added.Has(id) {
			added.Insert(id)
			l.Objects = append(l.Objects, o)
		}
	}
	for _, o := range slices.Concat(g.In(namespace), other.In(namespace)) {
		add(o.ClassIdentity())
		for _, template := range g.byIdentity[o.ClassIdentity()].Templates {
			add(template)
		}
	}
	for i := range l.Objects {
		o := &l.Objects[i]
		clusters := g.clustersOf[o.Identity()]
		o.Shared = o.Namespace != namespace || clusters.Any(func(c Object) bool { return c.Namespace != namespace })
		o.LeftPaused = o.IsClass() && o.PausedByClusterctl() && !clusters.Any(Object.PausedByClusterctl)
	}
	return l
}
