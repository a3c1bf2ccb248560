package webhooks

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func TestAReservationsAddresses(t *testing.T) {
	of := func(entry string) write {
		return write{object: `{kind: IPReservation, metadata: {name: west}, spec: {addresses: [10.0.9.1, "` + entry + `"]}}`}
	}
	rules{
		"a CIDR passes":               {of("10.0.0.0/24"), admit(HaveField("Warnings", BeEmpty()))},
		"an IP with its prefix warns": {of("10.0.0.7/24"), warn("stands for all of 10.0.0.0/24")},
		"a short range names its fix": {of("10.0.0.7-9"), refuse("both ends in full")},
	}.check(t, admission.HandlerFunc(validateReservation))
}
