package model

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

// The safeguards of a crowd.
const (
	admittedList safeguard = "the list of admitted addresses"
	ipLabel      safeguard = "the ip label"
	endpoints    safeguard = "the endpoints in the inventory"
)

// crowd is one management cluster in which two pools overlap, and a Cluster has a hand-picked endpoint in both.
// Each pool has a provider of its own. The real guard runs in two replicas, whose inventories lag as far as the schedule likes,
// and every request that it makes is a step.
type crowd struct {
	*rand.Rand
	without  safeguard
	now      time.Time
	pools    []*provider.Pool
	endpoint netip.Addr

	// The API server has these. Its events are the changes of claims and addresses, in order.
	claims    []*ipamv1.IPAddressClaim
	addresses []*ipamv1.IPAddress
	events    [][2]metav1.Object
	admitted  []stored.Admission
	version   int

	replicas [2]struct {
		*network.Inventory
		seen int
	}
	broken error
}

// guardCall is the API server as one call of the guard sees it.
type guardCall struct {
	*crowd
	step func()
	// read is the version of the list of admitted addresses that it has.
	read int
}

func (c *guardCall) Reread(obj metav1.Object) (metav1.Object, error) {
	c.step()
	if address, ok := obj.(*ipamv1.IPAddress); ok && !slices.Contains(c.addresses, address) {
		return nil, nil
	}
	if claim, ok := obj.(*ipamv1.IPAddressClaim); ok && !slices.Contains(c.claims, claim) {
		return nil, nil
	}
	return obj, nil
}

func (c *guardCall) Claim(ref corev1.ObjectReference) (*ipamv1.IPAddressClaim, error) {
	c.step()
	if i := slices.IndexFunc(c.claims, func(claim *ipamv1.IPAddressClaim) bool { return claim.UID == ref.UID }); i >= 0 {
		return c.claims[i], nil
	}
	return nil, nil
}

func (c *guardCall) Labelled(token string) (all []metav1.Object, _ error) {
	c.step()
	for _, address := range c.addresses {
		if address.Labels[ippoolv1.IPLabel] == token && c.without != ipLabel {
			all = append(all, address)
		}
	}
	return all, nil
}

func (c *guardCall) Admitted() ([]stored.Admission, error) {
	c.step()
	c.read = c.version
	return slices.Clone(c.admitted), nil
}

func (c *guardCall) Admit(all []stored.Admission) (bool, error) {
	c.step()
	if c.without == admittedList {
		return true, nil
	}
	if c.read != c.version {
		return false, nil
	}
	c.admitted, c.version = all, c.version+1
	return true, nil
}

// serve is a provider. It makes claims of its own, some of them pinned, and gives each the lowest IP that its pool has free.
func (c *crowd) serve(pool *provider.Pool, step func() bool) {
	for n := 0; step(); n++ {
		r := guard.Request{Claim: network.Claim{Pool: pool.Ref(), Namespace: pool.GetNamespace(), Name: fmt.Sprint("c", n)}, Replaceable: true}
		if c.IntN(4) == 0 {
			r.Want.IP = objects.IP(1 + c.IntN(12))
		}
		claim, free := objects.Claim(pool, r.Name, r.Want), pool.Allocatable()
		c.claims, c.events = append(c.claims, claim), append(c.events, [2]metav1.Object{nil, claim})
		for _, address := range c.addresses {
			if address.Namespace == claim.Namespace {
				free = free.Without(iprange.Single(iprange.ParseAddress(address.Spec.Address)))
			}
		}
		if len(free) == 0 {
			continue
		}
		r.Choice, r.Reference = free[0].From(), corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		inventory, ip, err := c.replicas[c.IntN(2)].Inventory, r.Choice, error(nil)
		if !guard.IsPlain(r, pool, inventory, slices.Values(c.pools), &guardCall{crowd: c, step: func() { step() }}) {
			ip, err = guard.Admit(r, pool, inventory, &guardCall{crowd: c, step: func() { step() }}, c.now)
		}
		if step() && err == nil {
			c.store(claim, ip)
		}
	}
}

func (c *crowd) store(claim *ipamv1.IPAddressClaim, ip netip.Addr) {
	address := objects.Address(claim, ip)
	address.Labels = map[string]string{ippoolv1.IPLabel: stored.IPToken("", ip)}
	if ip == c.endpoint && len(claim.Annotations) == 0 || slices.ContainsFunc(c.addresses, func(a *ipamv1.IPAddress) bool { return a.Spec.Address == address.Spec.Address }) {
		c.broken = fmt.Errorf("%s: %s is given to %s/%s, and is live already", neverTwice, ip, claim.Namespace, claim.Name)
	}
	c.addresses, c.events = append(c.addresses, address), append(c.events, [2]metav1.Object{nil, address})
}

func (c *crowd) release(address *ipamv1.IPAddress) {
	i := slices.IndexFunc(c.claims, func(claim *ipamv1.IPAddressClaim) bool { return claim.UID == provider.ClaimUID(address) })
	c.events = append(c.events, [2]metav1.Object{address, nil}, [2]metav1.Object{c.claims[i], nil})
	c.claims, c.addresses = slices.Delete(c.claims, i, i+1), slices.DeleteFunc(c.addresses, func(a *ipamv1.IPAddress) bool { return a == address })
}

// playCrowd returns the number of addresses that a schedule ends with, and the promise that it breaks.
func playCrowd(seed uint64, without safeguard) (int, error) {
	c := &crowd{Rand: rand.New(rand.NewPCG(seed, 0)), without: without, now: time.Unix(1e9, 0)}
	c.pools, c.endpoint = []*provider.Pool{objects.Pool("one", "pool", "", "10.0.0.1-10.0.0.10"), objects.Pool("two", "pool", "", "10.0.0.3-10.0.0.12")}, objects.IP(3+c.IntN(4))
	var providers [2]func() (struct{}, bool)
	for i := range providers {
		if c.replicas[i].Inventory = objects.Inventory(c.pools); without != endpoints {
			c.replicas[i].Change(nil, objects.Cluster("three", "prod", c.endpoint))
		}
		next, stop := iter.Pull(func(yield func(struct{}) bool) {
			running := true
			c.serve(c.pools[i], func() bool { running = running && yield(struct{}{}); return running })
		})
		defer stop()
		providers[i] = next
	}
	for range 200 {
		switch n, i := c.IntN(20), c.IntN(2); {
		case n < 14:
			providers[i]()
		case n < 17:
			for r := &c.replicas[i]; r.seen < len(c.events) && c.IntN(4) > 0; r.seen++ {
				r.Change(c.events[r.seen][0], c.events[r.seen][1])
			}
		case n < 18 && len(c.addresses) > 0:
			c.release(c.addresses[c.IntN(len(c.addresses))])
		default:
			// All of a schedule is shorter than the API server may take for a request.
			c.now = c.now.Add(guard.AdmittedFor / 100)
		}
	}
	return len(c.addresses), c.broken
}

func TestNoIPIsLiveTwiceInOverlappingPoolsBesideAHandPickedEndpoint(t *testing.T) {
	served := 0
	rapid.Check(t, func(t *rapid.T) {
		count, broken := playCrowd(rapid.Uint64().Draw(t, "seed"), "")
		if served += count; broken != nil {
			t.Fatal(broken)
		}
	})
	if served == 0 {
		t.Error("no claim was served")
	}
}

func TestAnIPIsLiveTwiceInACrowdWithoutAnyOneGuard(t *testing.T) {
	for _, without := range []safeguard{admittedList, ipLabel, endpoints} {
		t.Run(string(without), func(t *testing.T) {
			for seed := range uint64(10000) {
				if _, broken := playCrowd(seed, without); broken != nil {
					t.Logf("schedule %d: %v", seed+1, broken)
					return
				}
			}
			t.Error("no schedule broke a promise, so the model does not exercise this guard")
		})
	}
}
