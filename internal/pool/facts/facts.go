// Package facts has what is known about one concrete pool, and an index of it. It has no client and no clock.
package facts

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Facts is everything that is known about one concrete pool. Decide does not modify it.
type Facts struct {
	Now time.Time
	// Scope is that of the manager that decides, and Started is when it started.
	Scope   stored.Scope
	Started time.Time
	Ref     provider.Ref
	Kind    Kind
	// GuardIsAway is true if the API server does not call the manager's webhooks. It is looked for only at the end of a scale-down.
	GuardIsAway bool
	// Pool is nil if the concrete pool does not exist or cannot be read.
	Pool *Pool
	// IPPools are all those whose providerRef names the pool.
	IPPools []IPPool
	// Claims and Addresses are all those whose poolRef names the pool.
	Claims    []Claim
	Addresses []Address
	// Others are what has one of the pool's IPs on its network, and is no part of the pool.
	Others []network.Holder
	// Reservations are all those on its network.
	Reservations stored.Reservations
	// Stranded are the claims whose stored poolRef names one of the IPPools.
	Stranded []StrandedClaim
	// Clusters covers the pool's namespace, or all namespaces for a cluster-scoped pool.
	Clusters []Cluster
}

// Kind describes the concrete pool's kind.
type Kind struct {
	// Problem is set if no pool of this kind can be wrapped.
	Problem *message.Problem
	// Resource is the name of the CRD.
	Resource      string
	ClusterScoped bool
	// MovesHierarchy is true if the CRD has clusterctl's move-hierarchy label.
	MovesHierarchy bool
	// FenceCommand is set if the manager's webhooks lack the kind. It gives the manager the right to add it.
	FenceCommand string
	// Undiscoverable names the CRDs, of the pool, claims, addresses and IPPools, that clusterctl does not list.
	Undiscoverable []string
	// DiscoverableSince is the last time that one of those CRDs may have got clusterctl's label, or zero.
	DiscoverableSince time.Time
	// WakesClaims is true if the provider looks at waiting claims when their pool is unpaused.
	WakesClaims bool
	// AddressesAreTheRecord is true if the provider keeps no allocation outside its IPAddress objects.
	AddressesAreTheRecord bool
	// External is true if an outside system allocates, so that nothing needs reserving when the pool leaves.
	External bool
	// RequestAnnotation is the annotation by which a claim asks the provider for an IP, if it has one. Such a provider
	// looks at a claim only while that has no status.
	RequestAnnotation string
}

// Pool is the concrete pool.
type Pool struct {
	metav1.ObjectMeta
	Owners Owners
	// Total and Free are nil if the provider does not report them.
	Total, Free *int64
	// Allocatable has the IPs that the pool may hand out. It is empty if they are unknown.
	Allocatable iprange.Set
	// Network is the value of the network label. Bits is the length of the prefix that each claim gets, or zero for one IP.
	Network string
	Bits    int
	// OnlyBoundaries is true if it hands out nothing, because all that it has are network or broadcast addresses.
	OnlyBoundaries bool
	// Preallocated has the IPs that the pool's spec keeps for a claim, each with the claim's name.
	Preallocated map[netip.Addr]string
	// ReuseGracePeriod is how long the IP of a deleted claim goes to no other.
	ReuseGracePeriod time.Duration
	// Cluster names the Cluster that the provider pauses the pool with, and without which it does not serve it.
	Cluster string
	// Namesake is the kind of another pool of this name, if the provider of either takes the claims of both for its own.
	Namesake string
	// NotReady is the provider's own account of what is wrong, if anything.
	NotReady string
	// IgnoresPause says why the provider would not honour a pause, if it would not.
	IgnoresPause string
	// KeysOnUID is true if the provider finds an allocation by its claim's UID.
	KeysOnUID bool
	// Needs leaves out the objects that do not exist.
	Needs    []Credential
	Overlaps []Overlap
	// Companions names the reservations with which the overlapping pools in its namespace would leave beside it.
	Companions []string
	// GrantedToOthers is what overlapping pools have been granted on their own arrival.
	GrantedToOthers iprange.Set
}

// Credential is a Secret or a ConfigMap that the provider needs for the pool. One that cannot be read has the Movability Unknown.
type Credential struct {
	metav1.ObjectMeta
	Kind   string
	Owners Owners
	// Shared is true if another wrapped pool needs it too.
	Shared bool
}

// LabelCommand returns the command that makes clusterctl take it along.
func (c Credential) LabelCommand(namespace string) string {
	return fmt.Sprintf("kubectl label %s %s -n %s %s=", strings.ToLower(c.Kind), c.Name, namespace, clusterctlv1.ClusterctlMoveLabel)
}

// Overlap is the addresses that another pool on the same network has too.
type Overlap struct {
	With   provider.Ref
	Ranges []string
}

// IPPool is an IPPool that names the concrete pool.
type IPPool struct {
	*ippoolv1.IPPool
	Owners Owners
	// First is true if no IPPool of another pool in the namespace has a ledger and comes before it by name.
	// It is only looked for while the pool is paused.
	First bool
	// AtRisk are the pools without an IPPool whose IPs a move of its namespace would lose or double.
	AtRisk []provider.Ref
	// BadRedirect says why its spec.redirectTo leads to no pool, if it does not.
	BadRedirect *message.Problem
}

// Claim is an IPAddressClaim, or a claim of the provider's own kind.
type Claim struct {
	metav1.ObjectMeta
	// Native is the provider's kind, and empty for an IPAddressClaim.
	Native schema.GroupVersionKind
	Owners Owners
	// Cluster is the name of the claim's Cluster, if it has one. NamesCluster is true if the claim names it by its
	// spec or label, and not by an owner alone. Only then does a provider pause the claim with the Cluster.
	Cluster      string
	NamesCluster bool
	// Served is true if the claim's status names an address.
	Served bool
	// Failure is the provider's own account of why it has not served the claim, if it gives one.
	Failure string
}

// StrandedClaim is a claim that got past the redirect.
type StrandedClaim struct {
	Namespace, Name, IPPool string
}

// Address is an IPAddress, or an address of the provider's own kind.
type Address struct {
	metav1.ObjectMeta
	// Native is the provider's kind, and empty for Cluster API's.
	Native schema.GroupVersionKind
	Claim  string
	// ClaimUID is that of the claim that owns the address, if one does.
	ClaimUID types.UID
	// Owners is about those besides its claim and its pool.
	Owners Owners
	IP     netip.Addr
}

// Cluster is a Cluster API Cluster.
type Cluster struct {
	Namespace, Name string
	// Paused is true for spec.paused and for the paused annotation.
	Paused bool
	// Held is true if the only pause is ours, with which a new Cluster waits for its addresses.
	Held bool
	// PausedByClusterctl is true if clusterctl set spec.paused.
	PausedByClusterctl bool
	Deleting           bool
	// DeletedForMove is true if it is clusterctl that deletes the Cluster.
	DeletedForMove bool
	// PausedAt is when clusterctl paused it, by the API server's clock, or zero.
	PausedAt time.Time
}
