package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/test/lab"
)

var optionalRights = []string{"credentials", "owners", "pool-groups"}

// manifestsWith returns config/default with the components of some optional rights, added as security.md says.
func manifestsWith(rights ...string) []unstructured.Unstructured {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.CopyFS(filepath.Join(dir, "config"), os.DirFS(filepath.Join(tools.Repository, "config")))).To(Succeed())
	script := ""
	for _, right := range rights {
		script += strings.ReplaceAll(documented("security.md", "sh", "kustomize edit"), "credentials", right)
	}
	cmd := exec.Command("sh", "-ec", script+"kustomize build config/default")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(tools.Kustomize)+":"+os.Getenv("PATH"))
	return must(yaml.ToUnstructured(must(cmd.Output())))
}

// ofKind returns the manifests of some kinds as a type that has their fields.
func ofKind[T any](manifests []unstructured.Unstructured, kinds ...string) (objects []T) {
	GinkgoHelper()
	for _, manifest := range manifests {
		if slices.Contains(kinds, manifest.GetKind()) {
			var obj T
			Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &obj)).To(Succeed())
			objects = append(objects, obj)
		}
	}
	return objects
}

// allowManager gives the site's manager an optional right until the spec is over.
func (s site) allowManager(right string) {
	GinkgoHelper()
	bindings := ofKind[rbacv1.ClusterRoleBinding](manifestsWith(right), "ClusterRoleBinding")
	binding := &bindings[slices.IndexFunc(bindings, func(b rbacv1.ClusterRoleBinding) bool { return b.Name == "capi-ippool-"+right })]
	Expect(s.Create(ctx, binding)).To(Succeed())
	DeferCleanup(s.remove, binding)
}

// tableOf returns the cells of the table in a page of the docs whose head starts with some text.
func tableOf(page, head string) (rows [][]string) {
	GinkgoHelper()
	table := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(head) + `.*\n.*\n((?:\|.*\n)+)`).FindSubmatch(must(os.ReadFile(filepath.Join(tools.Repository, "docs", page))))
	Expect(table).To(HaveLen(2), "a table in %s starts with %q", page, head)
	for line := range strings.Lines(string(table[1])) {
		rows = append(rows, strings.Split(strings.Trim(strings.ReplaceAll(line, "`", ""), "| \n"), " | "))
	}
	return rows
}

// rightsIn returns each verb on each resource, for the holder of some rules.
func rightsIn(holder string, rules ...rbacv1.PolicyRule) (rights []string) {
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					rights = append(rights, fmt.Sprint(holder, ": ", verb, " ", resource, " of ", group, rule.ResourceNames))
				}
			}
		}
	}
	return rights
}

var _ = Describe("The manager's rights", Label("production"), func() {
	It("are those in the docs", func() {
		var granted, listed []string
		manifests := manifestsWith(optionalRights...)
		roles := ofKind[rbacv1.Role](manifests, "Role", "ClusterRole")
		for _, binding := range ofKind[rbacv1.RoleBinding](manifests, "RoleBinding", "ClusterRoleBinding") {
			Expect(binding.Subjects).To(ConsistOf(rbacv1.Subject{Kind: "ServiceAccount", Namespace: lab.ManagerNamespace, Name: "capi-ippool-manager"}))
			holder := strings.TrimPrefix(binding.Name, "capi-ippool-")
			if binding.Namespace != "" {
				holder = "Own namespace"
			} else if !slices.Contains(optionalRights, holder) {
				holder = "Always"
			}
			role := roles[slices.IndexFunc(roles, func(r rbacv1.Role) bool { return r.Name == binding.RoleRef.Name })]
			granted = append(granted, rightsIn(holder, role.Rules...)...)
		}
		for _, row := range tableOf("security.md", "| When | API group") {
			resources, name, named := strings.Cut(row[2], " named ")
			rule := rbacv1.PolicyRule{
				APIGroups: strings.Split(strings.ReplaceAll(row[1], "core", ""), ", "), Resources: strings.Split(resources, ", "), Verbs: strings.Split(row[3], ", "),
			}
			if named {
				rule.ResourceNames = []string{name}
			}
			listed = append(listed, rightsIn(row[0], rule)...)
		}
		Expect(listed).To(ConsistOf(granted))
	})

	It("cover no Secret or ConfigMap outside its namespace, no bootstrap config, and no change to a webhook configuration", func() {
		s := emptySite(namespaced)
		for _, request := range []string{
			"get secrets", "list secrets", "patch secrets", "get configmaps", "patch configmaps", "get standinconfigs.bootstrap.cluster.x-k8s.io",
			"patch mutatingwebhookconfigurations/capi-ippool-mutating-webhook-configuration",
		} {
			Expect(s.shell("kubectl auth can-i "+request+" -n "+s.namespace+" --as system:serviceaccount:"+lab.ManagerNamespace+":capi-ippool-manager || true", "")).To(HaveSuffix("no\n"), request)
		}
	})

	It("let it judge a Secret or a ConfigMap that owns a claim, given the optional role", Serial, func() {
		s := clusterSite(namespaced)
		settings, secret := &corev1.ConfigMap{ObjectMeta: s.named("settings")}, &corev1.Secret{ObjectMeta: s.named("credentials")}
		Expect(controllerutil.SetOwnerReference(get(s, s.clusterObject()), settings, s.Scheme())).To(Succeed())
		for _, owner := range []client.Object{settings, secret} {
			Expect(s.Create(ctx, owner)).To(Succeed())
			s.allocate(owner.GetName(), ownedBy(owner))
		}
		s.expect(movable, HaveField("Reason", ippoolv1.OwnerUnreadableReason))
		Expect(s.kubectl("check")).To(exitWith(3, ippoolv1.OwnerStaysBehindReason, "Secret credentials"))

		s.allowManager("owners")
		s.expect(movable, isFalse(ippoolv1.OwnerStaysBehindReason, "Secret credentials"))
		s.remove(s.claimObject("credentials"))
		s.expect(movable, isTrue(ippoolv1.MovableReason))
	})
})

var _ = It("The webhooks and policies are those in the docs", Label("production"), func() {
	// admitter has what webhooks, their configurations and policies have in common.
	type admitter struct {
		Name          string `json:"name"`
		FailurePolicy string `json:"failurePolicy"`
	}
	type configuration struct {
		Metadata admitter   `json:"metadata"`
		Webhooks []admitter `json:"webhooks"`
	}
	var installed, listed []string
	for _, c := range ofKind[configuration](manifestsWith(), "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy") {
		for _, w := range c.Webhooks {
			installed = append(installed, strings.TrimSuffix(w.Name, ".ippool.cluster.x-k8s.io")+" "+map[string]string{"Fail": "Refused", "Ignore": "Passes"}[w.FailurePolicy])
		}
		if len(c.Webhooks) == 0 {
			installed = append(installed, strings.TrimPrefix(c.Metadata.Name, "capi-ippool-"))
		}
	}
	for _, row := range tableOf("admission.md", "| Webhook |") {
		listed = append(listed, row[0]+" "+strings.Trim(strings.Fields(row[3])[0], ".,"))
	}
	for _, row := range tableOf("admission.md", "| Policy |") {
		listed = append(listed, row[0])
	}
	Expect(listed).To(ConsistOf(installed))
})
