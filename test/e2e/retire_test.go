package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// moveByPlugin runs kubectl ippool move on the site.
func (s site) moveByPlugin(args ...string) outcome {
	GinkgoHelper()
	return s.kubectl(append([]string{"move", "--to-kubeconfig", s.moving().destination().Kubeconfig, "--clusterctl", tools.Clusterctl()}, args...)...)
}

// sharedClass returns a namespace with a class that others may use. It has a template of each kind.
func sharedClass() fleet {
	GinkgoHelper()
	home := emptyFleet()
	api := home.apiTemplate()
	api.Spec.AllowedNamespaces = &metav1.LabelSelector{}
	Expect(home.Create(ctx, api)).To(Succeed())
	Expect(home.Create(ctx, home.newTemplate("nodes", forAllNamespaces))).To(Succeed())
	home.createVIPClass("api", vipVariables)
	home.annotate(home.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
	return home
}

// busyTenant returns a namespace with a pool for VIPs, and a Cluster of a sharedClass that has addresses from both templates.
func (f fleet) busyTenant() (fleet, lab.Allocations) {
	GinkgoHelper()
	tenant := f.tenant()
	tenant.createPoolOf(vipRange, 16)
	tenant.wrap()
	tenant.add("prod")
	tenant.awaitAddresses("prod")
	nodes := tenant.stamped("prod-nodes")
	before := nodes.fill(func() { nodes.allocateMany("node", 2, ownedByCluster) })
	Eventually(tenant.CheckProvisioned).WithArguments(ctx, tenant.namespace, 0).Should(Succeed())
	return tenant, before
}

// managementCluster is five namespaces: a shared class, its tenant, two users of a shared pool, and a pool without a Cluster.
// The last two have no IPPool.
type managementCluster struct {
	home, tenant        fleet
	first, second, bare site
	before              map[string]lab.Allocations
}

func fillManagementCluster() managementCluster {
	GinkgoHelper()
	m := managementCluster{home: sharedClass(), bare: emptySite(namespaced)}
	m.tenant, _ = m.home.busyTenant()
	m.first, m.second, _, _ = sharedSites()
	m.bare.createPool()
	m.bare.fill(func() { m.bare.allocateMany("vip", 2) })
	m.before = map[string]lab.Allocations{}
	for _, s := range m.withIPs() {
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, 0).Should(Succeed())
		m.before[s.namespace] = must(s.allocations())
	}
	m.second.ippool, m.bare.ippool = m.second.pool.Name, m.bare.pool.Name
	return m
}

func (m managementCluster) withIPs() []site {
	return []site{m.tenant.site, m.first, m.second, m.bare}
}

// retire runs the documented command.
func (m managementCluster) retire() string {
	GinkgoHelper()
	return m.bare.shell(m.bare.runbook("move -A"), "yes\n")
}

// expectRetired checks that every IP is on the target, that nothing there is paused, and that the source has nothing left.
func (m managementCluster) expectRetired() {
	GinkgoHelper()
	for _, s := range append(m.withIPs(), m.home.site) {
		left := s.shell("kubectl get -o name clusters,clusterclasses,cipp,inclusterippools,ipaddressclaims,ippooltemplates,ipaddressclaimtemplates -n "+s.namespace, "")
		Expect(left).To(BeEmpty())
	}
	for _, s := range m.withIPs() {
		s.on(target).expectLive(m.before[s.namespace], m.before[m.first.namespace], m.before[m.second.namespace])
	}
	for _, s := range []site{m.tenant.site, m.first, m.second} {
		s.on(target).expectUnpaused()
	}
	m.tenant.on(target).stamped("prod-nodes").expectLive(m.before[m.tenant.namespace])
	Expect(get(m.home.site.on(target), m.home.classObject())).NotTo(bePaused())
	Expect(m.first.serves()).To(BeFalse())
}

func (s site) expectUnpaused() {
	GinkgoHelper()
	Expect(ptr.Deref(get(s, s.clusterObject()).Spec.Paused, false)).To(BeFalse(), "the Cluster's spec.paused")
}

// standInClusterctl returns a script that stands in for clusterctl. $REAL is the real one.
func standInClusterctl(script string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "clusterctl")
	Expect(os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nREAL=%q\n%s\n", tools.Clusterctl(), script), 0o700)).To(Succeed())
	return path
}

const realVersion = `[ "$1" = move ] || exec "$REAL" "$@"; `

var _ = Describe("kubectl ippool move", Label("move", "plugin", "retire"), func() {
	It("retires a management cluster with one command", Serial, func() {
		inOwnLab()
		m := fillManagementCluster()
		unused := newSite(source, global)
		unused.createPool()

		output := m.retire()

		Expect(output).To(mention("name: "+m.bare.pool.Name, "IPPool default/"+unused.pool.Name+" is new"))
		Expect(output).To(MatchRegexp(`(?m)^%s +%s `, m.home.namespace, m.tenant.namespace), "the class comes after its user")
		Expect(output).To(MatchRegexp(`(?m)^%s +Moved +5 +-`, m.first.namespace))
		m.expectRetired()
		Expect([]bool{unused.serves(), unused.on(target).serves()}).To(HaveExactElements(false, true))

		By("giving a new Cluster on the target addresses of its own")
		tenant := m.tenant.on(target)
		tenant.add("new")
		Expect(tenant.awaitAddresses("new").Spec.ControlPlaneEndpoint.Host).NotTo(Equal(m.before[tenant.namespace]["prod-api"]))
		Expect(must(tenant.stamped("new-nodes").slice())).NotTo(Equal(must(tenant.stamped("prod-nodes").slice())))
		Expect(m.retire()).To(mention("No namespace has anything to move"))
	})

	It("takes a new operator through the tutorial", Serial, func() {
		inOwnLab()
		steps := strings.Join(blocksOf("tutorial.md", "sh")[1:], "")
		output := site{Cluster: source}.shell(fmt.Sprintf("set -e; cd %q; TARGET=%q\n%s", tools.Repository, target.Kubeconfig, steps), "y\n")
		for _, printed := range blocksOf("tutorial.md", "text") {
			for line := range strings.Lines(printed) {
				// The names of Machines and the ports are random.
				if !strings.Contains(line, "workers-") && !strings.Contains(line, "127.0.0.1") {
					Expect(strings.Join(strings.Fields(output), " ")).To(mention(strings.Join(strings.Fields(line), " ")))
				}
			}
		}
	})

	It("goes on from wherever it is killed", mainJob, func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		for writes := 3; s.killedAfter(writes, "move", "--clusterctl", tools.Clusterctl()); writes += 11 {
			Expect(s.serves() && s.on(target).serves() && s.serves()).To(BeFalse())
		}
		s.on(target).expectLive(before)
		s.expectEmpty()
		Expect(s.moveByPlugin("--yes", "-o", "json")).To(exitWith(0, `"result": "Moved"`, `"ips": 5`))
	})

	It("goes on after Ctrl-C, and recover --abort is the way back", func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		interrupting := standInClusterctl(realVersion + `kill -INT $PPID; exec sleep 60`)
		Expect(s.moveByPlugin("--yes", "--clusterctl", interrupting)).To(exitWith(1, "run the same command again"))
		Expect(s.serves()).To(BeFalse())
		Expect(s.recoverMove("--abort", "--yes")).To(exitWith(0, "is on the source"))
		s.expectLive(before)

		Expect(s.moveByPlugin("--yes", "--clusterctl", interrupting)).To(exitWith(1))
		Expect(s.shell(s.runbook("move -n NAMESPACE --kubeconfig SOURCE --to-kubeconfig TARGET   #"), "y\n")).To(mention("Moved"))
		s.on(target).expectLive(before)
	})

	DescribeTable("goes on by itself after a clusterctl that dies", func(at string) {
		s, before := busySite(namespaced)
		s.awaitMovable()
		dying := standInClusterctl(realVersion + `[ -e "$0.died" ] && exec "$REAL" "$@"; touch "$0.died"; "$REAL" "$@" 2>&1 | sed -u '/` + at + `/q'; exit 1`)
		Expect(s.moveByPlugin("--yes", "--clusterctl", dying)).To(exitWith(0, "recovering"))
		s.on(target).expectLive(before)
		s.expectEmpty()
	},
		Entry("while it copies", "^Creating IPAddress="),
		Entry("while it deletes", "^Deleting IPAddressClaim="),
	)

	It("puts the source back in service if clusterctl does not start, and leaves an operator's pause", func() {
		s, before := busySite(namespaced)
		other := s.wrapBeside("other", "10.1.0.10", 24)
		s.setPaused(other.ippoolObject(), true)
		Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, 0).Should(Succeed())
		Expect(s.moveByPlugin("--yes", "--clusterctl", standInClusterctl(realVersion+`echo "Error: no"; exit 1`))).To(exitWith(1, "the source serves again: clusterctl failed: no"))
		s.expectLive(before)

		Expect(s.moveByPlugin("--yes")).To(exitWith(0, "IPPool other is still paused"))
		s.on(target).expectLive(before)
		other.on(target).expect(paused, isTrue(ippoolv1.PausedBySpecReason))
	})

	It("changes nothing without a fit clusterctl, the rights, a plain command line or a yes", func() {
		s := unwrappedSite(namespaced)
		s.allocate("vip")
		s.patch(s.clusterObject(), `{"metadata":{"labels":{"kustomize.toolkit.fluxcd.io/name":"fleet","kustomize.toolkit.fluxcd.io/namespace":"flux-system"}}}`)
		s.awaitMovable()
		old := standInClusterctl(`echo '{"clusterctl":{"gitVersion":"v1.10.4"}}'`)

		Expect(s.moveByPlugin("--yes", "--clusterctl", "/missing")).To(exitWith(3, "Install the clusterctl"))
		Expect(s.moveByPlugin("--yes", "--clusterctl", old)).To(exitWith(3, "it is v1.10.4"))
		Expect(s.moveByPlugin("--yes", "-A")).To(exitWith(2, "give one"))
		Expect(s.moveByPlugin("--yes", "--token", "other")).To(exitWith(2, "put it into the kubeconfig"))
		Expect(s.moveByPlugin("--yes", "-n", s.namespace+", misspelt,")).To(exitWith(1, `"misspelt" does not exist`))
		Expect(s.reader().moveByPlugin("--yes", "--to-kubeconfig", target.Kubeconfig)).To(exitWith(3, "you may not create", "on the source"))
		Expect(s.moveByPlugin()).To(exitWith(3, "add --yes"))
		Expect(s.moveByPlugin("--dry-run", "-n", " "+strings.ToUpper(s.namespace)+",")).To(exitWith(0, "kind: IPPool", "flux suspend kustomization fleet -n flux-system"))

		Expect(marksOn(get(s, s.poolObject()))).To(BeEmpty())
		Expect(s.on(target).has(s.namespaceObject())).To(BeFalse())
	})

	It("refuses a target whose manager is down", Serial, func() {
		s, before := busySite(namespaced)
		s.awaitMovable()
		withoutManager(running.Target)
		Expect(s.moveByPlugin("--yes")).To(exitWith(3, "does not answer on the target"))
		s.expectLive(before)
	})

	It("finishes a move in which clusterctl has stuck on a pool without an IPPool", func() {
		s := unwrappedSite(namespaced)
		before := s.fill(func() {
			s.allocateMany("node", 2, ownedByCluster, withClusterName)
			s.allocate("vip")
		})
		Expect(s.survivesMove()).To(BeFalse())
		Expect(s.recoverMove()).To(exitWith(0, "stage Deleting", "copy IPAddress vip to the target"))
		for writes := 1; writes < 4; writes++ {
			Expect(s.killedAfter(writes, "recover", "--finish")).To(BeTrue())
		}

		Expect(s.moveByPlugin("--yes")).To(exitWith(0, "goes on from stage Deleting"))

		t := s.on(target)
		Expect(t.awaitIP("vip")).To(Equal(before["vip"]))
		Expect(t.allocations()).To(Equal(before))
		t.expectUnpaused()
		s.expectEmpty()
	})

	It("moves a namespace that has no pool, although it is killed", func() {
		s := emptySite(namespaced)
		s.createCluster()
		s.awaitMovable()
		for writes := 5; s.killedAfter(writes, "move", "--clusterctl", tools.Clusterctl()); writes += 5 {
			Expect(s.on(target).recoverMove("-o", "json").Stdout).NotTo(mention("remove"), "the sides are swapped")
		}
		s.on(target).expectUnpaused()
		s.expectGone(s.clusterObject())
	})
})
