package webhooks

import (
	"errors"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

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
