package webhooks

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

func naming(kind, name string) string {
	return `poolRef: {apiGroup: cluster.x-k8s.io, kind: "` + kind + `", name: "` + name + `"}`
}

func TestTheRedirect(t *testing.T) {
	s := newServer(ippoolOn("InClusterIPPool", "pool", ""), ippoolOn("InfobloxIPPool", "old", "redirectTo: pool"), ippoolOn("InfobloxIPPool", "prod-nodes", ""),
		ippoolOn("InfobloxIPPool", "loop", "redirectTo: loop"), ippoolOn("NoSuchPool", "broken", ""))
	onPool := admit(withField("InClusterIPPool", "spec", "poolRef", "kind"), withField("range", "spec", "poolRef", "name"))
	redirected := claimWith("annotations: {…/redirected-from: gone}", onConcrete)
	rules{
		"a claim goes to the concrete pool":        {write{object: claimWith("", naming("IPPool", "pool"))}, And(onPool, withAnnotation(ippoolv1.RedirectedFromAnnotation))},
		"however it is spelled":                    {write{object: claimWith("", naming(" ipPool", "Pool "))}, onPool},
		"it follows redirectTo":                    {write{object: claimWith("", naming("IPPool", "old"))}, onPool},
		"but not in a loop":                        {write{object: claimWith("", naming("IPPool", "loop"))}, refuse("loop -> loop")},
		"a template stands for the Cluster's pool": {write{object: claimWith("", "clusterName: prod, "+naming("IPPoolTemplate", "nodes"))}, admit(withField("InfobloxIPPool", "spec", "poolRef", "kind"))},
		"and so needs a Cluster":                   {write{object: claimWith("", naming("IPPoolTemplate", "nodes"))}, refuse("set spec.clusterName")},
		"a missing IPPool is named":                {write{object: claimWith("", naming("IPPool", "none"))}, refuse(`IPPool "none" not found in namespace home: create it`)},
		"in a dry run it may be yet to come":       {write{object: claimWith("", naming("IPPool", "none")), dryRun: true}, warn("not found")},
		"no poolRef is stored that may be wrong":   {write{object: claimWith("", naming("IPPool", "broken"))}, refuse("spec.providerRef.kind")},
		"a stored claim outlives its IPPool":       {write{old: redirected, object: claimWith("", naming("IPPool", "gone"))}, onPool},
		"and never changes to the pool of another": {write{old: redirected, object: claimWith("", naming("IPPool", "prod-nodes"))}, refuse("spec.poolRef is immutable")},
	}.check(t, &redirect{cache: s, live: s, catalog: s.catalog, pools: s.pools})
}

func TestAPinIsVerified(t *testing.T) {
	pinned := func(ip, spec string) string { return claimWith(`annotations: {…/address: "`+ip+`"}`, spec) }
	s := newServer(concretePool, ippoolOn("InClusterIPPool", "pool", ""),
		`{kind: IPAddress, metadata: {name: node}, spec: {address: 10.0.0.10, claimRef: {name: node}, `+onConcrete+`}}`)
	rules{
		"spaces are fine":                     {write{object: pinned(" 10.0.0.11 ", onConcrete)}, admit()},
		"it must be an IP":                    {write{object: pinned("10.0.0", onConcrete)}, refuse("is no IP address")},
		"and in the pool":                     {write{object: pinned("10.0.0.9", onConcrete)}, refuse("choose from 10.0.0.10-10.0.0.19")},
		"which must be wrapped":               {write{object: pinned("10.0.0.11", strings.Replace(onConcrete, "range", "other", 1))}, refuse("no IPPool wraps")},
		"and able to honour it":               {write{object: pinned("10.0.0.11", strings.Replace(onConcrete, "InCluster", "Infoblox", 1))}, refuse("can honour a pin")},
		"a copy is never refused":             {write{object: claimWith(`annotations: {…/address: 10.9.9.9, …/fenced: "true"}`, onConcrete)}, admit()},
		"a bound claim gets its record first": {write{old: claimWith("", onConcrete), object: pinned("10.0.0.11", onConcrete)}, And(warn("keeps 10.0.0.10"), withAnnotation(ippoolv1.RecordAnnotation))},
	}.check(t, &pinVerifier{live: s, catalog: s.catalog, pools: s.pools})
}

func TestACopyOfAClaimIsFenced(t *testing.T) {
	token := stored.ClaimToken("InClusterIPPool.ipam.cluster.x-k8s.io/range", "node")
	rules{
		"by its label":               {write{object: claimWith(`labels: {…/claim: "`+token+`"}`, onConcrete)}, admit(withAnnotation(clusterv1.PausedAnnotation))},
		"unless it has been renamed": {write{object: claimWith("labels: {…/claim: other}", onConcrete)}, admit(Not(withAnnotation(clusterv1.PausedAnnotation)))},
	}.check(t, claimFence())
}

func TestAVIPsClaimStaysWhileItsClusterHasMachines(t *testing.T) {
	const cluster, machine = `{kind: Cluster, metadata: {name: prod}, spec: {controlPlaneEndpoint: {host: 10.0.0.10}}}`, `{kind: Machine, metadata: {name: m, labels: {cluster.x-k8s.io/cluster-name: prod}}}`
	deleting := func(ip string) write {
		return write{old: claimWith("labels: {cluster.x-k8s.io/cluster-name: prod, …/claim-template: api}, annotations: {…/address: "+ip+"}", onConcrete)}
	}
	g := NewWithT(t)
	g.Expect(deleting("10.0.0.10").to(claimProtection(newServer(cluster, machine)))).To(refuse("Cluster prod has Machines"))
	g.Expect(deleting("10.0.0.11").to(claimProtection(newServer(cluster, machine)))).To(admit())
	g.Expect(deleting("10.0.0.10").to(claimProtection(newServer(cluster)))).To(admit())
}
