package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// +kubebuilder:webhook:name=head-start.ippool.cluster.x-k8s.io,path=/warn-move,mutating=true,failurePolicy=ignore,matchPolicy=Equivalent,sideEffects=None,timeoutSeconds=4,groups=cluster.x-k8s.io,versions=v1beta2,resources=clusters,verbs=update,admissionReviewVersions=v1

// The API server cuts every warning short once they add up to 4 KiB.
const (
	maxMoveWarnings = 3
	maxMoveWarning  = 1200
)

// moveWarning tells clusterctl, as it pauses a Cluster, which IPPools will block its move, or which pools lack one.
// It only warns, since a backup pauses Clusters in the same way and is not blocked.
func moveWarning(cache client.Reader, atRisk func(ctx context.Context, namespace string) ([]provider.Ref, error)) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		var ippools ippoolv1.IPPoolList
		if err := cache.List(ctx, &ippools, client.InNamespace(req.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return admission.Allowed("")
		}
		var warnings []string
		for i := range ippools.Items {
			if why := conditions.WouldBlock(&ippools.Items[i]); why != "" {
				warnings = append(warnings, message.Clip(fmt.Sprintf("IPPool %s blocks this move, and a backup would be incomplete: %s",
					ippools.Items[i].Name, strings.Join(strings.Fields(why), " ")), maxMoveWarning))
			}
		}
		if len(ippools.Items) == 0 {
			if pools, _ := atRisk(ctx, req.Namespace); len(pools) > 0 {
				warnings = append(warnings, message.Clip(move.DescribeAtRisk(pools, req.Namespace), maxMoveWarning))
			}
		}
		if slices.Sort(warnings); len(warnings) > maxMoveWarnings {
			warnings = append(warnings[:maxMoveWarnings], fmt.Sprintf("%d more IPPools block it: see kubectl ippool check", len(warnings)-maxMoveWarnings))
		}
		return admission.Allowed("").WithWarnings(warnings...)
	}
}
