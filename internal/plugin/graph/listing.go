package graph

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Listing is what clusterctl lists for a move of one namespace.
type Listing struct {
	Namespace string
	Objects   Objects
}

// place is where an object that clusterctl copies stands among the others.
type place struct {
	// tier and height order deletions: the lowest goes first. height is the negative length of the longest chain of owners.
	tier, height int
	// cluster names the Cluster that the object is or belongs to.
	cluster string
	// fate is what the object means for its dependents.
	fate facts.Movability
	// stays is true if the original is not deleted.
	stays bool
}

const (
	// clusterTier comes after all ordinary objects, since a Cluster's pause keeps providers from destroying its machines.
	clusterTier = iota + 1
	// classTier has a ClusterClass and what it owns. It cannot be deleted while a Cluster uses it.
	classTier
)

// places has nil for an object that clusterctl does not copy.
type places map[types.UID]*place

func (l Listing) places() places {
	byUID, clusters := make(map[types.UID]Object, len(l.Objects)), sets.New[string]()
	for _, o := range l.Objects {
		if byUID[o.UID] = o; o.Cluster != nil {
			clusters.Insert(o.Name)
		}
	}
	all := places{}
	var placeOf func(Object) *place
	placeOf = func(o Object) *place {
		if p, known := all[o.UID]; known {
			return p
		}
		// This ends a loop of owners.
		all[o.UID] = nil
		p := &place{stays: o.Shared}
		for _, ref := range o.OwnerReferences {
			owner, found := byUID[ref.UID]
			if !found || placeOf(owner) == nil {
				return nil
			}
			p.putBelow(placeOf(owner))
		}
		switch {
		case o.Cluster != nil:
			p.tier, p.cluster = clusterTier, o.Name
		case o.IsClass():
			p.tier = classTier
		case clusters.Has(softOwner(o)):
			p.fate = facts.Carried
		}
		switch p.fate = p.fate.Through(o.Kind, o.Labels); {
		case p.fate != facts.StaysBehind:
		case stored.AnnotatedForMove(&o):
			// Its label may have gone since clusterctl began to delete it.
			p.fate = facts.NeedsLabel
		default:
			return nil
		}
		all[o.UID] = p
		return p
	}
	for _, o := range l.Objects {
		placeOf(o)
	}
	return all
}

func (p *place) putBelow(owner *place) {
	p.cluster, p.fate, p.height, p.stays = cmp.Or(p.cluster, owner.cluster), max(p.fate, owner.fate), min(p.height, owner.height-1), p.stays || owner.stays
	if owner.tier == classTier {
		p.tier = classTier
	}
}

// softOwner names the Cluster that a Secret without an owner would move with, because of its name.
func softOwner(o Object) string {
	if name, _, err := secret.ParseSecretName(o.Name); err == nil && o.Kind.Kind == "Secret" && len(o.OwnerReferences) == 0 {
		return name
	}
	return ""
}

// Copied returns the objects that clusterctl copies, each before its owners.
func (l Listing) Copied() Objects {
	return l.sorted(func(*place) bool { return true })
}

// Moving returns those of Copied that it then deletes.
func (l Listing) Moving() Objects {
	return l.sorted(func(p *place) bool { return !p.stays })
}

// IsEmpty reports whether a move would do nothing for the namespace's own sake.
func (l Listing) IsEmpty() bool {
	return len(l.Moving()) == 0 && !l.Objects.Any(func(o Object) bool { return o.IsClass() && o.Namespace == l.Namespace })
}

func (l Listing) sorted(want func(*place) bool) Objects {
	places := l.places()
	objects := l.Objects.Where(func(o Object) bool { return places[o.UID] != nil && want(places[o.UID]) })
	for i := range objects {
		objects[i].PartOf = places[objects[i].UID].cluster
	}
	slices.SortStableFunc(objects, func(a, b Object) int {
		return cmp.Or(cmp.Compare(places[a.UID].tier, places[b.UID].tier), cmp.Compare(places[a.UID].height, places[b.UID].height))
	})
	return objects
}

// Tie is an owner that clusterctl does not copy, of an object that it otherwise would.
type Tie struct {
	Object Object
	Owner  metav1.OwnerReference
}

// Ties returns what clusterctl would leave behind without a word, though not what that owns in turn.
func (l Listing) Ties() (ties []Tie) {
	places := l.places()
	// clusterctl also fails on an owner of these kinds that it has not listed.
	carries := func(ref metav1.OwnerReference) bool {
		if p := places[ref.UID]; p != nil {
			return p.fate == facts.Carried
		}
		return slices.Contains([]schema.GroupKind{ClusterKind, ClassKind, MachineKind}, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	}
	for _, o := range l.Objects {
		if places[o.UID] != nil || facts.NeedsLabel.Through(o.Kind, o.Labels) == facts.StaysBehind && !slices.ContainsFunc(o.OwnerReferences, carries) {
			continue
		}
		for _, ref := range o.OwnerReferences {
			if places[ref.UID] == nil {
				ties = append(ties, Tie{o, ref})
			}
		}
	}
	// An object whose owner is tied down follows once that is free.
	tied := sets.New[types.UID]()
	for _, tie := range ties {
		tied.Insert(tie.Object.UID)
	}
	return slices.DeleteFunc(ties, func(tie Tie) bool { return tied.Has(tie.Owner.UID) })
}

// Clashes returns the target's objects that clusterctl would write a copy over, and cannot because their specs differ.
func (l Listing) Clashes(target Listing) Objects {
	originals := l.Copied().ByIdentity()
	return target.Objects.Where(func(o Object) bool {
		original, found := originals[o.Identity()]
		return found && o.Namespace != "" && !o.IsClass() && original.Kind.Resource == o.Kind.Resource && original.Spec != o.Spec
	})
}
