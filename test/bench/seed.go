package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

var (
	poolKind    = inclusterv1.GroupVersion.WithKind("InClusterIPPool")
	ippoolKind  = ippoolv1.GroupVersion.WithKind(ippoolv1.IPPoolKind)
	addressKind = ipamv1.GroupVersion.WithKind("IPAddress")
)

// each calls do for from up to but not including to, several at a time.
func each(ctx context.Context, from, to int, do func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := from; i < to && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// space is a namespace with a Cluster.
type space struct {
	*lab.Cluster
	name    string
	cluster *clusterv1.Cluster
}

func newSpace(ctx context.Context, c *lab.Cluster, name string) (space, error) {
	s := space{Cluster: c, name: name, cluster: &clusterv1.Cluster{}}
	return s, errors.Join(c.EnsureNamespace(ctx, name), c.ApplyYAML(ctx, name, standin.Cluster), c.Get(ctx, s.key(standin.ClusterName), s.cluster))
}

func (s space) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.name, Name: name}
}

func (s space) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

// pool is a concrete pool, and the reference by which its claims name it.
type pool struct {
	space
	object *inclusterv1.InClusterIPPool
	ref    ipamv1.IPPoolReference
}

// addPool creates a pool on the namespace's network. If it is wrapped, its claims name the IPPool.
func (s space) addPool(ctx context.Context, name, addresses string, wrapped bool) (pool, error) {
	p := pool{space: s, object: &inclusterv1.InClusterIPPool{ObjectMeta: s.named(name), Spec: inclusterv1.InClusterIPPoolSpec{Addresses: []string{addresses}, Prefix: 8}}}
	p.object.Labels, p.ref = map[string]string{ippoolv1.NetworkLabel: s.name}, p.direct()
	if err := s.Create(ctx, p.object); err != nil || !wrapped {
		return p, err
	}
	p.ref.APIGroup, p.ref.Kind = ippoolKind.Group, ippoolKind.Kind
	return p, s.Create(ctx, &ippoolv1.IPPool{ObjectMeta: s.named(name), Spec: ippoolv1.IPPoolSpec{
		ProviderRef: ippoolv1.ProviderReference{APIVersion: inclusterv1.GroupVersion.String(), Kind: poolKind.Kind, Name: name},
	}})
}

func (p pool) direct() ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: poolKind.Group, Kind: poolKind.Kind, Name: p.object.Name}
}

func (p pool) claimKey(i int) client.ObjectKey {
	return p.key(fmt.Sprint(p.object.Name, "-", i))
}

func (p pool) newClaim(i int, owner client.Object) (*ipamv1.IPAddressClaim, error) {
	claim := &ipamv1.IPAddressClaim{ObjectMeta: p.named(p.claimKey(i).Name), Spec: ipamv1.IPAddressClaimSpec{PoolRef: p.ref}}
	claim.Labels = map[string]string{clusterv1.ClusterNameLabel: standin.ClusterName}
	return claim, controllerutil.SetOwnerReference(owner, claim, p.Scheme())
}

// claim creates the pool's ith claim, for the provider to serve.
func (p pool) claim(ctx context.Context, i int) error {
	claim, err := p.newClaim(i, p.cluster)
	if err != nil {
		return err
	}
	return p.Create(ctx, claim)
}

// seed creates a machine, its claim and its address without the provider, which would take 20 minutes for 10,000.
// The claim names a Cluster that does not exist, which is what makes the provider leave it alone.
func (p pool) seed(ctx context.Context, i int, ip netip.Addr) error {
	machine := &unstructured.Unstructured{}
	machine.SetAPIVersion("infrastructure.cluster.x-k8s.io/v1")
	machine.SetKind("StandInMachineTemplate")
	machine.SetNamespace(p.name)
	machine.SetName(p.claimKey(i).Name)
	if err := errors.Join(controllerutil.SetOwnerReference(p.cluster, machine, p.Scheme()), p.Create(ctx, machine)); err != nil {
		return err
	}
	claim, err := p.newClaim(i, machine)
	claim.Labels[clusterv1.ClusterNameLabel], claim.Finalizers = "seeded", []string{"ipam.cluster.x-k8s.io/ReleaseAddress"}
	if err := errors.Join(err, p.Create(ctx, claim)); err != nil {
		return err
	}
	address := &ipamv1.IPAddress{ObjectMeta: p.named(claim.Name), Spec: ipamv1.IPAddressSpec{
		ClaimRef: ipamv1.IPAddressClaimReference{Name: claim.Name}, PoolRef: p.direct(), Address: ip.String(), Prefix: new(int32(8)),
	}}
	address.Labels, address.Finalizers = map[string]string{clusterv1.ClusterNameLabel: "seeded"}, []string{"ipam.cluster.x-k8s.io/ProtectAddress"}
	return errors.Join(controllerutil.SetControllerReference(claim, address, p.Scheme()), controllerutil.SetOwnerReference(p.object, address, p.Scheme()), p.Create(ctx, address))
}

// addMachine creates a Machine of the Cluster that seed names, with an IP in its status. Cluster API is not to look at it.
func (s space) addMachine(ctx context.Context, name string, ip netip.Addr) error {
	machine := &clusterv1.Machine{ObjectMeta: s.named(name), Spec: clusterv1.MachineSpec{
		ClusterName: "seeded", Bootstrap: clusterv1.Bootstrap{DataSecretName: new(name)},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "StandInMachine", Name: name},
	}}
	if err := s.Create(ctx, machine); err != nil {
		return err
	}
	return s.Status().Patch(ctx, machine, client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"addresses":[{"type":"Hostname","address":%q},{"type":"InternalIP","address":%q}]}}`, name, ip)))
}

// nth returns the nth address of 10.0.0.0/8.
func nth(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}
