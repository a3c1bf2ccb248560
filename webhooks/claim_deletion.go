package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/claimtemplate"
	"github.com/cluster-api-ippool/ippool/internal/observe"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:webhook:name=protect-claim.ippool.cluster.x-k8s.io,path=/protect-claim,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=delete,admissionReviewVersions=v1

// claimProtection keeps a claim from an IPAddressClaimTemplate for as long as its Cluster has the IP and has Machines.
// A foreground deletion, as Argo CD makes, and that of a namespace would take it first. Both try again later.
// A finalizer would not do, since a provider releases an IP as soon as its claim is marked for deletion.
func claimProtection(live client.Reader) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		claim, cluster := &ipamv1.IPAddressClaim{}, &clusterv1.Cluster{}
		if err := json.Unmarshal(req.OldObject.Raw, claim); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		key := client.ObjectKey{Namespace: claim.Namespace, Name: claim.Labels[clusterv1.ClusterNameLabel]}
		if err := live.Get(ctx, key, cluster); err != nil {
			return respond(client.IgnoreNotFound(err))
		}
		ip, err := observe.BoundIP(ctx, live, claim)
		if ip = cmp.Or(ip, stored.WantOf(observe.PoolKey(claim.Spec.PoolRef), claim).IP); err != nil || !claimtemplate.Uses(cluster, claim.Labels[ippoolv1.ClaimTemplateLabel], ip) {
			return respond(err)
		}
		machines := &metav1.PartialObjectMetadataList{}
		machines.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("MachineList"))
		if err := live.List(ctx, machines, client.InNamespace(key.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: key.Name}, client.Limit(1)); err != nil || len(machines.Items) == 0 {
			return respond(err)
		}
		return respond(refusal(fmt.Sprintf("Cluster %s has Machines, and uses the IP %s of claim %s, which is deleted with the Cluster. "+
			"To give up one IP of a list before that, first take it out of the Cluster's variable, or out of its annotation %s if the template has no variable.",
			key.Name, ip, claim.Name, ippoolv1.AddressesAnnotation(claim.Labels[ippoolv1.ClaimTemplateLabel]))))
	}
}
