package e2e

import (
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// enforcePolicy denies the requests in the site's namespace that match the rule and fail the validation. Both are YAML.
// The API server takes a moment to see the policy.
func (s site) enforcePolicy(rule, validation string) {
	GinkgoHelper()
	Expect(s.ApplyYAML(ctx, "", fmt.Appendf(nil, `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [%[2]s]
  validations: [%[3]s]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.namespace, rule, validation))).To(Succeed())
}

func (s site) liftPolicy() {
	GinkgoHelper()
	s.remove(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}})
}

// expectPolicies checks the number of IPPool's admission policies, and that each has its binding.
func (s site) expectPolicies(count int) {
	GinkgoHelper()
	ours := client.MatchingLabels{clusterv1.ProviderNameLabel: "ipam-ippool"}
	Eventually(func(g Gomega) {
		var policies admissionv1.ValidatingAdmissionPolicyList
		var bindings admissionv1.ValidatingAdmissionPolicyBindingList
		g.Expect(errors.Join(s.List(ctx, &policies, ours), s.List(ctx, &bindings, ours))).To(Succeed())
		g.Expect([]int{len(policies.Items), len(bindings.Items)}).To(HaveEach(count))
		for _, policy := range policies.Items {
			g.Expect(bindings.Items).To(ContainElement(HaveField("Spec.PolicyName", policy.Name)))
		}
	}).Should(Succeed())
}
