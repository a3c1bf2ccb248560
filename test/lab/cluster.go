package lab

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	inclusterv1 "sigs.k8s.io/cluster-api-ipam-provider-in-cluster/api/v1alpha2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/cluster-api/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, ipamv1.AddToScheme, inclusterv1.AddToScheme, ippoolv1.AddToScheme)
	utilruntime.Must(types.AddToScheme(s))
	return s
}()

// Cluster is an administrator's connection to a management cluster.
type Cluster struct {
	client.WithWatch
	Config     *rest.Config
	Kubeconfig string
}

// Connect opens a management cluster, which another process may have started.
func Connect(kubeconfig string) (*Cluster, error) {
	quiet()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent, config.WarningHandler = -1, "lab", rest.NoWarnings{}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	return &Cluster{WithWatch: c, Config: config, Kubeconfig: kubeconfig}, err
}

// WriteKubeconfig writes a kubeconfig for a connection, with a default namespace.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "lab"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

// As returns a connection that authenticates as a ServiceAccount, which must exist, and writes its kubeconfig.
func (c *Cluster) As(ctx context.Context, account client.ObjectKey, kubeconfig string) (*Cluster, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 60 * 60))}}
	if err := c.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}, request); err != nil {
		return nil, fmt.Errorf("requesting a token for %s: %w", account, err)
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = request.Status.Token
	if err := WriteKubeconfig(kubeconfig, config, account.Namespace); err != nil {
		return nil, err
	}
	return Connect(kubeconfig)
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// ApplyYAML applies manifests on the server side, in a namespace.
func (c *Cluster) ApplyYAML(ctx context.Context, namespace string, manifests []byte) error {
	objects, err := yaml.ToUnstructured(manifests)
	if err != nil {
		return err
	}
	for i := range objects {
		objects[i].SetNamespace(namespace)
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(&objects[i]), client.FieldOwner("lab")); err != nil {
			return fmt.Errorf("applying %s %s: %w", objects[i].GetKind(), objects[i].GetName(), err)
		}
	}
	return nil
}

// Allocations maps the names of claims to their IPs.
type Allocations map[string]string

// Allocations returns the namespace's claims, each with the IP of its IPAddress, or nothing if it has none.
func (c *Cluster) Allocations(ctx context.Context, namespace string) (Allocations, error) {
	var claims ipamv1.IPAddressClaimList
	if err := c.List(ctx, &claims, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	addresses, err := c.Addresses(ctx, namespace)
	if err != nil {
		return nil, err
	}
	out := Allocations{}
	for _, claim := range claims.Items {
		out[claim.Name] = ""
	}
	for _, address := range addresses {
		if _, ok := out[address.Spec.ClaimRef.Name]; ok {
			out[address.Spec.ClaimRef.Name] = address.Spec.Address
		}
	}
	return out, nil
}

// Addresses returns a namespace's IPAddresses, with or without a claim.
func (c *Cluster) Addresses(ctx context.Context, namespace string) ([]ipamv1.IPAddress, error) {
	var list ipamv1.IPAddressList
	err := c.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}

// CheckProvisioned returns what clusterctl would refuse to move: a Cluster or a Machine that is still coming up.
func (c *Cluster) CheckProvisioned(ctx context.Context, namespace string, wantMachines int) error {
	var clusters clusterv1.ClusterList
	var machines clusterv1.MachineList
	for _, list := range []client.ObjectList{&clusters, &machines} {
		if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return err
		}
	}
	for _, cluster := range clusters.Items {
		done := cluster.Status.Initialization
		if done.InfrastructureProvisioned == nil || done.ControlPlaneInitialized == nil ||
			!meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition) {
			return fmt.Errorf("the Cluster %s is not provisioned", cluster.Name)
		}
		// The topology controller deletes this Secret soon after. clusterctl would list it, and then stick on not finding it.
		shim := client.ObjectKey{Namespace: namespace, Name: cluster.Name + "-shim"}
		if err := c.Get(ctx, shim, &corev1.Secret{}); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("the Cluster %s still has its shim", cluster.Name), err)
		}
	}
	if len(machines.Items) != wantMachines {
		return fmt.Errorf("there are %d of %d Machines", len(machines.Items), wantMachines)
	}
	for _, machine := range machines.Items {
		if !machine.Status.NodeRef.IsDefined() {
			return fmt.Errorf("the Machine %s has no Node", machine.Name)
		}
	}
	return nil
}
