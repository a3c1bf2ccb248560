package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// mover runs the real clusterctl move on a site, and watches over the promises while it runs.
type mover struct {
	site
	hooks []func(lab.Request) bool
	// bothMayServe is for a target on which the pool was put to use before the move.
	bothMayServe bool
	// unprepared is for an operator who does not wait for the manager first.
	unprepared bool
}

// moving returns a mover from the site's side to the other.
func (s site) moving() mover {
	return mover{site: s}
}

func (m mover) destination() site {
	if m.Cluster == source {
		return m.on(target)
	}
	return m.on(source)
}

// at calls do just before clusterctl's nth request with that method on that resource. If do returns false,
// clusterctl is killed there.
func (m mover) at(n int, method, resource string, do func() bool) mover {
	seen := 0
	m.hooks = append(m.hooks, func(req lab.Request) bool {
		if !req.Is(method, resource) {
			return true
		}
		seen++
		return seen != n || do()
	})
	return m
}

func (m mover) killedAt(n int, method, resource string) mover {
	return m.at(n, method, resource, func() bool { return false })
}

// eagerly has clusterctl look for block-move at the very moment that it is gone, and not five seconds later.
// That leaves the manager the least time, and saves the specs the wait.
func (m mover) eagerly() mover {
	var once sync.Once
	m.hooks = append(m.hooks, func(req lab.Request) bool {
		if req.Is(http.MethodGet, "ippools/"+m.ippool) {
			once.Do(func() {
				Eventually(stored(m.site, m.ippoolObject())).WithPolling(5 * time.Millisecond).ShouldNot(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
			})
		}
		return true
	})
	return m
}

// complete runs the move to its end, and returns the site where it has arrived.
func (m mover) complete() site {
	GinkgoHelper()
	output, err := m.run()
	Expect(err).NotTo(HaveOccurred(), output)
	return m.destination()
}

// interrupt runs the move until a hook kills it.
func (m mover) interrupt() site {
	GinkgoHelper()
	output, err := m.run()
	Expect(err).To(MatchError(lab.ErrKilled), output)
	return m.destination()
}

func (m mover) run() (string, error) {
	GinkgoHelper()
	if !m.unprepared {
		m.awaitMovable()
	}
	renumbered := m.watchAddresses()
	var overlap error
	output, err := runClusterctl(lab.Move{Namespace: m.namespace, From: m.Cluster, To: m.destination().Cluster, Before: func(req lab.Request) (proceed bool) {
		defer GinkgoRecover()
		if req.Method != http.MethodGet && !m.bothMayServe && overlap == nil && m.serves() && m.destination().serves() && m.serves() {
			overlap = fmt.Errorf("both sides could allocate before %s %s", req.Method, req.Path)
		}
		return m.runHooks(req)
	}})
	Expect(overlap).NotTo(HaveOccurred())
	Expect(renumbered()).To(BeEmpty(), "claims whose IP changed during the move")
	return output, err
}

func (m mover) runHooks(req lab.Request) bool {
	defer GinkgoRecover()
	return !slices.ContainsFunc(m.hooks, func(hook func(lab.Request) bool) bool { return !hook(req) })
}

func runClusterctl(move lab.Move) (string, error) {
	// A move that is blocked goes on waiting for six minutes.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return move.Run(ctx)
}

// awaitMovable does what an operator does first: it waits for the Cluster, and for the IPPool to count every claim.
func (s site) awaitMovable() {
	GinkgoHelper()
	var machines clusterv1.MachineList
	Expect(s.List(ctx, &machines, client.InNamespace(s.namespace))).To(Succeed())
	Eventually(s.CheckProvisioned).WithArguments(ctx, s.namespace, len(machines.Items)).Should(Succeed())
	Eventually(func(g Gomega) {
		ippool, err := stored(s, s.ippoolObject())()
		if apierrors.IsNotFound(err) {
			return
		}
		g.Expect(ippool.Status.Claims.Bound).NotTo(BeNil())
		var claims ipamv1.IPAddressClaimList
		g.Expect(s.List(ctx, &claims, client.InNamespace(s.namespace))).To(Succeed())
		g.Expect(claims.Items).NotTo(ContainElement(HaveField("Labels", Not(HaveKey(ippoolv1.ClaimLabel)))))
		onPool := slices.DeleteFunc(claims.Items, func(c ipamv1.IPAddressClaim) bool { return c.Spec.PoolRef != s.pool })
		g.Expect(*ippool.Status.Claims.Bound + *ippool.Status.Claims.Pending).To(BeEquivalentTo(len(onPool) + len(must(s.ipClaims()))))
	}).Should(Succeed())
}

// serves reports whether the provider could allocate from the pool here.
func (s site) serves() bool {
	pool, err := stored(s, s.poolObject())()
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	_, isPaused := pool.GetAnnotations()[clusterv1.PausedAnnotation]
	return err == nil && !isPaused
}

// watchAddresses returns a function that reports every claim that either side has given another IP since the call.
func (m mover) watchAddresses() func() []string {
	GinkgoHelper()
	before := must(m.allocations())
	var (
		watchers   sync.WaitGroup
		stops      []func()
		mu         sync.Mutex
		renumbered []string
	)
	for _, side := range []*lab.Cluster{source, target} {
		w := m.on(side).listAndWatch(&ipamv1.IPAddressList{})
		stops = append(stops, w.Stop)
		watchers.Go(func() {
			for event := range w.ResultChan() {
				address, ok := event.Object.(*ipamv1.IPAddress)
				if ok && before[address.Spec.ClaimRef.Name] != "" && before[address.Spec.ClaimRef.Name] != address.Spec.Address {
					mu.Lock()
					renumbered = append(renumbered, address.Spec.ClaimRef.Name)
					mu.Unlock()
				}
			}
		})
	}
	return func() []string {
		for _, stop := range stops {
			stop()
		}
		watchers.Wait()
		return renumbered
	}
}

// rollBack unpauses the Cluster, as an operator does on the source after a move was killed.
func (s site) rollBack() {
	GinkgoHelper()
	s.setPaused(s.clusterObject(), false)
}

// overrideHold removes the pause from the concrete pool.
func (s site) overrideHold() {
	GinkgoHelper()
	s.removePause(s.poolObject())
	Eventually(s.events).Should(ContainElement(ippoolv1.HoldOverriddenReason))
}
