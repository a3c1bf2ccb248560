package fill

import (
	"context"
	"encoding/json"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// validate returns what a variable's schema has against its JSON, by the libraries that Cluster API uses.
// Rules about a change apply only if old is not nil. A schema that is nil or cannot be read has nothing against anything.
func validate(schema *clusterv1.JSONSchemaProps, value, old any) (faults []string) {
	var versioned apiextensionsv1.JSONSchemaProps
	var props apiextensions.JSONSchemaProps
	raw, err := json.Marshal(schema)
	if err != nil || json.Unmarshal(raw, &versioned) != nil || apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&versioned, &props, nil) != nil {
		return nil
	}
	validator, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil
	}
	errs := validation.ValidateCustomResource(nil, value, validator)
	if structural, err := structuralschema.NewStructural(&props); err == nil {
		more, _ := cel.NewValidator(structural, false, celconfig.PerCallLimit).Validate(context.Background(), nil, structural, value, old, celconfig.RuntimeCELCostBudget)
		errs = append(errs, more...)
	}
	for _, err := range errs {
		faults = append(faults, strings.TrimPrefix(strings.TrimSpace(err.Detail), "in body "))
	}
	return faults
}
