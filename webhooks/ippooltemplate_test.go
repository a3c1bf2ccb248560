package webhooks

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func TestOnlyARefusalOfThePoolItselfIsAVerdict(t *testing.T) {
	denial := &apierrors.StatusError{ErrStatus: *admission.Denied("no").Result}
	for err, want := range map[*apierrors.StatusError]bool{
		denial: true, apierrors.NewBadRequest("strict"): true, apierrors.NewInvalid(schema.GroupKind{}, "a", nil): true,
		apierrors.NewForbidden(schema.GroupResource{Resource: "pools"}, "a", errors.New("no right")): false, apierrors.NewInternalError(errors.New("down")): false,
	} {
		NewWithT(t).Expect(isVerdict(err)).To(Equal(want), err.Error())
	}
}
