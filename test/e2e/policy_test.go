package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
