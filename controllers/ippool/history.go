package ippool

import (
	"net/netip"

	"github.com/go-logr/logr"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// history logs when an IP is bound and when it is released. It goes by the claim's record, which is written once and
// then stays with the claim. So a restart finds nothing new in it, and neither does the target of a move.
type history struct {
	log logr.Logger
}

// changed takes any object. before is nil for a new one, and after for one that is gone.
func (h history) changed(before, after client.Object) {
	claim, isClaim := before.(*ipamv1.IPAddressClaim)
	if !isClaim {
		return
	}
	pool := provider.RefTo(claim.Spec.PoolRef).String()
	had := stored.RecordedIP(pool, claim)
	if after == nil {
		// The IP of an original that clusterctl deletes, and that of a copy which is given up, is in use on the other side.
		if had.IsValid() && !stored.AnnotatedForMove(claim) && !stored.PausedByUs(claim) {
			h.write("IP released", had, claim)
		}
		return
	}
	// A claim that loses its label with its record keeps its IP, in a pool that is no longer wrapped.
	has := stored.RecordedIP(pool, after)
	if had.IsValid() && has != had && after.GetLabels()[ippoolv1.ClaimLabel] != "" && !stored.AnnotatedForMove(after) {
		h.write("IP released", had, claim)
	}
	if has.IsValid() && has != had {
		h.write("IP bound", has, after.(*ipamv1.IPAddressClaim))
	}
}

func (h history) write(message string, ip netip.Addr, claim *ipamv1.IPAddressClaim) {
	h.log.Info(message, "ip", ip.String(), "namespace", claim.Namespace, "claim", claim.Name, "owner", provider.OwnerOf(claim),
		"cluster", provider.ClusterOf(claim, claim.Spec.ClusterName), "pool", claim.Spec.PoolRef.Kind+"/"+claim.Spec.PoolRef.Name)
}
