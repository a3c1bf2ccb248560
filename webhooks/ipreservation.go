package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=validate-reservation.ippool.cluster.x-k8s.io,path=/validate-reservation,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=cluster.x-k8s.io,versions=v1beta1,resources=ipreservations,verbs=create;update,admissionReviewVersions=v1

// validateReservation refuses addresses that cannot be read. It gives the others to the admission policy as CIDRs,
// since that can compare no other spelling.
func validateReservation(_ context.Context, req admission.Request) admission.Response {
	var r ippoolv1.IPReservation
	o, err := decode(req)
	if err := cmp.Or(err, json.Unmarshal(req.Object.Raw, &r)); err != nil {
		return admission.Errored(http.StatusBadRequest, fmt.Errorf("spec.addresses must be a list of strings, and spec.description a string: %w", err))
	}
	if errs := checkAddresses(r.Spec.Addresses); len(errs) > 0 {
		return respond(apierrors.NewInvalid(ippoolv1.GroupVersion.WithKind(ippoolv1.IPReservationKind).GroupKind(), r.Name, errs))
	}
	objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.CIDRsAnnotation: new(stored.CIDRsOf(stored.ReadReservation(&r).IPs))}}.ApplyTo(o.new)
	if err := iprange.CheckHostBits(strings.Join(r.Spec.Addresses, ",")); err != nil {
		return o.patched(req).WithWarnings("spec.addresses: " + err.Error())
	}
	return o.patched(req)
}

func checkAddresses(entries []string) (errs field.ErrorList) {
	const maxErrors = 8
	path, empty := field.NewPath("spec", "addresses"), true
	if len(entries) > ippoolv1.MaxReservationEntries {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(
			"has %d entries, and may have %d: write ranges or CIDRs, or use several IPReservations", len(entries), ippoolv1.MaxReservationEntries))}
	}
	for i := 0; i < len(entries) && len(errs) < maxErrors; i++ {
		ips, err := iprange.ParseList(entries[i])
		if empty = empty && len(ips) == 0; err != nil {
			errs = append(errs, field.Invalid(path.Index(i), field.OmitValueType{}, err.Error()))
		}
	}
	if empty && len(errs) == 0 {
		return field.ErrorList{field.Required(path, "list at least one IP, range or CIDR, or delete the IPReservation")}
	}
	return errs
}
