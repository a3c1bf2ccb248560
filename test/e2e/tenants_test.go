package e2e

import (
	"fmt"
	"path/filepath"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apitypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

// user returns the site as a new ServiceAccount sees it, which has one of our roles in the namespace and nothing else.
func (s site) user(role string) site {
	GinkgoHelper()
	account := &corev1.ServiceAccount{ObjectMeta: s.named("user-" + rand.String(4))}
	Expect(s.Create(ctx, account)).To(Succeed())
	user := s.on(must(s.As(ctx, client.ObjectKeyFromObject(account), filepath.Join(GinkgoT().TempDir(), "kubeconfig"))))
	s.bind(rbacv1.RoleRef{Kind: "ClusterRole", Name: "capi-ippool-" + role}, rbacv1.Subject{Kind: "ServiceAccount", Name: account.Name, Namespace: s.namespace})
	user.expectRight(authorizationv1.ResourceAttributes{Verb: "get", Group: ippoolv1.GroupVersion.Group, Resource: "ippools"})
	return user
}

// reader returns the site as a user sees it who may read everything, and write nothing.
func (s site) reader() site {
	GinkgoHelper()
	user, everywhere := s.user("viewer"), metav1.ObjectMeta{Name: s.namespace + "-reader"}
	Expect(s.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: everywhere, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}},
	}})).To(Succeed())
	Expect(s.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: everywhere, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: everywhere.Name},
		Subjects: []rbacv1.Subject{{Kind: "Group", Name: "system:serviceaccounts:" + s.namespace}},
	})).To(Succeed())
	user.expectRight(authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"})
	return user
}

func (s site) bind(role rbacv1.RoleRef, to rbacv1.Subject) {
	GinkgoHelper()
	Expect(s.Create(ctx, &rbacv1.RoleBinding{ObjectMeta: s.named("binding-" + rand.String(4)), RoleRef: role, Subjects: []rbacv1.Subject{to}})).To(Succeed())
}

// grant gives a verb on pools in the namespace to the user's group, so that a review without groups would miss it.
func (s site) grant(user site, verb, resource string, names ...string) {
	GinkgoHelper()
	role := &rbacv1.Role{ObjectMeta: s.named("role-" + rand.String(4)), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{ipamGroup}, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: names},
	}}
	Expect(s.Create(ctx, role)).To(Succeed())
	s.bind(rbacv1.RoleRef{Kind: "Role", Name: role.Name}, rbacv1.Subject{Kind: "Group", Name: "system:serviceaccounts:" + s.namespace})
	user.expectRight(authorizationv1.ResourceAttributes{Verb: verb, Group: ipamGroup, Resource: resource, Name: s.pool.Name})
}

func (s site) expectRight(right authorizationv1.ResourceAttributes) {
	GinkgoHelper()
	right.Namespace = s.namespace
	Eventually(func() (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
		err := s.Create(ctx, review)
		return review.Status.Allowed, err
	}).Should(BeTrue())
}

// warnings collects what the API server warns a client of.
type warnings struct {
	sync.Mutex
	all []string
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	w.Lock()
	defer w.Unlock()
	w.all = append(w.all, text)
}

// warningsOf returns the warnings that kubectl would print for what write does.
func (s site) warningsOf(write func(site)) []string {
	GinkgoHelper()
	config, seen := rest.CopyConfig(s.Config), &warnings{}
	config.WarningHandler = seen
	write(s.on(&lab.Cluster{WithWatch: must(client.NewWithWatch(config, client.Options{Scheme: s.Scheme(), Mapper: s.RESTMapper()}))}))
	return seen.all
}

func (s site) createWithWarnings(obj client.Object) []string {
	GinkgoHelper()
	return s.warningsOf(func(s site) { Expect(s.Create(ctx, obj)).To(Succeed()) })
}

var _ = Describe("A tenant", Label("production"), func() {
	lacks := func(right string) OmegaMatcher {
		return MatchError(mention("needs the right to "+right, "ask an administrator"))
	}

	It("who may write IPPools can wrap only a pool that they may patch", func() {
		s := emptySite(namespaced)
		s.createPool()
		editor := s.user("editor")
		Expect(editor.Create(ctx, s.ippoolObject())).To(lacks("patch inclusterippools.ipam.cluster.x-k8s.io " + s.pool.Name))
		s.grant(editor, "patch", "inclusterippools", s.pool.Name)
		editor.wrap()
		editor.setPaused(s.ippoolObject(), true)
		s.expect(paused, isTrue(ippoolv1.PausedBySpecReason))

		By("having a right on a cluster-scoped kind, or on one that may turn out to be, in their namespace only")
		for _, kind := range [][2]string{{global, "globalinclusterippools"}, {"UnheardPool", "unheardpools"}} {
			other := editor
			other.ippool, other.pool.Kind = "other", kind[0]
			s.grant(editor, "patch", kind[1])
			Expect(other.Create(ctx, other.ippoolObject())).To(MatchError(mention("across the cluster")))
		}
	})

	It("who may not patch the pool cannot pause or hold it in any way, but can label and delete the IPPool", func() {
		s := clusterSite(namespaced)
		Eventually(stored(s, s.ippoolObject())).Should(haveAnnotation(clusterctlv1.BlockMoveAnnotation))
		editor := s.user("editor")
		annotation := func(key, value string) string { return fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, value) }
		for _, patch := range []string{
			`{"spec":{"paused":true}}`,
			annotation(clusterv1.PausedAnnotation, `""`),
			annotation(ippoolv1.LedgerAnnotation, `"forged"`),
			annotation(ippoolv1.LedgerAnnotation, `null`),
			annotation(ippoolv1.AllowMoveAnnotation, `"true"`),
			annotation(clusterctlv1.BlockMoveAnnotation, `null`),
			annotation(clusterctlv1.DeleteForMoveAnnotation, `""`),
		} {
			Expect(editor.Patch(ctx, s.ippoolObject(), client.RawPatch(apitypes.MergePatchType, []byte(patch)), client.FieldOwner(ippoolv1.FieldManager))).To(lacks("patch"), patch)
		}
		forged := s.ippoolObject()
		forged.Name, forged.Finalizers, forged.Annotations = "copy", []string{ippoolv1.Finalizer}, map[string]string{ippoolv1.LedgerAnnotation: "forged"}
		Expect(editor.Create(ctx, forged)).To(lacks("patch"))
		Expect(s.user("viewer").Delete(ctx, s.ippoolObject())).To(MatchError(ContainSubstring("forbidden")))
		s.expectServing()

		editor.annotate(s.ippoolObject(), "example.com/note", "mine")
		editor.remove(s.ippoolObject())
	})

	It("can write only a template whose pools they could create", func() {
		f := emptyFleet()
		editor := f.user("editor")
		Expect(editor.Create(ctx, f.newTemplate("nodes"))).To(lacks("create inclusterippools.ipam.cluster.x-k8s.io in namespace " + f.namespace))
		f.grant(editor, "create", "inclusterippools")
		f.grant(editor, "create", "ipaddresses")
		Expect(editor.Create(ctx, f.newTemplate("nodes"))).To(Succeed())

		Expect(editor.Patch(ctx, f.template("nodes"), client.RawPatch(apitypes.MergePatchType, []byte(`{"spec":{"allowedNamespaces":{}}}`)))).To(
			MatchError(mention("spec.allowedNamespaces", "across the cluster")))
		Expect(editor.Create(ctx, f.newTemplate("addresses", withKind("IPAddress")))).To(MatchError(mention("is no pool")))
		Expect(editor.Create(ctx, f.newTemplate("roles", withKind("Role"), func(t *ippoolv1.IPPoolTemplate) {
			t.Spec.Provider.APIVersion = "rbac.authorization.k8s.io/v1"
		}))).To(MatchError(mention("is no pool")))
	})
})

var _ = Describe("Pools that overlap", Label("production"), func() {
	It("get a warning and a condition that names nothing of another namespace, and still serve", func() {
		first := wrappedSite(namespaced)
		neighbour, stranger := first, emptySite(namespaced)
		neighbour.ippool, neighbour.pool.Name = "neighbour", "neighbour"
		stranger.createPoolOf("10.0.0.1-10.0.0.11", 24)
		stranger.wrap()
		first.expect(ippoolv1.OverlappingCondition, isFalse(ippoolv1.NotOverlappingReason))

		neighbour.createPoolOf("10.0.0.90-10.0.0.120", 24)
		Expect(neighbour.createWithWarnings(neighbour.ippoolObject())).To(ConsistOf(mention("10.0.0.90-10.0.0.99 with InClusterIPPool " + first.pool.Name)))
		stranger.putOn(first.namespace, stranger.poolObject())

		first.expect(ippoolv1.OverlappingCondition, And(
			isTrue(ippoolv1.OverlappingReason, "InClusterIPPool neighbour", "10.0.0.10-10.0.0.11 with a pool in another namespace"),
			HaveField("Message", Not(ContainSubstring(stranger.namespace)))))
		first.expectLive(must(first.allocations()))

		neighbour.patch(neighbour.poolObject(), `{"spec":{"excludedAddresses":["10.0.0.90-10.0.0.99"]}}`)
		By("seeing the other pool also when it is not wrapped")
		stranger.remove(stranger.ippoolObject())
		first.expect(ippoolv1.OverlappingCondition, And(isTrue(ippoolv1.OverlappingReason, "another namespace"), HaveField("Message", Not(mention("neighbour")))))
		stranger.patch(stranger.poolObject(), `{"metadata":{"labels":{%q:"another"}}}`, ippoolv1.NetworkLabel)
		first.expect(ippoolv1.OverlappingCondition, is(metav1.ConditionFalse, ippoolv1.NotOverlappingReason))
	})
})
