package webhooks

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

func TestThePoolFence(t *testing.T) {
	const id = "InClusterIPPool.ipam.cluster.x-k8s.io/range"
	pool := func(metadata string) string {
		return `{kind: InClusterIPPool, metadata: {name: range, ` + metadata + `}}`
	}
	marker := `…/marker: '` + stored.StandbyMarker(id, "").Encode() + `'`
	held, unpaused := pool("annotations: {cluster.x-k8s.io/paused: by-hand, "+marker+"}"), pool("annotations: {"+marker+"}")
	paused := withAnnotation(clusterv1.PausedAnnotation)
	rules{
		"pauses a copy":                      {write{object: pool(`labels: {…/pool: "` + stored.Token(id) + `"}`)}, admit(paused)},
		"and not a clone of another name":    {write{object: pool("labels: {…/pool: other}")}, admit(Not(paused))},
		"keeps a hold through a replacement": {write{old: held, object: pool("")}, admit(paused, withAnnotation(ippoolv1.MarkerAnnotation))},
		"and when another's pause is lifted": {write{old: held, object: unpaused, by: "fleetagent"}, admit(paused)},
		"but not when its own is":            {write{old: strings.Replace(held, "by-hand", ippoolv1.ManagedValue, 1), object: unpaused}, admit(Not(paused))},
		"nor against resume --force":         {write{old: held, object: unpaused, by: ippoolv1.PluginFieldManager}, admit(Not(paused))},
	}.check(t, poolFence(newServer().catalog))
}
