package webhooks

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// checkPreAllocations refuses a new one that could not be honoured, as a pin would be. old is nil on create.
func (v *validator) checkPreAllocations(ctx context.Context, old, p *ippoolv1.IPPool) (errs field.ErrorList) {
	path, ref := field.NewPath("spec", "preAllocations"), p.Spec.ProviderRef
	if len(p.Spec.PreAllocations) == 0 {
		return nil
	} else if !provider.For(ref.GroupKind()).Observe(&unstructured.Unstructured{}).CanBeSteered() {
		return field.ErrorList{field.Forbidden(path, "only the in-cluster provider's pools and Metal3's can be told which IP to give: remove them")}
	}
	// The pool may be yet to come.
	var pool *provider.Pool
	if kind, err := v.catalog.Pool(ctx, ref.GroupKind()); err == nil {
		pool, _ = v.pools.Fetch(ctx, kind, kind.Scoped(p.Namespace), ref.Name)
	}
	seen := map[netip.Addr]string{}
	for i, entry := range p.Spec.PreAllocations {
		fault := ""
		ip, err := iprange.ParseIP(entry.Address)
		switch {
		case err != nil:
			fault = err.Error()
		case seen[ip] != "":
			fault = fmt.Sprintf("%s is preallocated to %s too: choose another", ip, seen[ip])
		case pool == nil, old != nil && slices.Contains(old.Spec.PreAllocations, entry):
		case !pool.OpenEnded && !pool.Allocatable().Contains(ip) || pool.AllocationOf(ip) != ip:
			fault = fmt.Sprintf("%s does not hand out %s: choose from %s, or add that IP to the pool first", pool.Ref().Title(), ip, message.List(pool.Allocatable().Strings()))
		}
		if seen[ip] = entry.ClaimName; fault != "" {
			errs = append(errs, field.Invalid(path.Index(i).Child("address"), field.OmitValueType{}, fault))
		}
	}
	return errs
}
