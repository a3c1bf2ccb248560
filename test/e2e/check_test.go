package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// survivesMove runs clusterctl on a pool that is not wrapped, and reports whether it ended with every IP in place
// and only one side allocating. A move that is refused a write again and again would go on like that for minutes.
func (s site) survivesMove() bool {
	GinkgoHelper()
	before, refusals := must(s.allocations()), 0
	s.awaitMovable()
	output, err := runClusterctl(lab.Move{Namespace: s.namespace, From: source, To: target, OnLine: func(line string) bool {
		// The provider also refuses to delete a pool whose addresses are gone but still in its cache. That passes.
		if strings.Contains(line, "Retrying with backoff") && strings.Contains(line, "denied the request") && len(must(s.addresses())) > 0 {
			refusals++
		}
		return refusals < 3
	}})
	if errors.Is(err, lab.ErrKilled) {
		return false
	}
	Expect(err).NotTo(HaveOccurred(), output)
	t := s.on(target)
	return must(Equal(before).Match(must(t.allocations()))) && (!s.serves() || !t.serves())
}

func unwrappedSite(kind string) site {
	GinkgoHelper()
	s := emptySite(kind)
	s.createPool()
	s.createCluster()
	return s
}

// expectSafeOnceWrapped checks the other half of a prediction. The specs of ordinary moves show that it holds.
func (s site) expectSafeOnceWrapped(mentions ...string) {
	GinkgoHelper()
	s.wrap()
	s.awaitMovable()
	Expect(s.kubectl("check")).To(exitWith(0, append(mentions, "The move is safe")...))
	s.remove(s.ippoolObject())
}

var _ = Describe("kubectl ippool check", Label("plugin"), func() {
	DescribeTable("predicts a move, with an IPPool and without", func(arrange func(site), finding string) {
		s := unwrappedSite(namespaced)
		s.fill(func() { s.allocateMany("machine", 3, ownedByCluster, withClusterName) })
		arrange(s)
		s.expectSafeOnceWrapped()

		if finding == "" {
			Expect(s.kubectl("check", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(0))
		} else {
			Expect(s.kubectl("check")).To(exitWith(3, finding, "kubectl ippool adopt"))
		}
		// Whether claims that nothing pauses lose their IPs depends on clusterctl's random order.
		if finding != "ClaimNotPaused" {
			Expect(s.survivesMove()).To(Equal(finding == ""))
		}
	},
		Entry("for claims that have the Cluster's name", func(site) {}, ""),
		Entry("for claims that lack it", func(s site) { s.allocate("node", ownedByCluster) }, "ClaimNotPaused"),
		Entry("for a VIP without an owner", func(s site) { s.allocate("vip") }, "ClaimStaysBehind"),
		Entry("for claims that named the IPPool mixed with direct ones", func(s site) {
			s.wrap()
			s.allocate("redirected", ownedByCluster, viaIPPool)
			s.remove(s.ippoolObject())
		}, "ClaimNotPaused"),
		Entry("for a VIP on a pool that is paused by hand", func(s site) {
			s.allocate("vip")
			s.annotate(s.poolObject(), clusterv1.PausedAnnotation, "maintenance")
		}, "ClaimStaysBehind"),
	)

	It("predicts the move of a cluster-scoped pool that one namespace uses, or two", Serial, func() {
		s := unwrappedSite(global)
		s.allocate("node", ownedByCluster, withClusterName)
		s.expectSafeOnceWrapped()
		Expect(s.kubectl("check")).To(exitWith(3, "BothSidesAllocate"))

		s.neighbour().allocate("node", ownedByCluster, withClusterName)
		s.expectSafeOnceWrapped("SharedPool (warning)")
		Expect(s.kubectl("check")).To(exitWith(3, "BothSidesAllocate"))
		Expect(s.survivesMove()).To(BeFalse())
	})

	It("foresees that clusterctl refuses a paused Cluster or a Machine without a Node, and leaves behind what has an owner that stays", func() {
		s := clusterSite(namespaced)
		s.awaitMovable()
		refusal := func() string {
			output, _ := runClusterctl(lab.Move{Namespace: s.namespace, From: source, To: target})
			return output
		}
		s.setPaused(s.clusterObject(), true)
		Expect(s.kubectl("check")).To(exitWith(3, "Cluster prod", "Paused: "))
		Expect(refusal()).To(mention("Clusters are paused"))
		s.setPaused(s.clusterObject(), false)

		keeper, notes := &corev1.ServiceAccount{ObjectMeta: s.named("keeper")}, &corev1.ConfigMap{ObjectMeta: s.named("notes")}
		Expect(s.Create(ctx, keeper)).To(Succeed())
		for _, owner := range []client.Object{keeper, get(s, s.clusterObject())} {
			Expect(controllerutil.SetOwnerReference(owner, notes, s.Scheme())).To(Succeed())
		}
		Expect(s.Create(ctx, notes)).To(Succeed())
		fleet{site: s}.addMachine()
		Expect(s.kubectl("check")).To(exitWith(3, "Machine prod-machine", "has no Node", "ConfigMap notes", "ServiceAccount keeper"))
		Expect(refusal()).To(mention("still provisioning the node"))
	})

	It("finds clashes and leftovers on the target, and a namespace that is misspelt", func() {
		s := clusterSite(namespaced)
		s.allocate("node", ownedByCluster)
		s.awaitMovable()
		t := s.on(target)
		t.createPool()
		check := func() outcome { return s.kubectl("check", "--to-kubeconfig", target.Kubeconfig) }
		Expect(check()).To(exitWith(0))

		t.allocate("squatter")
		rival := t
		rival.pool = ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: namespaced, Name: "rival"}
		rival.createPoolOf("10.0.0.99", 24)
		Expect(check()).To(exitWith(3, "AddressClash", "squatter (10.0.0.10)", "Leftovers", "PoolClash", "/rival", "both sides can hand out 10.0.0.11-10.0.0.99"))
		t.wrap()
		Expect(t.kubectl("pause", t.ippool)).To(exitWith(0))
		Expect(check()).To(HaveField("Stdout", Not(mention("BothSidesAllocate"))))

		alias := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(os.WriteFile(alias, bytes.ReplaceAll(must(os.ReadFile(source.Kubeconfig)), []byte("127.0.0.1"), []byte("localhost")), 0o600)).To(Succeed())
		Expect(s.kubectl("check", "--to-kubeconfig", alias)).To(exitWith(2, "lead to one cluster"))
		Expect(s.kubectl("check", "-n", "misspelt")).To(exitWith(1, `namespace "misspelt" does not exist`))
	})
})

var _ = Describe("What kubectl ippool check advises works", Label("plugin"), func() {
	It("for a cluster-scoped pool that the namespace does not use", Serial, func() {
		s := unwrappedSite(global)
		DeferCleanup(func() { s.remove(s.poolObject()) })
		var advice string
		for line := range strings.Lines(s.kubectl("check").Stdout) {
			if strings.Contains(line, "adopt "+s.pool.Name) {
				advice = commandIn(line, "Wrap the pool")
			}
		}
		s.shell(advice, "")
		s.ippool = s.pool.Name
		s.expect(ready, isTrue(ippoolv1.ReadyReason))
		Expect(s.kubectl("check").Stdout).NotTo(mention("adopt " + s.pool.Name))
		Expect(emptySite(namespaced).kubectl("status").Stdout).To(MatchRegexp(s.pool.Name + ` .* NotUsedHere\n`))
		Expect(s.kubectl("release", s.pool.Name)).To(exitWith(0))
	})

	It("for an IPPool whose pool is gone, and pools are released and adopted by name", func() {
		s := clusterSite(namespaced)
		other := s.wrapBeside("other", "10.1.0.10", 24)
		Expect(s.kubectl("release", "other", "typo")).To(exitWith(1, `no IPPool or pool "typo"`))
		Expect(s.kubectl("release", "Other,")).To(exitWith(0, "other deleted"))
		Expect(marksOn(get(other, other.poolObject()))).To(BeEmpty())
		Expect(marksOn(get(s, s.poolObject()))).NotTo(BeEmpty())
		Expect(s.kubectl("adopt", s.pool.Name)).To(HaveField("Stdout", BeEmpty()))
		Expect(s.kubectl("adopt", "other").Stdout).To(mention("name: other"))

		s.awaitMovable()
		s.remove(s.poolObject())
		s.expect(ready, isFalse(ippoolv1.PoolNotFoundReason))
		out := s.kubectl("check")
		Expect(out).To(exitWith(0, "The pool is gone"))
		s.shell(commandIn(out.Stdout, "delete its IPPool"), "")
		s.expectGone(s.ippoolObject())
	})

	DescribeTable("for a claim whose poolRef.apiGroup", func(group string) {
		s := clusterSite(namespaced)
		claim := s.claimManifest("v1beta1")
		claim.Object["spec"] = map[string]any{"poolRef": map[string]any{"apiGroup": group, "kind": namespaced, "name": s.pool.Name}}
		Expect(s.Create(ctx, claim)).To(Succeed())
		advice := []string{"spec.poolRef.apiGroup", "with apiGroup: " + ipamGroup}
		Eventually(s.claimNotes).Should(ConsistOf(mention(advice...)))
		Expect(s.kubectl("status", s.pool.Name)).To(And(exitWith(0, advice...), HaveField("Stdout", Not(mention("providerRef")))))
		Expect(s.kubectl("check")).To(exitWith(3, advice...))
	},
		Entry("has a version", ipamGroup+"/v1alpha2"),
		Entry("is missing", ""),
	)
})

var _ = Describe("kubectl ippool check", Label("plugin"), func() {
	It("names a policy that refuses the manager's writes", Serial, func() {
		s := unwrappedSite(namespaced).refuseFinalizers()
		Expect(s.Create(ctx, s.ippoolObject())).To(Succeed())
		s.expect(ready, isFalse(ippoolv1.RequestFailedReason))
		Expect(s.kubectl("check")).To(exitWith(3, "RequestFailed: ", "finalizers are against policy"))
		s.liftPolicy()
	})
})
