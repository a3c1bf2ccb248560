package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/observe"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Its name puts it after the redirect, so it sees the concrete pool.
// +kubebuilder:webhook:name=verify-pin.ippool.cluster.x-k8s.io,path=/verify-pin,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddressclaims;ipclaims,verbs=create;update,admissionReviewVersions=v1

var pinPath = field.NewPath("metadata", "annotations").Key(ippoolv1.AddressAnnotation).String()

// pinVerifier refuses a new or changed pin that could not be honoured. It reads from the API server,
// since the pool and its IPPool often come in the same manifest as the claim.
type pinVerifier struct {
	live    client.Reader
	catalog *provider.Catalog
	pools   *provider.Pools
}

// Handle implements admission.Handler.
func (v *pinVerifier) Handle(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	// Refusing a copy would stop a move or a restore halfway.
	if o.old == nil && isCopyOfClaim(o.new) || slices.ContainsFunc(objectmeta.OwnersOf(o.new, ippoolv1.AddressAnnotation), objectmeta.IsClusterctl) {
		return admission.Allowed("")
	}
	pin, err := iprange.ParseIP(o.new.GetAnnotations()[ippoolv1.AddressAnnotation])
	if err != nil {
		return respond(badPin("%v", err))
	}
	// Only a dry run gets past the redirect with an IPPool that does not exist.
	if provider.NamesIPPool(poolRefOf(o.new)) && o.old == nil && ptr.Deref(req.DryRun, false) {
		return admission.Allowed("")
	}
	warnings, err := v.checkPool(ctx, req.Namespace, o.new, pin)
	if err == nil {
		err = request(o.new, pin)
	}
	if err != nil {
		return respondOrWarn(req, err)
	}
	if o.old == nil {
		return o.patched(req).WithWarnings(warnings...)
	}
	bound, err := v.recordIP(ctx, o)
	if err != nil {
		return respond(err)
	}
	if bound.IsValid() && bound != pin {
		warnings = append(warnings, fmt.Sprintf("%s: the claim keeps %s, since a pin never renumbers a bound claim: create a new claim to get %s", pinPath, bound, pin))
	}
	return o.patched(req).WithWarnings(warnings...)
}

// isCopyOfClaim goes by the fence, which has come before. A native claim is not fenced, and gets its label only from the controller.
func isCopyOfClaim(claim *unstructured.Unstructured) bool {
	return stored.IsCopy(claim) || !provider.NativeKind(claim).Empty() && stored.ClaimOrigin(provider.RefTo(poolRefOf(claim)).String(), claim, true) == stored.Copy
}

func badPin(format string, args ...any) refusal {
	return refusal(pinPath + ": " + fmt.Sprintf(format, args...))
}

// habitsOf returns what holds for every pool of a claim's kind.
func habitsOf(claim *unstructured.Unstructured) provider.Observation {
	ref := poolRefOf(claim)
	return provider.For(provider.RefTo(ref).GroupKind()).Observe(&unstructured.Unstructured{})
}

// request puts the pin into the provider's own annotation, if it has one, before the provider can see the claim.
func request(claim *unstructured.Unstructured, pin netip.Addr) error {
	key, annotations := habitsOf(claim).RequestAnnotation, claim.GetAnnotations()
	if key == "" {
		return nil
	}
	if theirs := annotations[key]; theirs != "" && theirs != annotations[ippoolv1.RequestedAnnotation] && iprange.ParseAddress(theirs) != pin {
		return badPin("the annotation %s asks for %.64q, and the pin for %s: remove one of the two", key, theirs, pin)
	}
	objectmeta.Edit{Annotations: objectmeta.Changes{key: new(pin.String()), ippoolv1.RequestedAnnotation: new(pin.String())}}.ApplyTo(claim)
	return nil
}

func (v *pinVerifier) checkPool(ctx context.Context, namespace string, claim *unstructured.Unstructured, pin netip.Addr) (admission.Warnings, error) {
	ref, habits := poolRefOf(claim), habitsOf(claim)
	name := provider.RefTo(ref).GroupKind()
	kind, err := v.catalog.Pool(ctx, name)
	if _, unknown := errors.AsType[*provider.RefError](err); unknown || !habits.CanBeSteered() {
		return nil, badPin("only the in-cluster provider's pools, such as an InClusterIPPool, and Metal3's can honour a pin, if they are installed, and spec.poolRef leads to %s: correct that, or remove the annotation", name)
	} else if err != nil {
		return nil, err
	}
	pool, err := v.pools.Fetch(ctx, kind, kind.Scoped(namespace), ref.Name)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if pool == nil || !pool.Wrapped {
		if err := v.checkWrapped(ctx, namespace, ref); err != nil {
			return nil, err
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		return admission.Warnings{fmt.Sprintf("%s was not checked, since %s %s does not exist yet", pinPath, ref.Kind, ref.Name)}, nil
	case !pool.OpenEnded && !pool.Allocatable().Contains(pin):
		return nil, badPin("%s %s does not hand out %s: choose from %s, or add that IP to the pool first", ref.Kind, ref.Name, pin, message.List(pool.Allocatable().Strings()))
	case pool.AllocationOf(pin) != pin:
		return nil, badPin("%s %s hands out /%d prefixes: give the first address of one, such as %s", ref.Kind, ref.Name, pool.AllocationPrefix, pool.AllocationOf(pin))
	}
	for ip, name := range pool.Preallocated {
		if name == claim.GetName() && ip != pin {
			return nil, badPin("%s %s preallocates %s to this claim: pin that IP, or remove the annotation", ref.Kind, ref.Name, ip)
		}
	}
	return nil, nil
}

func (v *pinVerifier) checkWrapped(ctx context.Context, namespace string, ref ipamv1.IPPoolReference) error {
	var ippools ippoolv1.IPPoolList
	if err := v.live.List(ctx, &ippools, client.InNamespace(namespace)); err != nil {
		return err
	}
	if slices.ContainsFunc(ippools.Items, func(p ippoolv1.IPPool) bool { return provider.NamedPool(&p) == ref && !stored.IsDeleting(&p) }) {
		return nil
	}
	return notYet{badPin("no IPPool wraps %s %s, so nothing would honour the pin: create the IPPool first, or remove the annotation", ref.Kind, ref.Name)}
}

// recordIP returns the IP of a claim that has been bound. If the manager has yet to record it, that is done here,
// or the new pin would pass for one that the guard had missed.
func (v *pinVerifier) recordIP(ctx context.Context, o objects) (netip.Addr, error) {
	pool := provider.RefTo(poolRefOf(o.new)).String()
	if want := stored.WantOf(pool, o.new); want.Recorded {
		return want.IP, nil
	}
	ip, err := v.boundIP(ctx, o.old)
	if !ip.IsValid() {
		return ip, err
	}
	objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.RecordAnnotation: new(stored.Record(pool, o.new.GetName(), ip))}}.ApplyTo(o.new)
	return ip, nil
}

// boundIP returns the IP in a stored claim's address, or the invalid IP. Only Metal3 gives an address another name than its claim.
func (v *pinVerifier) boundIP(ctx context.Context, obj *unstructured.Unstructured) (netip.Addr, error) {
	ref := poolRefOf(obj)
	if len(provider.NativeKinds(provider.RefTo(ref).GroupKind())) == 0 {
		claim := &ipamv1.IPAddressClaim{ObjectMeta: observe.MetaOf(obj), Spec: ipamv1.IPAddressClaimSpec{PoolRef: ref}}
		return lookup.BoundIP(ctx, v.live, claim)
	}
	var addresses ipamv1.IPAddressList
	err := v.live.List(ctx, &addresses, client.InNamespace(obj.GetNamespace()))
	for _, a := range addresses.Items {
		if a.Spec.ClaimRef.Name == obj.GetName() && a.Spec.PoolRef == ref {
			return iprange.ParseAddress(a.Spec.Address), nil
		}
	}
	return netip.Addr{}, err
}
