package webhooks

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAClassMustFitItsClaimTemplates(t *testing.T) {
	misfit := strings.Replace(vipClass, "type: string", "type: integer", 1)
	rules{
		"a class that fits passes":               {write{object: vipClass}, admit(HaveField("Warnings", BeEmpty()))},
		"a new misfit is refused":                {write{object: misfit}, refuse("is of type integer")},
		"an old one can be mended from any side": {write{old: vipClass, object: misfit}, warn("is of type integer")},
		"an optional variable is warned of":      {write{object: strings.Replace(vipClass, "required: true", "required: false", 1)}, warn("Make it required")},
		"a template may come later":              {write{object: strings.Replace(vipClass, "claims: api", "claims: late", 1)}, warn("IPAddressClaimTemplate late")},
	}.check(t, classValidator(newServer(vipTemplate)))
}
