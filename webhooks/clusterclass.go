package webhooks

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/topology"
)

// +kubebuilder:webhook:name=validate-class.ippool.cluster.x-k8s.io,path=/validate-class,mutating=false,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusterclasses,verbs=create;update,admissionReviewVersions=v1

func (v *claimTemplateValidator) class(ctx context.Context, req admission.Request) admission.Response {
	o, err := decode(req)
	class, old := &clusterv1.ClusterClass{}, &clusterv1.ClusterClass{}
	if err := cmp.Or(err, decodeBoth(req, class, old)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if isPartOfMove(class, o) {
		return admission.Allowed("")
	}
	names, err := topology.ClaimTemplates(class)
	if err != nil {
		return respond(refusal(claimsPath + ": " + err.Error()))
	}
	before, _ := topology.ClaimTemplates(old)
	var warnings admission.Warnings
	var templates []*claims.Template
	for _, name := range names {
		t := &claims.Template{}
		if err := v.live.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: name}, t); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: no Cluster of this class is built until IPAddressClaimTemplate %s can be read: %v", claimsPath, name, err))
			continue
		}
		more, misfit := checkFit(t, class, !slices.Contains(before, name))
		if misfit != nil {
			return respond(refusal(fmt.Sprintf("%s: IPAddressClaimTemplate %s: %v", claimsPath, name, misfit)))
		}
		warnings, templates = append(warnings, more...), append(templates, t)
	}
	if err := claims.CheckTogether(templates); err != nil && !slices.Equal(before, names) {
		return respond(refusal(claimsPath + ": " + err.Error()))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}
