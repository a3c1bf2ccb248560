package observe

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

// compactingServer is a stand-in for an API server that cannot stream lists, and whose etcd compacts between the
// first two pages. A real one cannot be made to do that at the right moment.
type compactingServer struct {
	count     int
	compacted atomic.Bool
	unpaged   atomic.Bool
}

func (s *compactingServer) list(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if options.Continue != "" && !s.compacted.Swap(true) {
		return nil, apierrors.NewResourceExpired("the continue token is too old")
	}
	from, _ := strconv.Atoi(options.Continue)
	list, to := &ipamv1.IPAddressList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}, s.count
	if options.Limit == 0 || options.ResourceVersion == anyVersion {
		s.unpaged.Store(true)
	} else if end := from + int(options.Limit); end < to {
		to, list.Continue = end, strconv.Itoa(end)
	}
	for i := from; i < to; i++ {
		list.Items = append(list.Items, ipamv1.IPAddress{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("address-", i), Finalizers: []string{"unread"}}})
	}
	return list, nil
}

func (*compactingServer) watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil {
		return nil, apierrors.NewBadRequest("sendInitialEvents is forbidden")
	}
	return watch.NewFake(), nil
}

func TestACacheIsWholeAlthoughItsListExpiresHalfway(t *testing.T) {
	g, Server := NewWithT(t), &compactingServer{count: 2*pageSize + 1}
	informer := newInformer(&toolscache.ListWatch{ListWithContextFunc: Server.list, WatchFuncWithContext: Server.watch}, &ipamv1.IPAddress{}, 0, nil)
	go informer.RunWithContext(t.Context())

	g.Expect(toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)).To(BeTrue())
	g.Expect(Server.compacted.Load()).To(BeTrue())
	g.Expect(informer.GetStore().ListKeys()).To(HaveLen(Server.count))
	g.Expect(informer.GetStore().List()).To(HaveEach(HaveField("Finalizers", BeEmpty())))
	g.Expect(Server.unpaged.Load()).To(BeFalse())
}
