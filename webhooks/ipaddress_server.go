package webhooks

import (
	"cmp"
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// guardServer makes the requests that the guard needs for one address.
type guardServer struct {
	*addressGuard
	ctx    context.Context
	dryRun bool
	// lease is as Admitted has read it.
	lease *coordinationv1.Lease
}

// referenceTo identifies a claim, Cluster API's or a provider's own.
func referenceTo(claim *ipamv1.IPAddressClaim) (ref corev1.ObjectReference) {
	ref = corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	ref.SetGroupVersionKind(cmp.Or(provider.NativeKind(claim), ipamv1.GroupVersion.WithKind(provider.ClaimKind)))
	return ref
}

// claimReference names an address's claim. That of a native address is native too.
func (a newAddress) claimReference() corev1.ObjectReference {
	claim := &ipamv1.IPAddressClaim{ObjectMeta: metav1.ObjectMeta{Namespace: a.claim.Namespace, Name: a.claim.Name}}
	if kind := provider.NativeKind(a); !kind.Empty() {
		claim.SetGroupVersionKind(provider.NativeKinds(a.kind.GroupKind)[0].WithVersion(kind.Version))
	}
	return referenceTo(claim)
}

// get reads a claim or an address into obj, or a native one. It returns nil if there is none.
func (s *guardServer) get(key client.ObjectKey, kind schema.GroupVersionKind, obj client.Object) (client.Object, error) {
	native := &unstructured.Unstructured{}
	if native.SetGroupVersionKind(kind); !provider.NativeKind(native).Empty() {
		obj = native
	}
	if err := s.live.Get(s.ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return cmp.Or(provider.ReadNative(native), obj), nil
}

// Claim implements guard.Server.
func (s *guardServer) Claim(ref corev1.ObjectReference) (*ipamv1.IPAddressClaim, error) {
	obj, err := s.get(client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, ref.GroupVersionKind(), &ipamv1.IPAddressClaim{})
	claim, _ := obj.(*ipamv1.IPAddressClaim)
	return claim, err
}

// Reread implements guard.Server.
func (s *guardServer) Reread(cached metav1.Object) (metav1.Object, error) {
	var empty client.Object = &ipamv1.IPAddress{}
	if _, isClaim := cached.(*ipamv1.IPAddressClaim); isClaim {
		empty = &ipamv1.IPAddressClaim{}
	}
	return s.get(client.ObjectKeyFromObject(cached.(client.Object)), provider.NativeKind(cached.(client.Object)), empty)
}

// Labelled implements guard.Server. It asks for the API server's own cache, from which the provider has seen its last address.
// An older etcd would otherwise have to send every address.
func (s *guardServer) Labelled(token string) (all []metav1.Object, err error) {
	var addresses ipamv1.IPAddressList
	err = s.live.List(s.ctx, &addresses, client.MatchingLabels{ippoolv1.IPLabel: token}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	for i := range addresses.Items {
		all = append(all, &addresses.Items[i])
	}
	return all, err
}

// Admitted implements guard.Server.
func (s *guardServer) Admitted() ([]stored.Admission, error) {
	s.lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: stored.AdmittedLease}}
	err := s.live.Get(s.ctx, client.ObjectKeyFromObject(s.lease), s.lease)
	return stored.AdmittedIn(s.lease), client.IgnoreNotFound(err)
}

// Admit implements guard.Server.
func (s *guardServer) Admit(all []stored.Admission) (done bool, err error) {
	metav1.SetMetaDataAnnotation(&s.lease.ObjectMeta, ippoolv1.AdmittedAnnotation, stored.EncodeAdmitted(all))
	switch {
	case s.dryRun:
	case s.lease.ResourceVersion == "":
		err = s.client.Create(s.ctx, s.lease)
	default:
		err = s.client.Update(s.ctx, s.lease)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	return err == nil, err
}
