package topology

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

func TestAClassNamesABoundedNumberOfTemplates(t *testing.T) {
	var list string
	for i := range maxTemplates + 1 {
		list += "t" + strconv.Itoa(i) + ", T0,\n"
	}
	many := &clusterv1.ClusterClass{}
	many.Annotations = map[string]string{ippoolv1.TemplatesAnnotation: list}
	NewWithT(t).Expect(PoolTemplates(many)).Error().To(MatchError(ContainSubstring("names 33 templates")))
}
