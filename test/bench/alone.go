package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// alone runs a stage in a management cluster of its own. That lacks what would only slow the seeding:
// Cluster API's validation, the IPAM kinds' v1alpha1, and the older versions of Machines.
func alone(ctx context.Context, stage func(*lab.ManagementCluster) error, clusterAPIFlags ...string) error {
	return inOwnCluster(ctx, func(m *lab.ManagementCluster) error {
		err := errors.Join(
			m.Delete(ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capi-validating-webhook-configuration"}}),
			dropVersion(ctx, m, "v1alpha1", "ipaddressclaims.ipam", "ipaddresses.ipam", "inclusterippools.ipam"), dropVersion(ctx, m, "v1beta1", "machines"))
		if err != nil {
			return err
		}
		return stage(m)
	}, clusterAPIFlags...)
}

func inOwnCluster(ctx context.Context, use func(*lab.ManagementCluster) error, clusterAPIFlags ...string) error {
	dir, err := os.MkdirTemp("", "ippool-lab-")
	if err != nil {
		return err
	}
	m, err := lab.StartOneWith(ctx, dir, clusterAPIFlags...)
	if err == nil {
		err = errors.Join(use(m), m.Stop())
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (the logs are in %s)", err, dir)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// dropVersion takes a version off CRDs of Cluster API's groups. The API server calls a webhook to convert each write into every version.
func dropVersion(ctx context.Context, m *lab.ManagementCluster, version string, resources ...string) error {
	for _, resource := range resources {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := m.Get(ctx, client.ObjectKey{Name: resource + "." + ippoolKind.Group}, crd); err != nil {
			return err
		}
		patch := client.MergeFrom(crd.DeepCopy())
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version })
		if err := m.Patch(ctx, crd, patch); err != nil {
			return err
		}
	}
	return nil
}
