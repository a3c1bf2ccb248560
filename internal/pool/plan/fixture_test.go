package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// fixture is facts that plans can be applied to.
type fixture struct {
	facts.Facts
	// names has those that claims have had.
	names map[string]bool
}

const home = "home"

// newFixture returns a pool at rest, with an IPPool, a Cluster and two claims in the namespace home.
func newFixture(clusterScoped bool) *fixture {
	f := &fixture{names: map[string]bool{}, Facts: facts.Facts{
		Now: time.Unix(1e9, 0), Ref: provider.Ref{Group: "ipam", Kind: "Pool", Namespace: home, Name: "range"},
		Kind: facts.Kind{Resource: "pools.ipam", ClusterScoped: clusterScoped, MovesHierarchy: true, WakesClaims: true, AddressesAreTheRecord: true},
		Pool: &facts.Pool{ObjectMeta: metav1.ObjectMeta{Name: "range", UID: "pool-uid"}},
	}}
	if clusterScoped {
		f.Ref.Namespace = ""
	}
	f.addNamespace(home)
	f.allocate(home, "10.0.0.1")
	f.allocate(home, "10.0.0.2")
	return f.settle()
}

func (f *fixture) addNamespace(name string) {
	f.IPPools = append(f.IPPools, facts.IPPool{IPPool: &ippoolv1.IPPool{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "ippool-" + name, UID: types.UID("uid-" + name)}}})
	f.Clusters = append(f.Clusters, facts.Cluster{Namespace: name, Name: "cluster-" + name})
}

func (f *fixture) request(namespace string) *facts.Claim {
	n := len(f.Claims)
	name := func() string { return fmt.Sprintf("claim-%s-%d", namespace, n) }
	for f.names[name()] {
		n++
	}
	f.names[name()] = true
	f.Claims = append(f.Claims, facts.Claim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name(), CreationTimestamp: metav1.NewTime(f.Now)}})
	return &f.Claims[len(f.Claims)-1]
}

func (f *fixture) allocate(namespace, ip string) {
	claim := f.request(namespace)
	claim.Served = true
	address := facts.Address{ObjectMeta: claim.ObjectMeta, Claim: claim.Name, IP: netip.MustParseAddr(ip)}
	address.OwnerReferences = []metav1.OwnerReference{{Kind: "Pool"}}
	f.Addresses = append(f.Addresses, address)
}

// step applies one plan, and reports whether that changed any metadata.
func (f *fixture) step() (Plan, bool) {
	p := Decide(f.Facts)
	changed := !p.Pool.IsEmpty() || len(p.Reservations)+len(p.Claims)+len(p.OwnAddresses)+len(p.DeleteAddresses) > 0
	if f.Pool != nil {
		p.Pool.ApplyTo(f.Pool)
	}
	for _, c := range p.Claims {
		c.Edit.ApplyTo(c.Claim)
	}
	for _, a := range p.OwnAddresses {
		a.OwnerReferences = []metav1.OwnerReference{{Kind: "Pool"}}
	}
	f.Addresses = slices.DeleteFunc(slices.Clone(f.Addresses), func(a facts.Address) bool {
		return slices.ContainsFunc(p.DeleteAddresses, func(gone *facts.Address) bool { return gone.Namespace == a.Namespace && gone.Name == a.Name })
	})
	f.Reservations = f.Reservations.With(p.Reservations...)
	for _, step := range p.IPPools {
		changed = changed || !step.Edit.IsEmpty()
		step.Edit.ApplyTo(step.IPPool)
		step.IPPool.Status = step.Status
	}
	f.IPPools = slices.DeleteFunc(f.IPPools, func(p facts.IPPool) bool { return stored.IsDeleting(p) && len(p.Finalizers) == 0 })
	return p, changed
}

// settle applies plans, and lets time pass as they ask, until there is nothing left to do.
func (f *fixture) settle() *fixture {
	for range 20 {
		p, changed := f.step()
		// No provider runs here, so a claim that is woken would be woken again and again.
		woken := slices.ContainsFunc(f.Claims, func(c facts.Claim) bool { return stored.HasAnnotation(&c, ippoolv1.WokenAnnotation) })
		if !changed && (p.After == 0 || woken && p.After == NextWakeUp) {
			return f
		} else if !changed {
			f.Now = f.Now.Add(p.After)
		}
	}
	Fail("the plans never come to rest")
	return f
}

func (f *fixture) ippool() facts.IPPool {
	return f.IPPools[0]
}

func (f *fixture) condition(conditionType string) metav1.Condition {
	return *meta.FindStatusCondition(f.ippool().Status.Conditions, conditionType)
}

func (f *fixture) ledger() ledger.Ledger {
	return stored.ReadLedger(f.Ref.String(), &f.IPPools[0]).Ledger
}

func (f *fixture) pauseForMove(on bool) *fixture {
	f.Clusters[0].Paused, f.Clusters[0].PausedByClusterctl, f.Clusters[0].PausedAt = on, on, f.Now
	return f
}

func (f *fixture) delete(obj metav1.Object) *fixture {
	obj.SetDeletionTimestamp(new(metav1.NewTime(f.Now)))
	return f
}

// arrive turns the objects into their copies in another management cluster.
func (f *fixture) arrive() *fixture {
	f.Pool.UID, f.Reservations = "", nil
	move.FencePool(f.Ref, nil, f.Pool).ApplyTo(f.Pool)
	f.Pool.UID = "copied-pool-uid"
	for _, ippool := range f.IPPools {
		ippool.UID, ippool.Status = "copied-"+ippool.UID, ippoolv1.IPPoolStatus{}
	}
	for i := range f.Claims {
		move.FenceClaim(f.Ref, nil, &f.Claims[i]).ApplyTo(&f.Claims[i])
	}
	return f
}
