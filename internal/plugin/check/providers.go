package check

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
)

// ofProviders compares the inventories, as clusterctl does before anything else.
func ofProviders(source Side, target *Side) (verdicts []Verdict) {
	if target == nil {
		return nil
	}
	for _, here := range source.Providers {
		needed, err := version.ParseSemantic(here.Version)
		isFit := func(there clusterctlv1.Provider) bool {
			has, parseErr := version.ParseSemantic(there.Version)
			return err == nil && parseErr == nil && there.SameAs(here) && has.AtLeast(needed)
		}
		if !slices.ContainsFunc(target.Providers, isFit) {
			verdicts = append(verdicts, NewVerdict("", "Provider", here.Name, unsafe("MissingProvider",
				"clusterctl refuses a target without this provider at %s or later. Install or upgrade it there.", here.Version)))
		}
	}
	return verdicts
}
