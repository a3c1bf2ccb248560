package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/cluster-api-ippool/ippool/test/lab/standin"
)

// components are the manifests that each provider ships.
type components struct {
	clusterAPI, inCluster, ippool, standIn []unstructured.Unstructured
}

func loadComponents(ctx context.Context, tools Tools) (c components, err error) {
	kustomize := exec.CommandContext(ctx, tools.Kustomize, "build", filepath.Join(tools.Repository, "config", "default"))
	kustomize.Stderr = os.Stderr
	if c.ippool, err = parse(kustomize.Output()); err != nil {
		return c, fmt.Errorf("rendering config/default: %w", err)
	}
	if c.clusterAPI, err = componentsIn(tools.ClusterAPI); err != nil {
		return c, err
	}
	if c.inCluster, err = componentsIn(tools.InCluster); err != nil {
		return c, err
	}
	for _, crd := range standin.CRDs() {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
		if err != nil {
			return c, err
		}
		c.standIn = append(c.standIn, unstructured.Unstructured{Object: fields})
	}
	return c, nil
}

func componentsIn(dir string) ([]unstructured.Unstructured, error) {
	return parse(os.ReadFile(filepath.Join(dir, "components.yaml")))
}

func parse(manifests []byte, err error) ([]unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	return yaml.ToUnstructured(manifests)
}

// install creates a provider's objects, with its webhook Service replaced by a port on loopback.
// No pod runs here, so Deployments, Services and certificates are left out.
func (m *ManagementCluster) install(ctx context.Context, objects []unstructured.Unstructured, webhookPort int) error {
	url := func(path *string) *string { return new("https://" + address(webhookPort) + *path) }
	repoint := func(c *admissionv1.WebhookClientConfig) {
		*c = admissionv1.WebhookClientConfig{URL: url(c.Service.Path), CABundle: m.certificate}
	}

	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, manifest := range objects {
		if slices.Contains([]string{"Deployment", "PodDisruptionBudget", "Service", "Issuer", "Certificate"}, manifest.GetKind()) {
			continue
		}
		obj, err := scheme.New(manifest.GroupVersionKind())
		if err != nil {
			return err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, obj); err != nil {
			return err
		}
		switch obj := obj.(type) {
		case *apiextensionsv1.CustomResourceDefinition:
			// clusterctl init adds this label to every CRD that it installs.
			metav1.SetMetaDataLabel(&obj.ObjectMeta, clusterctlv1.ClusterctlLabel, "")
			if c := obj.Spec.Conversion; c != nil && c.Webhook != nil {
				c.Webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{URL: url(c.Webhook.ClientConfig.Service.Path), CABundle: m.certificate}
			}
			crds = append(crds, obj.DeepCopy())
		case *admissionv1.MutatingWebhookConfiguration:
			for i := range obj.Webhooks {
				repoint(&obj.Webhooks[i].ClientConfig)
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for i := range obj.Webhooks {
				repoint(&obj.Webhooks[i].ClientConfig)
			}
		}
		if err := m.Create(ctx, obj.(client.Object)); err != nil {
			return fmt.Errorf("creating %s %s: %w", manifest.GetKind(), manifest.GetName(), err)
		}
	}
	return m.awaitDiscovery(ctx, crds)
}

// awaitDiscovery waits until a client that starts now would find every version of the CRDs. A provider exits if it does not.
func (m *ManagementCluster) awaitDiscovery(ctx context.Context, crds []*apiextensionsv1.CustomResourceDefinition) error {
	httpClient, err := rest.HTTPClientFor(m.Config)
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(context.Context) (bool, error) {
		mapper, err := apiutil.NewDynamicRESTMapper(m.Config, httpClient)
		return err == nil && !slices.ContainsFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
			return slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
				_, err := mapper.RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, version.Name)
				return version.Served && err != nil
			})
		}), err
	})
}
