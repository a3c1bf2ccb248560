package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/fill"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Pool is what is known about one IPPoolTemplate of a Cluster.
type Pool struct {
	// Name is the template's. Unusable says why the Cluster cannot use it, or why the rest could not be read.
	Name     string
	Unusable error
	// IsUnknown is true if the template could not be read at all.
	IsUnknown bool
	Template  *stamp.Template
	Kind      provider.Kind
	// IPPool and Concrete have the stamped name, whoever made them. Either may be nil.
	IPPool   *ippoolv1.IPPool
	Concrete *provider.Pool
	// Claims and Addresses are those of Concrete.
	Claims    []ipamv1.IPAddressClaim
	Addresses []ipamv1.IPAddress
}

// stamping is one pool of one Cluster.
type stamping struct {
	Pool
	cluster *clusterv1.Cluster
	class   *clusterv1.ClusterClass
	// name is that of the pool and of the IPPool, and site the token of this management cluster.
	name, site string
}

func (p *Plan) addPools(f Facts) {
	names, err := topology.PoolTemplatesOf(f.Cluster, f.Class)
	if p.waitFor(err) {
		return
	}
	recorded := message.Names(f.Cluster.Annotations[ippoolv1.StampedAnnotation])
	all := slices.Clone(recorded)
	for _, pool := range f.Pools {
		s := stamping{Pool: pool, cluster: f.Cluster, class: f.Class, site: f.Site, name: ippoolv1.StampedName(f.Cluster.Name, pool.Name)}
		step := s.next()
		step.Subject = ippoolv1.IPPoolTemplateKind + " " + pool.Name
		if pool.Template != nil {
			step.Note = pool.Template.IgnoredOverride(f.Cluster)
		}
		p.Wanted, p.Steps = true, append(p.Steps, step)
		if s.isServed() && !slices.Contains(all, s.name) {
			all = append(all, s.name)
		}
	}
	if len(all) > len(recorded) {
		p.Stamped = strings.Join(all, ", ")
	}
	for i := range f.Stamped {
		if template := stored.TemplateOf(&f.Stamped[i]).Name; !slices.Contains(names, template) {
			p.Steps = append(p.Steps, Step{IPPool: &f.Stamped[i], UpToDate: unknown(message.Problemf(ippoolv1.TemplateNotFoundReason,
				"The Cluster skips IPPoolTemplate %s, or its class no longer names that. The pool stays until the Cluster is deleted.", template))})
		}
	}
}

// next has a branch for each state that the pool and its IPPool can be seen in.
func (s stamping) next() Step {
	paused, unusable := fill.IsPausedByOthers(s.cluster), s.unusable()
	switch {
	case s.IPPool != nil && s.conflict(s.IPPool, ippoolv1.IPPoolKind) != nil:
		return Step{Wait: s.conflict(s.IPPool, ippoolv1.IPPoolKind)}
	case s.IPPool != nil && !stored.IsStamped(s.IPPool):
		return Step{Wait: readiness(s.IPPool)}
	case s.IPPool != nil && paused:
		return Step{Wait: readiness(s.IPPool)}
	case paused && s.Unusable == nil && s.Template.WantsNoPool(s.class, s.cluster):
		return Step{}
	case paused:
		return Step{Wait: message.Problemf(ippoolv1.PausedByClusterReason, "The Cluster is paused. It gets its pool once it is unpaused.")}
	case s.Unusable == nil && s.isAwaitedPoolOfNamesake():
		return s.takeOver()
	case s.Unusable == nil && s.isRetainedElsewhere():
		return Step{Wait: unusable}
	case s.IPPool != nil && message.IsProblem(unusable):
		// A live pool does not depend on its template.
		return Step{Wait: readiness(s.IPPool), IPPool: s.IPPool, UpToDate: unknown(unusable)}
	case message.ReasonOf(unusable) == ippoolv1.TemplateNotFoundReason && s.wasStamped():
		return Step{Wait: message.Problemf(ippoolv1.PoolMissingReason, "IPPool %s was stamped before, and neither it nor its template is here. "+
			"If a move or a restore is under way, finish it. Otherwise create the template again.", s.name)}
	case unusable != nil:
		return Step{Wait: unusable}
	case s.Concrete == nil:
		return s.createPool()
	case s.IPPool == nil:
		return s.createIPPool()
	default:
		return s.update()
	}
}

// unusable says why the template cannot be applied to what has the stamped name, or returns nil.
func (s stamping) unusable() error {
	switch {
	case s.Unusable != nil:
		return s.Unusable
	case s.IPPool != nil && s.IPPool.Spec.ProviderRef.GroupKind() != s.Kind.GroupKind:
		return message.Problemf(ippoolv1.InvalidTemplateReason, "It now stamps %s, and a pool's kind cannot change. Give the new kind a template of another name.", s.Kind.Kind)
	case s.isRetainedElsewhere():
		return retainedElsewhere(s.Concrete)
	case s.Concrete != nil:
		return s.conflict(s.Concrete, s.Kind.Kind)
	}
	return nil
}

// isRetainedElsewhere reports whether the pool has outlived a Cluster of this name, and lies in a subnet that this one may not have.
func (s stamping) isRetainedElsewhere() bool {
	return s.Concrete != nil && stored.IsRetained(s.Concrete) && !s.wasStamped() && !s.Template.MayKeep(s.class, s.cluster, s.Concrete.Addresses)
}

func retainedElsewhere(slice *provider.Pool) error {
	return message.Problemf(ippoolv1.NameConflictReason, "%s is retained with %s, which is not what this Cluster asks for. Ask for the same again, or free it as kubectl ippool status shows.",
		slice.Ref().Title(), message.List(slice.Addresses.Strings()))
}

// isServed reports whether the Cluster has its IPPool, and with a stamped one its pool.
func (s stamping) isServed() bool {
	return s.IPPool != nil && s.conflict(s.IPPool, ippoolv1.IPPoolKind) == nil &&
		(!stored.IsStamped(s.IPPool) || s.Concrete != nil && s.unusable() == nil && !fill.IsPausedByOthers(s.cluster))
}

// conflict refuses an object with the stamped name that was stamped for another Cluster.
func (s stamping) conflict(obj metav1.Object, kind string) error {
	if !stored.IsStamped(obj) {
		return nil
	}
	if other := obj.GetLabels()[clusterv1.ClusterNameLabel]; other != s.cluster.Name {
		return message.Problemf(ippoolv1.NameConflictReason, "%s %s belongs to Cluster %s. Give this Cluster or the template another name.", kind, s.name, other)
	}
	if owner := objectmeta.ClusterOwner(obj); owner != nil && owner.UID != s.cluster.UID {
		return message.Problemf(ippoolv1.NameConflictReason,
			"%s %s belongs to a deleted Cluster of this name, and goes once it has no claims. Delete those whose IPs nothing uses.", kind, s.name)
	}
	return nil
}

// wasStamped reports whether the Cluster has had this pool before. To stamp it again in the middle of a move or
// a restore would put an empty pool with other addresses in the way of the real one.
func (s stamping) wasStamped() bool {
	list, recorded := s.cluster.Annotations[ippoolv1.StampedAnnotation]
	// clusterctl replaces the annotations just before it deletes the Cluster.
	return slices.Contains(message.Names(list), s.name) || !recorded && stored.AnnotatedForMove(s.cluster)
}

func readiness(ippool *ippoolv1.IPPool) error {
	switch ready := meta.FindStatusCondition(ippool.Status.Conditions, ippoolv1.ReadyCondition); {
	case !ippool.DeletionTimestamp.IsZero():
		return message.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s is being deleted.", ippool.Name)
	case ready == nil:
		return message.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s has no status yet.", ippool.Name)
	case ready.Status != metav1.ConditionTrue:
		return message.Problemf(ippoolv1.IPPoolNotReadyReason, "IPPool %s is not Ready. %.900s", ippool.Name, ready.Message)
	}
	return nil
}
