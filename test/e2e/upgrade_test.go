package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// releasedData is what a release stored: the objects of a management cluster, and a backup by clusterctl.
func releasedData(release, name string) string {
	return filepath.Join(tools.Repository, "test", "released", release, name)
}

// restoreInPlace creates objects as they were stored, and gives each reference and mark the UIDs that they have now.
// It writes as the manager, so that admission does not take them for copies.
func (s site) restoreInPlace(objects []unstructured.Unstructured) {
	GinkgoHelper()
	asManager := client.FieldOwner(ippoolv1.FieldManager)
	// The provider would serve a claim whose pool came before its address.
	objects = slices.Concat(slices.DeleteFunc(slices.Clone(objects), isPool), slices.DeleteFunc(objects, func(o unstructured.Unstructured) bool { return !isPool(o) }))
	var uids []string
	for i := range objects {
		obj := objects[i].DeepCopy()
		obj.SetOwnerReferences(nil)
		if obj.GetNamespace() != "" {
			Expect(s.EnsureNamespace(ctx, obj.GetNamespace())).To(Succeed())
		}
		Expect(s.Create(ctx, obj, asManager)).To(Succeed())
		uids = append(uids, string(objects[i].GetUID()), string(obj.GetUID()))
	}
	renew := strings.NewReplacer(uids...)
	for i := range objects {
		obj, annotations := &objects[i], objects[i].GetAnnotations()
		if open, _, ok := strings.Cut(annotations[ippoolv1.LedgerAnnotation], `,"checksum"`); ok {
			open = renew.Replace(open)
			annotations[ippoolv1.LedgerAnnotation] = fmt.Sprintf(`%s,"checksum":"%.6x"}`, open, sha256.Sum256([]byte(open)))
		}
		owners := slices.DeleteFunc(obj.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return !slices.Contains(uids, string(o.UID)) })
		patch := fmt.Sprintf(`{"metadata":{"annotations":%s,"ownerReferences":%s}}`, must(json.Marshal(annotations)), must(json.Marshal(owners)))
		Expect(s.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(renew.Replace(patch))), asManager)).To(Succeed())
	}
}

var _ = Describe("What the first release stored", Label("production"), Serial, func() {
	It("goes on in place, with every IP and reservation", func() {
		By("running a manager that does not lead while the objects are put back")
		lead := withoutLeader()
		f := fleet{site: site{Cluster: source, namespace: "released-fleet"}, class: client.ObjectKey{Namespace: "released-fleet", Name: "bare"}}
		Expect(f.EnsureNamespace(ctx, f.namespace)).To(Succeed())
		f.createClass("nodes")
		f.restoreInPlace(must(yaml.ToUnstructured(must(os.ReadFile(releasedData("3db1261", "objects.yaml"))))))
		lead()

		By("keeping a stamped pool's IPs, and its template's reservations")
		f.pool = ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: namespaced}
		s, ips := f.stamped("prod-nodes"), lab.Allocations{"node-1": "10.0.0.11", "node-2": "10.0.0.12"}
		s.expectLive(ips)
		s.expect(upToDate, isTrue(ippoolv1.UpToDateReason))
		f.expectTemplate(ippoolv1.SlicesReclaimedCondition, isFalse(ippoolv1.ReservedElsewhereReason, departedSlice))
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))

		By("giving its claims their records")
		s.awaitRecord("node-2")
		s.loseAddress("node-2")
		Eventually(s.allocations).Should(Equal(ips))

		By("keeping the IPs of a namespace that had left a shared pool")
		stays := site{Cluster: source, namespace: "released-stays", ippool: "pool", pool: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: global, Name: "released-shared"}}
		left := stays
		left.namespace = "released-left"
		Eventually(left.reservations).Should(ConsistOf("10.0.0.10", "10.0.0.11"))
		Eventually(left.addresses).Should(BeEmpty())
		stays.expectLive(lab.Allocations{"vip": "10.0.0.12"}, must(left.reservations()))

		By("releasing that pool")
		Expect(stays.kubectl("release")).To(exitWith(0))
		stays.expectServing(must(left.reservations()))
	})

	It("is restored from its backup, with every IP and reservation", func() {
		f := fleet{site: site{Cluster: target, namespace: "released-fleet", pool: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: namespaced}}}
		f.class = client.ObjectKey{Namespace: f.namespace, Name: "bare"}
		f.restore(releasedData("3db1261", "backup"))

		s := f.stamped("prod-nodes")
		s.resumeRestored()
		s.expectLive(lab.Allocations{"node-1": "10.0.0.11", "node-2": "10.0.0.12"})
		s.awaitRecord("node-1")
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
		Eventually(f.reserved).Should(Equal(departedSlice))
	})
})

var _ = Describe("What the second release stored", Label("production"), Serial, func() {
	fleetOn := func(c *lab.Cluster) fleet {
		return fleet{
			site:  site{Cluster: c, namespace: "second-fleet", ippool: "pool", pool: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: namespaced, Name: "vips"}},
			class: client.ObjectKey{Namespace: "second-fleet", Name: "bare"},
		}
	}
	expectWhole := func(f fleet) {
		GinkgoHelper()
		ips := lab.Allocations{"node-1": "10.0.0.3", "node-2": "10.0.0.4", "prod-api": "127.1.0.11"}
		Expect(f.awaitAddresses("prod")).To(haveVIP("127.1.0.11"))
		f.expect(paused, isFalse(ippoolv1.NotPausedReason))
		f.stamped("prod-nodes").expectLive(ips)

		By("going by a claim's record")
		f.loseAddress("node-2")
		Eventually(f.allocations).Should(Equal(ips))

		By("keeping a released IP and a reserved slice from a new Cluster")
		Expect(f.launch("new").slice()).To(ConsistOf("10.0.0.18-10.0.0.25"))
		Expect(f.awaitAddresses("new")).To(haveVIP("127.1.0.12"))
	}

	It("goes on in place, with every IP, record and reservation", func() {
		lead := withoutLeader()
		f := fleetOn(source)
		Expect(f.EnsureNamespace(ctx, f.namespace)).To(Succeed())
		f.createVIPClass("", vipVariables)
		slices := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: lab.ManagerNamespace, Name: "ippool-slices"}}
		Expect(client.IgnoreNotFound(f.Delete(ctx, slices))).To(Succeed())
		f.restoreInPlace(must(yaml.ToUnstructured(must(os.ReadFile(releasedData("81833bd", "objects.yaml"))))))
		f.annotate(f.classObject(), ippoolv1.TemplatesAnnotation, "nodes")
		f.annotate(f.classObject(), ippoolv1.ClaimsAnnotation, "api")
		lead()
		expectWhole(f)
		Eventually(stored(f.site, slices)).Should(HaveField("Data", HaveKeyWithValue("slices", Not(mention("backups")))))
		Expect(get(f.site, f.template("nodes"))).NotTo(haveAnnotation(ippoolv1.ReservedAnnotation))

		By("keeping the slice of a template that had been deleted")
		gone := fleet{site: site{Cluster: source, namespace: "second-gone", pool: f.pool}, class: client.ObjectKey{Namespace: "second-gone", Name: "bare"}}
		Expect(gone.EnsureNamespace(ctx, gone.namespace)).To(Succeed())
		Expect(gone.Create(ctx, gone.newTemplate("nodes"))).To(Succeed())
		gone.createClass("nodes")
		Expect(gone.launch("new").slice()).To(ConsistOf("10.0.0.10-10.0.0.17"))

		By("keeping the IPs of a namespace that had left a shared pool")
		stays := site{Cluster: source, namespace: "second-stays", ippool: "pool", pool: ipamv1.IPPoolReference{APIGroup: ipamGroup, Kind: global, Name: "second-shared"}}
		left := lab.Allocations{"node-1": "10.0.0.10", "node-2": "10.0.0.11"}
		stays.expectLive(lab.Allocations{"vip": "10.0.0.12"}, left)
		Eventually(site{Cluster: source, namespace: lab.ManagerNamespace}.addresses).Should(BeEmpty())
		Expect(site{Cluster: source, namespace: "second-left"}.reservations()).To(ConsistOf("10.0.0.10", "10.0.0.11"))
		stays.awaitProvider()
		Expect(stays.kubectl("release")).To(exitWith(0))
		stays.expectServing(left)
	})

	It("is restored from its backup, with every IP, record and reservation", func() {
		f := fleetOn(target)
		f.restore(releasedData("81833bd", "backup"))
		f.resumeRestored()
		f.stamped("prod-nodes").resumeRestored()
		expectWhole(f)
	})
})

func isPool(o unstructured.Unstructured) bool { return strings.HasSuffix(o.GetKind(), "IPPool") }
