package observe

import (
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/test/objects"
)

func TestASlowSubscriberDoesNotHoldUpTheInventory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, x, heard := NewWithT(t), &Inventory{Inventory: objects.Inventory(nil)}, make(chan string)
		g.Expect(x.Subscribe(t.Context(), func(_ metav1.Object, ips iprange.Set) { heard <- ips.String() })).To(Succeed())

		x.change(nil, objects.Cluster("a", "first", objects.IP(1)))
		x.change(nil, objects.Cluster("a", "second", objects.IP(2)))

		g.Expect(x.All().Taken(iprange.Everything).String()).To(Equal("10.0.0.1-10.0.0.2"))
		g.Expect([]string{<-heard, <-heard}).To(HaveExactElements("10.0.0.1", "10.0.0.2"))
	})
}
