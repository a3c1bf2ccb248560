package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// objects is a request's object and, on update, the stored one. They stay unstructured,
// so that a patch can never drop a field that this release does not know.
type objects struct {
	old, new *unstructured.Unstructured
	// fieldManager is empty if the request names none.
	fieldManager string
}

func decode(req admission.Request) (objects, error) {
	o := objects{new: &unstructured.Unstructured{}}
	if err := o.new.UnmarshalJSON(req.Object.Raw); err != nil {
		return o, fmt.Errorf("decoding the object: %w", err)
	}
	var options metav1.UpdateOptions
	if json.Unmarshal(req.Options.Raw, &options) == nil {
		o.fieldManager = options.FieldManager
	}
	if len(req.OldObject.Raw) > 0 {
		o.old = &unstructured.Unstructured{}
		if err := o.old.UnmarshalJSON(req.OldObject.Raw); err != nil {
			return o, fmt.Errorf("decoding the stored object: %w", err)
		}
	}
	return o, nil
}

// stored returns the stored object, and an untyped nil on create.
func (o objects) stored() metav1.Object {
	if o.old == nil {
		return nil
	}
	return o.old
}

// patched admits the request with the changes made to o.new.
func (o objects) patched(req admission.Request) admission.Response {
	data, err := json.Marshal(o.new)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, data)
}

// isPartOfMove reports whether a refusal would stop a move or a restore halfway.
func isPartOfMove(obj metav1.Object, o objects) bool {
	return stored.AnnotatedForMove(obj) || o.old == nil && stored.IsCopy(obj)
}

// decodeBoth reads a request's object, and the stored one if there is one.
func decodeBoth[T any](req admission.Request, obj, old *T) error {
	err := json.Unmarshal(req.Object.Raw, obj)
	if err == nil && len(req.OldObject.Raw) > 0 {
		err = json.Unmarshal(req.OldObject.Raw, old)
	}
	return err
}

// refusal is an error that the requester must fix.
type refusal string

func (r refusal) Error() string { return string(r) }

func respond(err error) admission.Response {
	if _, refused := errors.AsType[refusal](err); refused {
		return admission.Denied(err.Error())
	} else if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status.ErrStatus}}
	} else if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Allowed("")
}

// fence admits every request, with the rule's edit. The warning is for people, so clusterctl is spared it.
func fence(warning string, rule func(objects) objectmeta.Edit) admission.HandlerFunc {
	return func(_ context.Context, req admission.Request) admission.Response {
		o, err := decode(req)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		edit := rule(o)
		if edit.IsEmpty() {
			return admission.Allowed("")
		}
		edit.ApplyTo(o.new)
		if strings.HasPrefix(o.fieldManager, "kubectl") {
			return o.patched(req).WithWarnings(warning)
		}
		return o.patched(req)
	}
}

// notYet is a refusal for want of an object that may come with the same manifests.
type notYet struct{ refusal }

func (e notYet) Unwrap() error { return e.refusal }

// respondOrWarn is respond, but lets a dry run pass that lacks only such an object. Flux tries every object of a
// directory before it creates any, so a refusal would keep the missing one from ever being created.
func respondOrWarn(req admission.Request, err error) admission.Response {
	if _, early := errors.AsType[notYet](err); early && ptr.Deref(req.DryRun, false) {
		return admission.Allowed("").WithWarnings(err.Error())
	}
	return respond(err)
}

// validating admits a typed object unless check fails. old is nil on create.
func validating[T any](check func(ctx context.Context, old, obj *T) (admission.Warnings, error)) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		old, obj := new(T), new(T)
		if err := decodeBoth(req, obj, old); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		} else if len(req.OldObject.Raw) == 0 {
			old = nil
		}
		warnings, err := check(admission.NewContextWithRequest(ctx, req), old, obj)
		return respond(err).WithWarnings(warnings...)
	}
}
