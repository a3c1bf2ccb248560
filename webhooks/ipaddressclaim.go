package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/claims"
	"github.com/cluster-api-ippool/ippool/internal/template/lookup"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// +kubebuilder:webhook:name=protect-claim.ippool.cluster.x-k8s.io,path=/protect-claim,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=delete,admissionReviewVersions=v1

// claimProtection keeps a claim from an IPAddressClaimTemplate for as long as its Cluster has the IP and has Machines.
// A foreground deletion, as Argo CD makes, and that of a namespace would take it first. Both try again later.
// A finalizer would not do, since a provider releases an IP as soon as its claim is marked for deletion.
func claimProtection(live client.Reader) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		claim := &ipamv1.IPAddressClaim{}
		if err := json.Unmarshal(req.OldObject.Raw, claim); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		var ip netip.Addr
		key := client.ObjectKey{Namespace: claim.Namespace, Name: provider.ClusterOf(claim, "")}
		inUse, err := isRunningWith(ctx, live, key, func(cluster *clusterv1.Cluster) (_ bool, err error) {
			ip, err = lookup.BoundIP(ctx, live, claim)
			ip = cmp.Or(ip, stored.WantOf(provider.RefTo(claim.Spec.PoolRef).String(), claim).IP)
			return claims.Uses(cluster, claim.Labels[ippoolv1.ClaimTemplateLabel], ip), err
		})
		if !inUse {
			return respond(err)
		}
		return respond(refusal(fmt.Sprintf("Cluster %s has Machines, and uses the IP %s of claim %s. "+
			"To give up one IP of a list before the Cluster is deleted, first take it out of the Cluster's variable, or out of its annotation %s if the template has no variable.",
			key.Name, ip, claim.Name, ippoolv1.AddressesAnnotation(claim.Labels[ippoolv1.ClaimTemplateLabel]))))
	}
}

// isRunningWith reports whether a Cluster exists, uses something, and has Machines. It is false if there is an error.
func isRunningWith(ctx context.Context, live client.Reader, key client.ObjectKey, uses func(*clusterv1.Cluster) (bool, error)) (bool, error) {
	cluster := &clusterv1.Cluster{}
	if key.Name == "" {
		return false, nil
	} else if err := live.Get(ctx, key, cluster); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if inUse, err := uses(cluster); !inUse || err != nil {
		return false, err
	}
	machines := &metav1.PartialObjectMetadataList{}
	machines.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("MachineList"))
	err := live.List(ctx, machines, client.InNamespace(key.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: key.Name}, client.Limit(1))
	return len(machines.Items) > 0, err
}

// The API server calls webhooks in the order of their names. So the claim fence comes before the redirect, and sees only the labels that a claim came with.
// +kubebuilder:webhook:name=fence-claim.ippool.cluster.x-k8s.io,path=/fence-claim,mutating=true,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=None,groups=ipam.cluster.x-k8s.io,versions=v1beta2,resources=ipaddressclaims,verbs=create;update,admissionReviewVersions=v1

func claimFence() admission.Handler {
	return fence("this is a copy of a claim: it stays paused until its address is here, "+
		"or until its cluster.x-k8s.io/paused annotation alone is removed",
		func(o objects) objectmeta.Edit {
			return move.FenceClaim(provider.RefTo(poolRefOf(o.new)), o.stored(), o.new)
		})
}

// The record's fence fails open, since it would otherwise put the manager in the way of every claim that a move deletes.
// +kubebuilder:webhook:name=fence-record.ippool.cluster.x-k8s.io,path=/fence-record,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=ipam.cluster.x-k8s.io;ipam.metal3.io,versions=*,resources=ipaddressclaims;ipclaims,verbs=update,admissionReviewVersions=v1

func recordFence() admission.Handler {
	return fence("the claim's record of its IP was kept", func(o objects) objectmeta.Edit { return move.KeepRecord(o.stored(), o.new) })
}
