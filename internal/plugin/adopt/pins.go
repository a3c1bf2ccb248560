package adopt

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Pin is a claim that would import an IP, and a sentence about it.
type Pin struct {
	Claim *ipamv1.IPAddressClaim
	Why   string
}

// Pins returns one for each IP of the pools that a Cluster or a Machine uses without a claim. It keeps to one namespace unless within is empty.
func Pins(pools []observe.Sighting, within string) (pins []Pin) {
	imported := sets.New[string]()
	for _, pool := range pools {
		if pool.Concrete == nil || !pool.Concrete.CanBeSteered() || pool.Concrete.AllocationPrefix != 0 || pool.IsOnStandby() {
			continue
		}
		for _, h := range facts.NewIndex(pool.Facts).Unclaimed() {
			namespace, token := cmp.Or(pool.Ref.Namespace, h.Namespace), stored.IPToken(pool.Concrete.Network, h.IP)
			// The manager pins the addresses that a Cluster has for its templates.
			if within != "" && namespace != within || imported.Has(token) || h.Use == network.ClusterAddress || len(stored.ClaimedBy(h.Object)) > 0 {
				continue
			}
			imported.Insert(token)
			claim := &ipamv1.IPAddressClaim{Spec: ipamv1.IPAddressClaimSpec{PoolRef: pool.Ref.PoolRef()}}
			claim.SetGroupVersionKind(ipamv1.GroupVersion.WithKind(provider.ClaimKind))
			claim.ObjectMeta = metav1.ObjectMeta{
				Namespace: namespace, Name: fmt.Sprintf("%.200s-%s", strings.ReplaceAll(h.Object.GetName(), ".", "-"), strings.NewReplacer(".", "-", ":", "-").Replace(h.IP.StringExpanded())),
				Annotations: map[string]string{ippoolv1.AddressAnnotation: h.IP.String()},
			}
			if namespace == h.Namespace {
				claim.Labels = map[string]string{clusterv1.ClusterNameLabel: h.Cluster}
			}
			pins = append(pins, Pin{Claim: claim, Why: fmt.Sprintf("%s %s. Delete this claim when that is gone.", h.IP, h.Describe(pool.Ref, h.Namespace))})
		}
	}
	return pins
}
