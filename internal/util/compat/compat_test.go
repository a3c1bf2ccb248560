package compat

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
)

// The API server is a stand-in here, since the lab has one version of Kubernetes.
func TestKubernetesIsJudgedByItsVersionAsDistributionsSpellIt(t *testing.T) {
	clusterAPI := []*metav1.APIResourceList{
		{GroupVersion: "cluster.x-k8s.io/v1beta2", APIResources: []metav1.APIResource{{Name: "clusters"}}},
		{GroupVersion: "ipam.cluster.x-k8s.io/v1beta2", APIResources: []metav1.APIResource{{Name: "ipaddressclaims"}, {Name: "ipaddresses"}}},
	}
	tooOld := MatchError(ContainSubstring("needs v1.31 or later: upgrade it"))
	for running, want := range map[string]OmegaMatcher{
		"v1.30.14": tooOld, "v1.9.0-gke.1": tooOld,
		"v1.31.0": Succeed(), "v1.31.0-eks-c417bb3": Succeed(), "v1.34.3+k3s1": Succeed(), "v2.0.0": Succeed(),
	} {
		server := &fake.FakeDiscovery{Fake: &clienttesting.Fake{Resources: clusterAPI}, FakedServerVersion: &version.Info{GitVersion: running}}
		NewWithT(t).Expect(Check(server)).To(want, running)
	}
}
