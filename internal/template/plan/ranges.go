package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/carve"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Range is what is known about one IPPoolTemplate with outputs of a Cluster.
type Range struct {
	// Name is the template's. Unusable says why the Cluster cannot use it, or why the rest could not be read.
	Name     string
	Unusable error
	Template *stamp.Template
	// Slice is the IPSlice that has the stamped name, whoever made it. It may be nil.
	Slice *provider.Pool
}

func (r Range) target() fill.Target {
	return fill.OfOutputs(r.Template.IPPoolTemplate)
}

// isUnwanted reports whether the Cluster asks for no addresses, and has none.
func (r Range) isUnwanted(f Facts) bool {
	return r.Slice == nil && r.Template.WantsNoPool(f.Class, f.Cluster) && r.target().Lacks(f.Cluster, f.Class)
}

// ranging is one range of one Cluster. Its IPSlice is stamped as a pool is.
type ranging struct {
	stamping
	target fill.Target
	// own has the addresses that the Cluster has. given is true if it has come by them in another way than from the template.
	own   iprange.Set
	given bool
}

func offerRanges(f Facts) (offers []offer) {
	for _, in := range f.Ranges {
		r := ranging{target: in.target(), stamping: stamping{
			Pool:    Pool{Name: in.Name, Template: in.Template, Kind: provider.SliceKind, Concrete: in.Slice},
			cluster: f.Cluster, class: f.Class, site: f.Site, name: ippoolv1.StampedName(f.Cluster.Name, in.Name),
		}}
		var o offer
		if r.own, o.Wait = r.target.OwnRanges(f.Cluster, f.Class, f.targets()); o.Wait == nil {
			recorded := stored.RangesOf(f.Cluster, r.Name)
			if r.given = len(r.own) > 0 && (stored.ClaimedBy(f.Cluster)[r.Name].Given || !slices.Equal(r.own, recorded)); len(r.own) == 0 {
				r.own = recorded
			}
			o = r.next(f.inherited(r.own))
		}
		o.Subject, o.Note, o.template = r.target.Title(), in.Template.IgnoredOverride(f.Cluster), in.Template.IPPoolTemplate
		offers = append(offers, o)
	}
	return offers
}

// inherited returns the Cluster's slice from a template that it no longer names, if that has one of these addresses.
func (f Facts) inherited(addresses iprange.Set) *provider.Pool {
	for _, slice := range f.Slices {
		if slice.Addresses.Overlaps(addresses) && !slices.ContainsFunc(f.Ranges, func(r Range) bool { return r.Name == stored.TemplateOf(slice).Name }) {
			return slice.Pool
		}
	}
	return nil
}

// next has a branch for each state that the IPSlice can be seen in.
func (r ranging) next(inherited *provider.Pool) offer {
	if r.Concrete == nil && inherited != nil {
		r.Concrete, r.Name, r.name = inherited, stored.TemplateOf(inherited).Name, inherited.GetName()
	}
	slice := r.Concrete
	wait := func(err error) offer { return offer{Step: Step{Wait: err}} }
	switch {
	case slice == nil && stored.AnnotatedForMove(r.cluster):
		return wait(message.Problemf(ippoolv1.PoolMissingReason, "IPSlice %s is not here. If a move is under way, finish it.", r.name))
	case slice == nil:
		return r.onItsWay(r.create())
	case !stored.IsStamped(slice) || slice.GetLabels()[clusterv1.ClusterNameLabel] != r.cluster.Name:
		return wait(message.Problemf(ippoolv1.NameConflictReason, "IPSlice %s was not made for this Cluster. Give the Cluster or the template another name.", r.name))
	case stored.IsDeleting(slice), r.conflict(slice, ippoolv1.IPSliceKind) != nil && !slice.Addresses.Overlaps(stored.RangesOf(r.cluster, r.target.Name)):
		return wait(message.Problemf(ippoolv1.WaitingForAddressReason, "IPSlice %s is a deleted Cluster's, and must go before another of that name can be made.", r.name))
	case r.given && !r.own.Covers(slice.Addresses) && stored.IsHeld(r.cluster) && !stored.IsRetained(slice):
		return r.onItsWay(Write{Verb: Delete, Kind: ippoolv1.IPSliceKind, Object: slice.Unstructured}, nil)
	case r.given && !r.own.Covers(slice.Addresses):
		return r.changed()
	case !slice.Addresses.Covers(r.own):
		return r.onItsWay(r.extend(&Slice{Template: r.Template, Given: r.own.Without(slice.Addresses)}), nil)
	case len(r.own) == 0 && (!r.target.CanTake(fill.OfSlice(slice.Layout)) || stored.IsRetained(slice) && !r.Template.MayKeep(r.class, r.cluster, slice.Addresses)):
		return wait(retainedElsewhere(slice))
	default:
		return r.grant()
	}
}

func (r ranging) onItsWay(w Write, err error) offer {
	if err != nil {
		return offer{Step: Step{Wait: err}}
	}
	return offer{Step: Step{Writes: []Write{w}, Wait: message.Problemf(ippoolv1.WaitingForAddressReason, "IPSlice %s is being written.", r.name)}}
}

func (r ranging) create() (Write, error) {
	search, spec := &Slice{Template: r.Template, Given: r.own}, stamp.Spec{}
	if len(r.own) > 0 {
		spec = stamp.SpecOf(r.Template.LayoutOf(r.own))
	} else if _, err := r.Template.Render(r.class, r.cluster); err != nil {
		return Write{}, err
	}
	search.Find = func(free iprange.Set, obj *unstructured.Unstructured) (iprange.Set, error) {
		want, slice, err := r.Template.Place(r.class, r.cluster, free)
		want.Spec.PutInto(obj)
		return slice, err
	}
	obj := stamp.NewPool(provider.SliceKind, r.cluster.Namespace, r.name, spec)
	obj.SetLabels(maps.Clone(r.Template.Spec.Metadata.Labels))
	obj.SetAnnotations(map[string]string{ippoolv1.CarvedByAnnotation: r.site})
	r.identify(obj)
	return Write{Verb: Create, Kind: ippoolv1.IPSliceKind, Object: obj, Slice: search}, nil
}

func (r ranging) extend(search *Slice) Write {
	return Write{Verb: Patch, Kind: ippoolv1.IPSliceKind, Before: r.Concrete.Unstructured, Object: r.Concrete.DeepCopy(), Slice: search}
}

// changed is for a Cluster that has given up a part of its slice, which its machines may still use.
func (r ranging) changed() offer {
	o := offer{Step: Step{Wait: message.Problemf(ippoolv1.AddressChangedReason, "The Cluster now has %s, and its slice has %s. Set the old range again. "+
		"Or, once nothing uses what it has given up, have the new one taken with: kubectl delete ipslices.cluster.x-k8s.io %s -n %s",
		message.List(r.own.Strings()), message.List(r.Concrete.Addresses.Strings()), r.name, r.cluster.Namespace)}}
	if entry, served := stored.ClaimedBy(r.cluster)[r.target.Name]; served {
		entry.Given = true
		o.amend = func(cluster *clusterv1.Cluster) {
			r.target.Record(cluster, entry, r.own.Strings())
			// Admission goes by the template that has made the slice, which is another after a rebase.
			cluster.Annotations[ippoolv1.RangesAnnotation(r.Name)] = cluster.Annotations[r.target.Annotation()]
		}
	}
	return o
}

// grant is for a slice that has all of the Cluster's addresses.
func (r ranging) grant() (o offer) {
	slice := r.Concrete
	if o.Wait = r.target.CheckPrefix(r.cluster, slice.Layout); !r.given && fill.IsNew(r.cluster) && o.Wait == nil {
		o.Wait = r.target.CheckGateway(r.cluster, r.class, slice.Layout)
	}
	values := fill.OfSlice(slice.Layout)
	o.grant = &fill.Grant{Target: r.target, Values: values, Addresses: values[ippoolv1.OutputRanges], Given: r.given}

	after := slice.DeepCopy()
	after.SetOwnerReferences(slices.DeleteFunc(after.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.Kind == clusterv1.ClusterKind && o.UID != r.cluster.UID }))
	if r.identify(after); !equality.Semantic.DeepEqual(slice.GetLabels(), after.GetLabels()) || !equality.Semantic.DeepEqual(slice.GetOwnerReferences(), after.GetOwnerReferences()) {
		o.Writes = []Write{{Verb: Patch, Kind: ippoolv1.IPSliceKind, Before: slice.Unstructured, Object: after}}
		return o
	}
	want, err := r.Template.RenderFor(r.class, r.cluster, slice.Addresses)
	if more := want.Count - slice.Addresses.Count(); err == nil && more > 0 && !r.given && r.Template.Shape() == carve.Runs {
		o.Writes = []Write{r.extend(r.extension(slice.Layout, want, more, more))}
	}
	return o
}
