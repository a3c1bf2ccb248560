package observe

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// MaxRedirects is the most IPPools that a claim is passed on by.
const MaxRedirects = 4

// Redirects follows spec.redirectTo.
type Redirects struct {
	// IPPool returns one in the same namespace, or nil if it does not exist.
	IPPool func(name string) (*ippoolv1.IPPool, error)
	// Pool returns an IPPool's concrete pool, or nil if that is not known.
	Pool func(*ippoolv1.IPPool) *provider.Pool
}

// RedirectsIn follows them through a reader, and takes the concrete pools from their cache.
func RedirectsIn(ctx context.Context, from client.Reader, pools *provider.Pools, namespace string) Redirects {
	return Redirects{
		IPPool: func(name string) (*ippoolv1.IPPool, error) {
			ippool := &ippoolv1.IPPool{}
			if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, ippool, client.UnsafeDisableDeepCopy); err != nil {
				return nil, client.IgnoreNotFound(err)
			}
			return ippool, nil
		},
		Pool: func(ippool *ippoolv1.IPPool) *provider.Pool {
			return pools.Find(provider.NamedPool(ippool), namespace)
		},
	}
}

// Follow returns the IPPools that a new claim passes, from the one that it names to the one that serves it.
// If none does, it returns them as far as they go, with a *message.Problem.
func (r Redirects) Follow(start *ippoolv1.IPPool) ([]*ippoolv1.IPPool, error) {
	chain, names := []*ippoolv1.IPPool{start}, []string{start.Name}
	for last := start; last.Spec.RedirectTo != ""; last = chain[len(chain)-1] {
		name := last.Spec.RedirectTo
		path := strings.Join(append(names, name), " -> ")
		if slices.Contains(names, name) {
			return chain, message.Problemf(ippoolv1.InvalidRedirectReason, "The redirects form a loop: %s. Remove spec.redirectTo from the IPPool that is to serve new claims.", path)
		}
		if len(chain) > MaxRedirects {
			return chain, message.Problemf(ippoolv1.InvalidRedirectReason, "A claim is passed on at most %d times, and these are more: %s. Set spec.redirectTo of %s to the last IPPool.",
				MaxRedirects, path, start.Name)
		}
		next, err := r.IPPool(name)
		if err != nil {
			return chain, err
		}
		if next == nil || stored.IsDeleting(next) {
			return chain, message.Problemf(ippoolv1.RedirectTargetNotFoundReason, "IPPool %s redirects to IPPool %s, which does not exist. Create it, or correct spec.redirectTo.", last.Name, name)
		}
		if from, to := r.familyOf(start), r.familyOf(next); from != "" && to != "" && from != to {
			return chain, message.Problemf(ippoolv1.InvalidRedirectReason, "IPPool %s has %s addresses, and its claims would go to IPPool %s, which has %s. Set spec.redirectTo to a pool of the same family.",
				start.Name, from, name, to)
		}
		chain, names = append(chain, next), append(names, name)
	}
	return chain, nil
}

// familyOf returns nothing if the pool's ranges are unknown.
func (r Redirects) familyOf(ippool *ippoolv1.IPPool) string {
	switch pool := r.Pool(ippool); {
	case pool == nil || len(pool.Addresses) == 0:
		return ""
	case pool.Addresses[0].From().Is4():
		return "IPv4"
	default:
		return "IPv6"
	}
}

// observeRedirects finds what is wrong with the redirect of each of the pool's IPPools.
func (v *Observer) observeRedirects(ctx context.Context, from Store, o *Observation) error {
	for i := range o.IPPools {
		ippool := &o.IPPools[i]
		if ippool.Spec.RedirectTo == "" {
			continue
		}
		var all ippoolv1.IPPoolList
		if err := from.List(ctx, &all, ippool.Namespace, ""); err != nil {
			return err
		}
		_, err := Redirects{
			IPPool: func(name string) (*ippoolv1.IPPool, error) {
				if j := slices.IndexFunc(all.Items, func(p ippoolv1.IPPool) bool { return p.Name == name }); j >= 0 {
					return &all.Items[j], nil
				}
				return nil, nil
			},
			Pool: func(p *ippoolv1.IPPool) *provider.Pool {
				ref, _ := v.Catalog.Locate(ctx, provider.NamedPool(p), p.Namespace)
				return v.knownPool(ref)
			},
		}.Follow(ippool.IPPool)
		ippool.BadRedirect, _ = errors.AsType[*message.Problem](err)
	}
	return nil
}
