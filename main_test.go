package main

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cluster-api-ippool/ippool/internal/stored"
)

func TestTheStandardFlagsHaveClusterAPIsNamesAndDefaults(t *testing.T) {
	fs := pflag.NewFlagSet("manager", pflag.ContinueOnError)
	addFlags(fs)
	for name, want := range map[string]string{
		"leader-elect": "false", "leader-elect-lease-duration": "15s", "leader-elect-renew-deadline": "10s", "leader-elect-retry-period": "2s",
		"namespace": "", "watch-filter": "", "profiler-address": "", "contention-profiling": "false", "sync-period": "10m0s",
		"kube-api-qps": "100", "kube-api-burst": "200", "health-addr": ":9440", "diagnostics-address": ":8443", "insecure-diagnostics": "false",
		"webhook-port": "9443", "webhook-cert-dir": "/tmp/k8s-webhook-server/serving-certs/", "webhook-cert-name": "tls.crt", "webhook-key-name": "tls.key",
		"tls-min-version": "VersionTLS12", "feature-gates": "", "logging-format": "text", "v": "2",
	} {
		NewWithT(t).Expect(fs.Lookup(name)).To(HaveField("DefValue", want), name)
	}
}

func TestEachScopeHasItsOwnLease(t *testing.T) {
	names := sets.New(leaseName(stored.Scope{}), leaseName(stored.Scope{Namespace: "a"}), leaseName(stored.Scope{WatchFilter: "a"}))
	NewWithT(t).Expect(sets.List(names)).To(And(HaveLen(3), HaveEach(MatchRegexp(`^ippool-manager(-[0-9a-f]{8})?$`))))
}
