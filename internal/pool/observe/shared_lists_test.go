package observe

import (
	"context"
	"fmt"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// gatedServer stands in for the API server. Each list has one address, named for the list's number, and waits for the gate to open.
type gatedServer struct {
	client.Reader
	lists int
	begun chan struct{}
	gate  chan struct{}
}

func (s *gatedServer) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.lists++
	list.(*ipamv1.IPAddressList).Items = []ipamv1.IPAddress{{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(s.lists)}}}
	s.begun <- struct{}{}
	<-s.gate
	return nil
}

func TestThoseWhoAskDuringAListShareTheNextOne(t *testing.T) {
	g, got := NewWithT(t), make([]string, 5)
	server, shared := &gatedServer{begun: make(chan struct{}, len(got)), gate: make(chan struct{})}, &SharedLists{}
	var callers sync.WaitGroup
	for i := range got {
		callers.Go(func() {
			var list ipamv1.IPAddressList
			if shared.list(t.Context(), server, &list, "a") == nil {
				got[i] = list.Items[0].Name
			}
		})
		if i == 0 {
			<-server.begun
		}
	}
	g.Eventually(func() (waiting int) {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		for _, l := range shared.wanted {
			waiting += l.callers
		}
		return waiting
	}).Should(Equal(len(got)))
	close(server.gate)
	callers.Wait()

	g.Expect(got).To(Equal([]string{"1", "2", "2", "2", "2"}))
	g.Expect(shared.wanted).To(BeEmpty())
}
