package e2e

import (
	"errors"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// outcome is how a run of the plugin ended.
type outcome struct {
	Code           int
	Stdout, Stderr string
}

func pluginPath() string {
	return tools.Release("kubectl-ippool-" + runtime.GOOS + "-" + runtime.GOARCH)
}

// kubectl runs the released plugin on the site.
func (s site) kubectl(args ...string) outcome {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd := exec.Command(pluginPath(),
		append([]string{args[0], "--kubeconfig", s.Kubeconfig, "--namespace", s.namespace}, args[1:]...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, lab.ClusterctlEnv(GinkgoT().TempDir())
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Expect(err).NotTo(HaveOccurred())
	}
	GinkgoWriter.Printf("$ kubectl ippool %s\n%s%s", strings.Join(args, " "), &stdout, &stderr)
	return outcome{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

func exitWith(code int, mentions ...string) OmegaMatcher {
	exits := gcustom.MakeMatcher(func(o outcome) (bool, error) { return o.Code == code, nil }).
		WithTemplate("Expected it {{.To}} exit with {{.Data}}. It did with {{.Actual.Code}}:\n{{.Actual.Stderr}}{{.Actual.Stdout}}", code)
	return And(exits, WithTransform(func(o outcome) string { return o.Stdout + o.Stderr }, And(mention(mentions...), Not(mention("\x1b")))))
}

// runningSite returns a Cluster with Machines that name the concrete pool, and a VIP. The pool is not wrapped.
func runningSite() site {
	GinkgoHelper()
	s := emptySite(namespaced)
	s.createPool()
	s.createCluster()
	s.allocate("vip")
	Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.pool))).To(Succeed())
	Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())
	return s
}

var _ = Describe("kubectl ippool", Label("plugin"), func() {
	It("status says so if a claim names a pool that does not exist", func() {
		s := emptySite(namespaced)
		s.request("early")
		Expect(s.kubectl("status")).To(exitWith(0, s.pool.Name, ippoolv1.PoolNotFoundReason))
	})

	It("status and who show what holds each IP, and why a claim waits", mainJob, func() {
		s := runningSite()
		s.patch(s.poolObject(), `{"spec":{"addresses":["10.0.0.10-10.0.0.14"],"excludedAddresses":["10.0.0.14"]}}`)
		Expect(s.kubectl("status")).To(exitWith(0, s.pool.Name, "NotWrapped"))
		s.wrap()
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Status.Addresses.Free", HaveValue(BeZero())))
		s.request("starved", withClusterName)

		Expect(s.kubectl("status", "-o", "wide")).To(exitWith(0, "[####################] 100%", "10.0.0.10-10.0.0.14", "Exhausted"))
		Expect(s.kubectl("status", " CIPP/Pool")).To(exitWith(0, "Cluster prod", "vip", "10.0.0.10", "starved", "waiting: InClusterIPPool "+s.pool.Name+" has no free address"))
		Expect(s.kubectl("status", "-A", "-o", "YAML")).To(exitWith(0, "namespace: "+s.namespace, "ip: 10.0.0.10"))
		Expect(s.kubectl("status", "typo")).To(exitWith(1, `no IPPool or pool "typo"`))
		Expect(s.kubectl("status", "-o", "xml")).To(exitWith(2, "use json, yaml, wide"))
		Expect(s.kubectl("__complete", "status", "")).To(HaveField("Stdout", HavePrefix("pool\n")))

		for _, spelling := range []string{"10.0.0.11", " 10.0.0.11/24,", "[::FFFF:a00:b]"} {
			Expect(s.kubectl("who", spelling)).To(exitWith(0, "10.0.0.11 is allocated", s.pool.Name, "Machine/workers-", "prod"), spelling)
		}
		Expect(s.kubectl("who", "10.0.0.10", "-o", "json").Stdout).To(MatchJSON(`{"items":[{"ip":"10.0.0.10","state":"allocated","namespace":"` +
			s.namespace + `","kind":"InClusterIPPool","pool":"` + s.pool.Name + `","ippool":"pool","claim":"vip"}]}`))
		Expect(s.kubectl("who", "10.0.0.14")).To(exitWith(0, "excluded"))
		Expect(s.kubectl("who", "192.0.2.1")).To(exitWith(3, "is in no pool"))
		Expect(s.kubectl("who", "10.0.0.300")).To(exitWith(2, "is no IP address", "such as 10.20.1.7"))
		s.patch(s.poolObject(), `{"spec":{"addresses":["10.0.0.10-10.0.0.99"]}}`)
		Expect(s.kubectl("who", "10.0.0.99")).To(exitWith(0, "is free in pool InClusterIPPool "+s.pool.Name))
	})

	It("pause and resume return once they have taken effect, and --force ends a hold", func() {
		s := clusterSite(namespaced)
		Expect(s.kubectl("pause", "pool")).To(exitWith(0, "Waiting", "paused"))
		Expect(get(s, s.poolObject())).To(bePaused())
		Expect(s.kubectl("resume", "pool")).To(exitWith(0, "resumed"))
		Expect(get(s, s.poolObject())).NotTo(bePaused())
		Expect(s.kubectl("pause", "typo")).To(exitWith(1, `no IPPool "typo"`))

		s.annotate(s.poolObject(), clusterv1.PausedAnnotation, "maintenance")
		s.expect(paused, isTrue(ippoolv1.PausedExternallyReason))
		Expect(s.kubectl("resume", "pool", "--force")).To(exitWith(3, "Someone else paused"))
		s.removePause(s.poolObject())

		By("losing an address while the pool is paused")
		ip := s.allocate("lost", viaIPPool)
		Expect(s.kubectl("pause", "pool")).To(exitWith(0))
		Eventually(stored(s, s.ippoolObject())).Should(HaveField("Annotations", HaveKeyWithValue(ippoolv1.LedgerAnnotation, mention(`"held":true`, ip))))
		s.awaitProvider()
		s.discard(&ipamv1.IPAddress{ObjectMeta: s.named("lost")})
		Expect(s.kubectl("resume", "pool")).To(exitWith(3, "missing: "+ip, "--force"))
		kept := s.kubectl("release")
		Expect(kept).To(exitWith(3, "a move holds it"))
		Expect(kept.Stdout).To(BeEmpty(), "the claims of a pool that stays wrapped need no change")
		Expect(s.kubectl("resume", "pool", "--force")).To(exitWith(0, "missing: "+ip, "resumed"))
		s.expectServing()
	})

	It("adopt and release change no IP, roll no machine, and leave pools and claims as they were", func() {
		m := must(lab.StartOne(ctx, GinkgoT().TempDir()))
		DeferCleanup(m.Stop)
		s, shared := emptySite(namespaced).on(m.Cluster), emptySite(global).on(m.Cluster)
		for _, s := range []site{s, shared} {
			s.createPool()
			s.createCluster()
			s.allocate("vip")
			Expect(s.ApplyYAML(ctx, s.namespace, standin.Machines(s.pool))).To(Succeed())
			Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, standin.MachineCount).Should(Succeed())
		}
		state := func() (all []string) {
			var claims ipamv1.IPAddressClaimList
			var machines clusterv1.MachineList
			Expect(errors.Join(s.List(ctx, &claims), s.List(ctx, &machines))).To(Succeed())
			objects := []client.Object{get(s, s.poolObject()), get(shared, shared.poolObject())}
			for i := range claims.Items {
				objects = append(objects, &claims.Items[i])
			}
			for i := range machines.Items {
				objects = append(objects, &machines.Items[i])
			}
			for _, obj := range objects {
				all = append(all, string(must(yaml.Marshal([]any{obj.GetUID(), obj.GetLabels(), obj.GetAnnotations(), obj.GetFinalizers()}))))
			}
			return append(all, string(must(yaml.Marshal([]lab.Allocations{must(s.allocations()), must(shared.allocations())}))))
		}
		before := state()

		Expect(s.kubectl("adopt").Stdout).To(MatchYAML("{apiVersion: cluster.x-k8s.io/v1beta1, kind: IPPool, metadata: {namespace: " + s.namespace + ", name: " + s.pool.Name +
			"}, spec: {providerRef: {apiVersion: ipam.cluster.x-k8s.io/v1alpha2, kind: InClusterIPPool, name: " + s.pool.Name + "}}}"))
		for _, managerRuns := range []bool{true, false} {
			Expect(s.kubectl("adopt", "-A", "--apply")).To(exitWith(0, s.pool.Name+" created", shared.pool.Name+" created"))
			for _, s := range []site{s, shared} {
				s.ippool = s.pool.Name
				s.expect(ready, isTrue(ippoolv1.ReadyReason))
				Expect(s.kubectl("pause", s.ippool)).To(exitWith(0))
			}
			Expect(s.kubectl("adopt", "-A")).To(And(exitWith(0, "No pool"), HaveField("Stdout", "")))
			marked := state()
			Expect(s.kubectl("release", "-A", "--dry-run")).To(exitWith(0, "deleted (dry run)", "vip released of"))
			Expect(state()).To(And(Equal(marked), Not(Equal(before))))
			if !managerRuns {
				Expect(m.KillManager()).To(Succeed())
				Expect(s.kubectl("resume", s.pool.Name, "--timeout=1s")).To(exitWith(1, "check that the manager is running"))
			}

			Expect(s.kubectl("release", "-A")).To(exitWith(0))
			Expect(state()).To(Equal(before))
		}
	})

	It("release lists the claims on stamped pools, although it leaves those pools for later", func() {
		f := sampleFleet("dual-stack")
		f.generate("prod", 2)
		Eventually(f.CheckProvisioned).WithArguments(ctx, f.namespace, 2).Should(Succeed())
		claims := slices.Collect(maps.Keys(must(f.allocations())))
		Expect(claims).To(HaveLen(4))
		Expect(f.kubectl("release", "--dry-run").Stdout).To(mention(append(claims, "InClusterIPPool prod-nodes")...))
	})

	It("says when it lacks the rights, and when the server cannot be reached", func() {
		s := wrappedSite(namespaced)
		viewer, lost := s.user("viewer"), s
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		Expect(listener.Close()).To(Succeed())
		lost.Cluster = &lab.Cluster{Kubeconfig: filepath.Join(GinkgoT().TempDir(), "kubeconfig")}
		Expect(lab.WriteKubeconfig(lost.Kubeconfig, &rest.Config{Host: "https://" + listener.Addr().String(), BearerToken: "none"}, "")).To(Succeed())

		for _, args := range [][]string{{"status"}, {"who", "10.0.0.1"}, {"addresses"}, {"check"}, {"adopt"}, {"pause", "pool"}, {"resume", "pool"}, {"release"}} {
			Expect(viewer.kubectl(args...)).To(exitWith(1, "you lack a right", "is forbidden"), args[0])
			Expect(lost.kubectl(args...)).To(exitWith(1, "cannot reach the server", listener.Addr().String()), args[0])
		}
		Expect(s.kubectl("staus")).To(exitWith(2, "--help"))
	})
})
