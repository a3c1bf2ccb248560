package conditions

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// drained returns the Drained condition of an IPPool that redirects.
func drained(x *facts.Index, ippool *facts.IPPool, ns *facts.Namespace) metav1.Condition {
	if p := ippool.BadRedirect; p != nil {
		return isFalse(p.Reason, p.Message)
	}
	if x.Pool == nil && ns.Ledger.Holds() || ns.Ledger.IsCopy() || ns.IsMoving() {
		return metav1.Condition{Status: metav1.ConditionUnknown, Reason: ippoolv1.HeldReason, Message: "A move is under way, so not all claims may be here."}
	}
	if len(ns.Claims) == 0 && len(ns.Orphans) == 0 {
		return isTrue(ippoolv1.DrainedReason, "No claim or address of this namespace is left in "+x.Ref.Title()+".",
			"Keep this IPPool for as long as a machine template names it.")
	}
	sentences := []string{fmt.Sprintf("New claims go to IPPool %s. Claims left in %s: %d. Each goes with its Machine, so a rollout empties the pool.",
		ippool.Spec.RedirectTo, x.Ref.Title(), len(ns.Claims))}
	if direct := ns.ClaimNames(func(c facts.Binding) bool { return !stored.HasAnnotation(c, ippoolv1.RedirectedFromAnnotation) }); len(direct) > 0 {
		sentences = append(sentences, "These name the concrete pool, so their replacements would come here too: "+message.List(direct)+".",
			"Make their machine templates or manifests name an IPPool.")
	}
	if kept := ns.ClaimNames(func(c facts.Binding) bool { return c.Labels[ippoolv1.ClaimTemplateLabel] != "" }); len(kept) > 0 {
		sentences = append(sentences, "These stay until their Clusters are deleted: "+message.List(kept)+".")
	}
	if len(ns.Orphans) > 0 {
		sentences = append(sentences, fmt.Sprintf("IPAddresses without a claim: %d. The Ready condition names them.", len(ns.Orphans)))
	}
	return isFalse(ippoolv1.DrainingReason, sentences...)
}
