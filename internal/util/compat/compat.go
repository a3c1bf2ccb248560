// Package compat says whether a management cluster is new enough for the manager.
package compat

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

// oldestClusterAPI is the first release that serves v1beta2.
const oldestClusterAPI = "v1.11"

// oldestKubernetes is the first release whose ValidatingAdmissionPolicies can compare IPs.
var oldestKubernetes = version.MajorMinor(1, 31)

// Check returns an error that names what to upgrade or install, if anything.
func Check(server discovery.DiscoveryInterface) error {
	info, err := server.ServerVersion()
	if err != nil {
		return fmt.Errorf("asking the API server for its version: %w", err)
	}
	running, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return fmt.Errorf("reading the API server's version: %w", err)
	}
	if running.LessThan(oldestKubernetes) {
		return fmt.Errorf("the management cluster runs Kubernetes %s, and IPPool needs v%s or later: upgrade it", info.GitVersion, oldestKubernetes)
	}
	for _, need := range []schema.GroupVersionResource{
		clusterv1.GroupVersion.WithResource("clusters"), ipamv1.GroupVersion.WithResource("ipaddressclaims"), ipamv1.GroupVersion.WithResource("ipaddresses"),
	} {
		served, err := server.ServerResourcesForGroupVersion(need.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("asking the API server for %s: %w", need.GroupVersion(), err)
		}
		if err != nil || !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == need.Resource }) {
			return fmt.Errorf("the management cluster does not serve %s at %s, and IPPool needs Cluster API %s or later: install or upgrade it",
				need.GroupResource(), need.Version, oldestClusterAPI)
		}
	}
	return nil
}
