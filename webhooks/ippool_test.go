package webhooks

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

func TestANewIPPoolIsValidated(t *testing.T) {
	s := newServer(concretePool, ippoolOn("InClusterIPPool", "first", ""))
	v := &validator{reader: s, live: s, catalog: s.catalog, pools: s.pools}
	for manifest, want := range map[string]OmegaMatcher{
		ippoolOn("InfobloxIPPool", "pool", ""):                                                                        BeEmpty(),
		ippoolOn("InclusterIpPool", "pool", ""):                                                                       ContainSubstring("write kind InClusterIPPool"),
		ippoolOn("IPAddressClaim", "pool", ""):                                                                        ContainSubstring("spec.providerRef.kind: Invalid value: IPAddressClaim is no pool"),
		ippoolOn("GlobalInClusterIPPool", "pool", "clusterName: prod"):                                                ContainSubstring("remove clusterName"),
		ippoolOn("TardyPool", "pool", ""):                                                                             HavePrefix("warning: spec.providerRef.kind: no CRD defines TardyPool"),
		ippoolOn("InClusterIPPool", "second", ""):                                                                     HavePrefix("warning: spec.providerRef: IPPool first already wraps"),
		ippoolOn("InfobloxIPPool", "pool", "redirectTo: late"):                                                        HavePrefix("warning: spec.redirectTo"),
		strings.Replace(ippoolOn("InfobloxIPPool", "pool", ""), "ipam.cluster.x-k8s.io", "cluster.x-k8s.io", 1):       ContainSubstring("spec.providerRef.apiVersion"),
		strings.Replace(ippoolOn("IPAddressClaim", "copy", ""), "name: copy", "name: copy, finalizers: […/marks]", 1): HavePrefix("warning: "),
	} {
		ippool, outcome := &ippoolv1.IPPool{}, ""
		utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object(manifest).Object, ippool))
		if warnings, err := v.validate(t.Context(), nil, ippool); err != nil {
			outcome = err.Error()
		} else if len(warnings) > 0 {
			outcome = "warning: " + warnings[0]
		}
		NewWithT(t).Expect(outcome).To(want, manifest)
	}
}

func TestAnIPPoolKeepsItsLedger(t *testing.T) {
	NewWithT(t).Expect(write{old: `{kind: IPPool, metadata: {annotations: {…/ledger: x}}}`, object: `{kind: IPPool}`, by: "kubectl-replace"}.to(ippoolFence())).
		To(And(withAnnotation(ippoolv1.LedgerAnnotation), warn("the ledger annotation was kept")))
}

func TestAPreallocationMustBeOneThatCanBeHonoured(t *testing.T) {
	s := newServer(concretePool)
	with := func(kind, entries string) write {
		return write{old: ippoolOn(kind, "a", ""), object: ippoolOn(kind, "a", "preAllocations: ["+entries+"]")}
	}
	const in = "InClusterIPPool"
	rules{
		"any ordinary spelling passes": {with(in, "{claimName: a, address: ' 10.0.0.10/24'}"), admit()},
		"it is an IP":                  {with(in, "{claimName: a, address: 10.0.0}"), refuse("spec.preAllocations[0].address")},
		"of the pool":                  {with(in, "{claimName: a, address: 10.0.0.99}"), refuse("choose from 10.0.0.10-10.0.0.19")},
		"for one claim":                {with(in, "{claimName: a, address: 10.0.0.10}, {claimName: b, address: 10.0.0.10}"), refuse("preallocated to a too")},
		"whose provider can be told":   {with("InfobloxIPPool", "{claimName: a, address: 10.0.0.10}"), refuse("remove them")},
	}.check(t, validating((&validator{reader: s, live: s, catalog: s.catalog, pools: s.pools}).validate))
}
