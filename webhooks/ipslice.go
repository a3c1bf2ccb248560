package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/network/reserve"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// +kubebuilder:webhook:name=protect-slice.ippool.cluster.x-k8s.io,path=/protect-slice,mutating=false,failurePolicy=fail,matchPolicy=Equivalent,sideEffects=NoneOnDryRun,groups=cluster.x-k8s.io,versions=v1beta1,resources=ipslices,verbs=update;delete,admissionReviewVersions=v1

// sliceProtection keeps a range from being free while it is live. It reserves one that is about to leave by a move,
// and refuses to delete one for as long as its Cluster has it and has Machines.
func sliceProtection(live client.Reader, writer client.Writer, inventory *network.Inventory) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		obj := &ippoolv1.IPSlice{}
		if err := json.Unmarshal(req.OldObject.Raw, obj); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		slice := provider.ReadSlice(obj)
		if req.Operation == admissionv1.Update && ptr.Deref(req.DryRun, false) {
			return admission.Allowed("")
		} else if req.Operation == admissionv1.Update {
			e := inventory.ReservationsOn(slice.Network).Edit()
			e.Add(stored.PoolDeparture(slice), slice.Addresses)
			return respond(client.IgnoreAlreadyExists(reserve.Apply(ctx, writer, e.Changes()...)))
		}
		key := client.ObjectKey{Namespace: obj.Namespace, Name: obj.Labels[clusterv1.ClusterNameLabel]}
		inUse, err := isRunningWith(ctx, live, key, func(cluster *clusterv1.Cluster) (bool, error) {
			return stored.RangesOf(cluster, stored.TemplateOf(obj).Name).Covers(slice.Addresses), nil
		})
		if !inUse {
			return respond(err)
		}
		return respond(refusal(fmt.Sprintf("Cluster %s has Machines, and uses the range of IPSlice %s. To give that up before the Cluster is deleted, first set another in its variables.", key.Name, obj.Name)))
	}
}
