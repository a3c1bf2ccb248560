package webhooks

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/template/plan"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
)

// +kubebuilder:webhook:name=fence-template.ippool.cluster.x-k8s.io,path=/reserve-template,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,groups=cluster.x-k8s.io,versions=v1beta1,resources=ippooltemplates,verbs=update,admissionReviewVersions=v1

// templateDeparture reserves the range of a template that clusterctl is about to delete. No controller would be in time for that.
func templateDeparture(reader lookup.Reader, writer client.Writer) admission.Handler {
	return validating(func(ctx context.Context, _, template *ippoolv1.IPPoolTemplate) (admission.Warnings, error) {
		req, err := admission.RequestFromContext(ctx)
		t, _ := stamp.Parse(template)
		if err != nil || t.Spec.Carve == nil || ptr.Deref(req.DryRun, false) {
			return nil, err
		}
		site, err := reader.Site(ctx)
		if err != nil {
			return nil, err
		}
		pools := slices.DeleteFunc(reader.Spans(), func(pool *provider.Pool) bool { return pool.Network != t.Network() })
		changes := plan.Departure(plan.Carving{Template: t, Site: site, Pools: pools, Reservations: reader.Inventory.ReservationsOn(t.Network())})
		return nil, client.IgnoreAlreadyExists(reserve.Apply(ctx, writer, changes...))
	})
}
