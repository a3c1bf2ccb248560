package provider

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A provider may have native claims and addresses: kinds of its own, which it serves from the same pools as Cluster API's.
// They are read as an IPAddressClaim and an IPAddress whose TypeMeta is still the provider's, so that only a write
// has to tell them apart.

// nativeKinds are a pool kind's own claim and address.
type nativeKinds struct {
	claim, address schema.GroupKind
}

var (
	natives       = map[schema.GroupKind]nativeKinds{metal3Pool: {claim: metal3Claim, address: metal3Address}}
	nativeReaders = map[schema.GroupKind]func(*unstructured.Unstructured) client.Object{metal3Claim: readMetal3Claim, metal3Address: readMetal3Address}
)

// NativeKinds returns the kinds of claim and of address that a pool's provider has of its own, or nothing.
func NativeKinds(pool schema.GroupKind) []schema.GroupKind {
	if n, ok := natives[pool]; ok {
		return []schema.GroupKind{n.claim, n.address}
	}
	return nil
}

// ReadNative returns a native claim or address as an *IPAddressClaim or an *IPAddress, and nil for any other object.
func ReadNative(obj *unstructured.Unstructured) client.Object {
	read, ok := nativeReaders[obj.GroupVersionKind().GroupKind()]
	if !ok {
		return nil
	}
	out := read(obj)
	out.GetObjectKind().SetGroupVersionKind(obj.GroupVersionKind())
	return out
}

// NativeKind returns the kind that ReadNative read an object from. It is empty for Cluster API's own.
func NativeKind(obj client.Object) schema.GroupVersionKind {
	if kind := obj.GetObjectKind().GroupVersionKind(); nativeReaders[kind.GroupKind()] != nil {
		return kind
	}
	return schema.GroupVersionKind{}
}

// FailureOf returns the provider's own words for why it has not served a claim, or nothing.
func FailureOf(claim *ipamv1.IPAddressClaim) string {
	if meta.IsStatusConditionFalse(claim.Status.Conditions, ipamv1.IPAddressClaimReadyCondition) {
		return meta.FindStatusCondition(claim.Status.Conditions, ipamv1.IPAddressClaimReadyCondition).Message
	}
	return ""
}

// kindFor returns the native kind that belongs in a list.
func (n nativeKinds) kindFor(list client.ObjectList) schema.GroupKind {
	switch list.(type) {
	case *ipamv1.IPAddressClaimList:
		return n.claim
	case *ipamv1.IPAddressList:
		return n.address
	default:
		return schema.GroupKind{}
	}
}

func appendTo(list client.ObjectList, obj client.Object) {
	switch list := list.(type) {
	case *ipamv1.IPAddressClaimList:
		list.Items = append(list.Items, *obj.(*ipamv1.IPAddressClaim))
	case *ipamv1.IPAddressList:
		list.Items = append(list.Items, *obj.(*ipamv1.IPAddress))
	}
}

// WithNative returns a reader whose lists of claims and addresses have the native ones too. It must not be given a cache.
func (c *Catalog) WithNative(from client.Reader) client.Reader {
	return nativeReader{Reader: from, catalog: c}
}

type nativeReader struct {
	client.Reader
	catalog *Catalog
}

func (r nativeReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := r.Reader.List(ctx, list, options...); err != nil {
		return err
	}
	for _, n := range natives {
		if err := r.appendNative(ctx, list, n.kindFor(list), options...); err != nil {
			return err
		}
	}
	return nil
}

func (r nativeReader) appendNative(ctx context.Context, list client.ObjectList, name schema.GroupKind, options ...client.ListOption) error {
	kind, installed, err := r.catalog.Lookup(ctx, name)
	if err != nil || !installed {
		return err
	}
	all := &unstructured.UnstructuredList{}
	all.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Kind + "List"))
	if err := r.Reader.List(ctx, all, options...); err != nil {
		return fmt.Errorf("listing %s: %w", kind.CRDName(), err)
	}
	for i := range all.Items {
		appendTo(list, ReadNative(&all.Items[i]))
	}
	return nil
}
