package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

var metal3 = schema.GroupVersion{Group: "ipam.metal3.io", Version: "v1alpha1"}

// metal3Site returns a namespace with a Cluster and a wrapped Metal3 pool from 10.0.0.10 to the last IP, with more of a spec.
func metal3Site(last, more string) site {
	GinkgoHelper()
	s := emptySite(ippoolv1.IPPoolKind)
	s.pool.APIGroup = metal3.Group
	s.createCluster()
	s.createMetal3Pool("10.0.0.10", last, more)
	s.wrap()
	return s
}

func (s site) createMetal3Pool(first, last, more string) {
	GinkgoHelper()
	Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, `apiVersion: %s
kind: IPPool
metadata: {name: %s, labels: {%s: %s}}
spec: {namePrefix: ip, prefix: 24, pools: [{start: %s, end: %s}], %s}`, metal3, s.pool.Name, ippoolv1.NetworkLabel, s.namespace, first, last, more))).To(Succeed())
}

const withCluster = "clusterName: " + standin.ClusterName

func (s site) metal3Object(kind, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(metal3.WithKind(kind))
	obj.SetNamespace(s.namespace)
	obj.SetName(name)
	return obj
}

// newIPClaim is newClaim for Metal3's own kind.
func (s site) newIPClaim(name string, options ...claimOption) *unstructured.Unstructured {
	like, claim := s.newClaim(name, options...), s.metal3Object("IPClaim", name)
	claim.SetAnnotations(like.Annotations)
	claim.SetOwnerReferences(like.OwnerReferences)
	Expect(unstructured.SetNestedField(claim.Object, s.pool.Name, "spec", "pool", "name")).To(Succeed())
	return claim
}

func (s site) allocateIPClaim(name string, options ...claimOption) string {
	GinkgoHelper()
	Expect(s.Create(ctx, s.newIPClaim(name, options...))).To(Succeed())
	Eventually(s.ipClaims).Should(HaveKeyWithValue(name, Not(BeEmpty())))
	return must(s.ipClaims())[name]
}

// ipClaims returns the IP of each of Metal3's own claims, found as its infrastructure provider finds it.
func (s site) ipClaims() (lab.Allocations, error) {
	out, claims := lab.Allocations{}, &unstructured.UnstructuredList{}
	if s.pool.APIGroup != metal3.Group {
		return out, nil
	}
	claims.SetGroupVersionKind(metal3.WithKind("IPClaimList"))
	err := s.List(ctx, claims, client.InNamespace(s.namespace))
	for _, claim := range claims.Items {
		out[claim.GetName()] = ""
		name, _, _ := unstructured.NestedString(claim.Object, "status", "address", "name")
		if address, err := stored(s, s.metal3Object("IPAddress", name))(); err == nil {
			out[claim.GetName()], _, _ = unstructured.NestedString(address.Object, "spec", "address")
		}
	}
	return out, err
}

// fillWithIPClaims makes six of Metal3's own claims behind a gap. The last has no owner.
func (s site) fillWithIPClaims() lab.Allocations {
	GinkgoHelper()
	s.allocateIPClaim("gap")
	for i := range 5 {
		s.allocateIPClaim(fmt.Sprint("host-", i), ownedByCluster)
	}
	s.allocateIPClaim("unowned")
	s.remove(s.metal3Object("IPClaim", "gap"))
	Eventually(stored(s, s.metal3Object("IPClaim", "unowned"))).Should(haveAnnotation(ippoolv1.RecordAnnotation))
	return must(s.ipClaims())
}

func (s site) warningsAbout(claim string) func() ([]string, error) {
	return func() (notes []string, err error) {
		events, err := s.allEvents()
		for _, e := range events {
			if e.Regarding.Name == claim {
				notes = append(notes, e.Regarding.Kind+": "+e.Note)
			}
		}
		return notes, err
	}
}

var _ = Describe("A Metal3 pool that shares its range", neighbour, func() {
	It("is asked for another IP once it has offered one that is taken, for both kinds of claim", func() {
		s := metal3Site("10.0.0.99", withCluster)
		other := s.sharingSite(namespaced)
		other.allocateMany("node", 2)
		Expect(s.allocateIPClaim("host")).To(Equal("10.0.0.12"))
		Expect(s.allocate("machine")).To(Equal("10.0.0.13"))
		Expect(other.allocate("next")).To(Equal("10.0.0.14"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})
})

var _ = Describe("A Metal3 pool that needs the guard and ignores a pause", Serial, neighbour, func() {
	It("is named in a warning when an IPAM provider is scaled to zero", func() {
		s := metal3Site("10.0.0.99", "")
		other := s.sharingSite(namespaced)
		s.expect(ippoolv1.OverlappingCondition, HaveField("Status", metav1.ConditionTrue))

		Expect(s.warningsOf(site.scaleDownProvider)).To(ConsistOf(And(
			mention("create no machines", s.namespace+"/"+s.pool.Name), Not(mention(other.namespace+"/")))))
		Expect(get(other, other.poolObject())).To(bePaused())
	})
})

var _ = Describe("A Metal3 pool", neighbour, func() {
	It("moves with its own claims and Cluster API's, owned or not", func() {
		s := metal3Site("10.0.0.99", withCluster)
		before := s.fill(func() {
			s.allocate("node", ownedByCluster, viaIPPool)
			s.allocate("vip")
		})
		own := s.fillWithIPClaims()
		s.expect(movable, isTrue(ippoolv1.MovableReason))
		Eventually(s.kubectl).WithArguments("check", "--to-kubeconfig", target.Kubeconfig).Should(exitWith(0))

		t := s.moving().eagerly().complete()

		Eventually(t.ipClaims).Should(Equal(own))
		t.expectLive(before, own)
		Expect(s.ipClaims()).To(BeEmpty())
		s.expectEmpty()
	})

	It("waits on the target for the address of one of its own claims", func() {
		s := metal3Site("10.0.0.99", withCluster)
		own := s.fillWithIPClaims()

		t := s.moving().eagerly().killedAt(6, http.MethodPost, "ipaddresses").interrupt()

		t.expect(paused, isTrue(ippoolv1.ArrivingReason, "5 of 6 addresses"))
		s.rollBack()
		s.expectLive(lab.Allocations{}, own)
		s.moving().eagerly().complete().expectLive(lab.Allocations{}, own)
		Eventually(t.ipClaims).Should(Equal(own))
	})

	It("without clusterName blocks a move, which is whole once that is set", func() {
		s := metal3Site("10.0.0.99", "")
		own := s.fillWithIPClaims()
		s.expect(movable, isFalse(ippoolv1.ProviderIgnoresPauseReason, "spec.clusterName", "copies nothing"))
		Expect(s.kubectl("check")).To(exitWith(3, ippoolv1.ProviderIgnoresPauseReason))

		s.moving().blockedRun("ippools/"+s.ippool, func() {
			s.expect(paused, isTrue(ippoolv1.MovingOutReason, "has no effect"))
			s.patch(s.poolObject(), `{"spec":{"clusterName":%q}}`, standin.ClusterName)
		})

		s.moveAgain(lab.Allocations{})
		Eventually(s.on(target).ipClaims).Should(Equal(own))
	})

	It("counts its own claims and its preallocations, and says who has them", func() {
		s := metal3Site("10.0.0.13", withCluster+", preAllocations: {early: 10.0.0.12, late: 10.0.0.13}")
		Expect(s.allocateIPClaim("host")).To(Equal("10.0.0.10"))
		Expect(s.allocateIPClaim("early")).To(Equal("10.0.0.12"))
		Eventually(stored(s, s.ippoolObject())).Should(And(
			HaveField("Status.Addresses", ippoolv1.AddressCounts{Total: new(int64(4)), Used: new(int64(3)), Free: new(int64(1))}),
			HaveField("Status.Claims.Bound", HaveValue(BeEquivalentTo(2)))))
		for ip, answer := range map[string]string{"10.0.0.10": "host", "10.0.0.11": "is free", "10.0.0.12": "early", "10.0.0.13": "preallocated to claim late"} {
			Expect(s.kubectl("who", ip)).To(exitWith(0, answer))
		}

		s.allocate("node")
		Expect(s.Create(ctx, s.newIPClaim("starved"))).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.ExhaustedReason, "these claims wait: starved."))
		Expect(s.allocateIPClaim("late")).To(Equal("10.0.0.13"))
	})

	It("tells a claim that has failed its own error, and serves it once the pool has grown", func() {
		s := metal3Site("10.0.0.10", withCluster)
		s.allocateIPClaim("first")
		s.request("node")
		Expect(s.Create(ctx, s.newIPClaim("host"))).To(Succeed())
		Eventually(s.warningsAbout("node")).Should(ContainElement(mention("IPAddressClaim: ", "Exhausted IP Pools", "Add addresses")))
		Eventually(s.warningsAbout("host")).Should(ContainElement(mention("IPClaim: ", "Exhausted IP Pools", "Add addresses")))

		s.patch(s.poolObject(), `{"spec":{"pools":[{"start":"10.0.0.10","end":"10.0.0.12"}]}}`)

		Eventually(s.ipClaims).Should(HaveKeyWithValue("host", Not(BeEmpty())))
		Expect([]string{s.awaitIP("node"), must(s.ipClaims())["host"]}).To(ConsistOf("10.0.0.11", "10.0.0.12"))
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("gives no IP twice when both kinds of claim come at once", func() {
		s := metal3Site("10.0.0.99", withCluster)
		for i := range 8 {
			s.request(fmt.Sprint("node-", i))
			Expect(s.Create(ctx, s.newIPClaim(fmt.Sprint("host-", i)))).To(Succeed())
		}
		all := func() []string {
			return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(must(s.allocations()))), slices.Collect(maps.Values(must(s.ipClaims()))))))
		}
		Eventually(all, "3m").ShouldNot(ContainElement(""))
		Expect(slices.Compact(all())).To(HaveLen(16))
	})

	It("honours a pin on either kind of claim, and has it wait for whoever has the IP", func() {
		s := metal3Site("10.0.0.99", withCluster+", preAllocations: {kept: 10.0.0.70}")
		Expect(s.allocateIPClaim("host", pinnedTo(" 10.0.0.50 "))).To(Equal("10.0.0.50"))
		Expect(s.allocate("vip", pinnedTo("10.0.0.60"), viaIPPool)).To(Equal("10.0.0.60"))
		Expect(s.Create(ctx, s.newIPClaim("outside", pinnedTo("10.0.1.1")))).To(MatchError(mention("does not hand out 10.0.1.1")))
		Expect(s.Create(ctx, s.newClaim("kept", pinnedTo("10.0.0.71")))).To(MatchError(mention("preallocates 10.0.0.70")))

		s.request("second", pinnedTo("10.0.0.50"))
		s.request("third", pinnedTo("10.0.0.70"))
		Eventually(s.warningsAbout("second")).Should(ContainElement(mention("10.0.0.50", "claim host")))
		Eventually(s.warningsAbout("third")).Should(ContainElement(mention("10.0.0.70", "preallocated to claim kept")))

		Expect(s.allocateIPClaim("kept")).To(Equal("10.0.0.70"))

		s.remove(s.metal3Object("IPClaim", "host"))
		Expect(s.awaitIP("second")).To(Equal("10.0.0.50"))
		s.patch(s.claimObject("third"), `{"metadata":{"annotations":{%q:null}}}`, ippoolv1.AddressAnnotation)
		Expect(s.awaitIP("third")).To(Equal("10.0.0.10"))
	})

	It("gives one of its own claims the same IP again after its address was deleted", func() {
		s := metal3Site("10.0.0.99", withCluster)
		own := s.fillWithIPClaims()
		lost := get(s, s.metal3Object("IPAddress", "ip-10-0-0-13"))
		Expect(s.Delete(ctx, lost)).To(Succeed())
		Expect(s.Patch(ctx, lost, noFinalizers)).To(Succeed())

		Eventually(s.ipClaims).Should(Equal(own))
		s.expectLive(lab.Allocations{}, own)
	})

	It("serves the claims that came before its Cluster, once that is there", func() {
		s := metal3Site("10.0.0.99", withCluster)
		late := s
		late.ippool, late.pool.Name = "late", "late"
		Expect(s.ApplyYAML(ctx, s.namespace, fmt.Appendf(nil, `{apiVersion: %s, kind: IPPool, metadata: {name: late},
  spec: {namePrefix: late, clusterName: late, prefix: 24, pools: [{start: 10.0.1.10, end: 10.0.1.20}]}}`, metal3))).To(Succeed())
		Expect(s.Create(ctx, late.ippoolObject())).To(Succeed())
		Expect(s.Create(ctx, late.newIPClaim("host"))).To(Succeed())
		late.expect(ready, isFalse(ippoolv1.PoolNotReadyReason, "Cluster late", "Create the Cluster"))
		Eventually(s.warningsAbout("host")).Should(ContainElement(mention("Create the Cluster")))

		s.applyOnNetwork(bytes.ReplaceAll(standin.Cluster, []byte(standin.ClusterName), []byte("late")))

		Eventually(s.ipClaims).Should(HaveKeyWithValue("host", "10.0.1.10"))
	})

	It("is restored whole in Velero's order, which has its claims first", func() {
		s := metal3Site("10.0.0.99", withCluster)
		s.allocateIPClaim("pinned", pinnedTo("10.0.0.50"))
		own := s.fillWithIPClaims()
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention("10.0.0.11-10.0.0.16"))))
		t := s.on(target)

		s.restoreKinds(t, []schema.GroupVersionKind{
			metal3.WithKind("IPAddress"), metal3.WithKind("IPClaim"), ippoolKind, metal3.WithKind("IPPool"), clusterv1.GroupVersion.WithKind(clusterv1.ClusterKind),
		})

		t.resumeRestored()
		Eventually(t.ipClaims).Should(Equal(own))
		t.expectLive(lab.Allocations{}, own)
	})

	It("is not Ready beside another provider's pool of its name", func() {
		s := metal3Site("10.0.0.99", withCluster)
		namesake := s
		namesake.pool.APIGroup, namesake.pool.Kind = ipamGroup, namespaced
		namesake.createPoolOf("10.0.1.0/24", 24)
		namesake.ippool = "namesake"
		Expect(s.Create(ctx, namesake.ippoolObject())).To(Succeed())
		namesake.expect(ready, isFalse(ippoolv1.PoolNotReadyReason, "have one name"))
		s.expect(ready, isFalse(ippoolv1.PoolNotReadyReason, namespaced, "Delete the pool that has no claims"))
		s.expect(movable, isFalse(ippoolv1.ProviderIgnoresPauseReason, namespaced))
		s.remove(namesake.poolObject())
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
	})

	It("is unsafe to move until it is adopted, and has no marks on its own claims once it is released", func() {
		s := metal3Site("10.0.0.99", withCluster)
		own := s.fillWithIPClaims()

		Expect(s.kubectl("release")).To(exitWith(0))

		Expect(marksOn(get(s, s.metal3Object("IPClaim", "unowned")))).To(BeEmpty())
		Expect(s.kubectl("check")).To(exitWith(3, "ClaimStaysBehind", "unowned"))
		Expect(s.kubectl("adopt", "--apply")).To(exitWith(0))
		Eventually(s.kubectl).WithArguments("check").Should(exitWith(0))
		Expect(s.ipClaims()).To(Equal(own))
	})
})
