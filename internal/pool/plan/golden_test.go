package plan

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

var update = flag.Bool("update", false, "Write the stories in testdata anew.")

// story is a fixture that writes down each step: the phases, and the writes in their order.
type story struct {
	*fixture
	text strings.Builder
}

// then makes a change, and tells the steps that follow until the manager is at rest.
func (s *story) then(what string, change func()) {
	change()
	fmt.Fprintf(&s.text, "# %s\n", what)
	for range 20 {
		p, state := Decide(s.Facts), move.Advance(facts.NewIndex(s.Facts))
		all := InOrder(s.Facts, p)
		// No provider runs here, so a claim would be woken again and again.
		if len(all) == 0 && (p.After == 0 || p.After == NextWakeUp) {
			s.text.WriteString("\n")
			return
		} else if len(all) == 0 {
			fmt.Fprintf(&s.text, "%s later\n", p.After)
			s.Now = s.Now.Add(p.After)
			continue
		}
		var phases []string
		for _, ns := range state.Namespaces {
			phases = append(phases, fmt.Sprint(ns.Name, " is ", state.Phase(ns)))
		}
		fmt.Fprintln(&s.text, strings.Join(phases, ", "))
		for _, w := range all {
			fmt.Fprintf(&s.text, "  %s %s%s\n", w.Verb, w.Object.GetName(), describe(w))
		}
		s.step()
	}
	Fail("the plans never come to rest")
}

func describe(w Write) (text string) {
	for _, changes := range []objectmeta.Changes{w.Edit.Labels, w.Edit.Annotations} {
		for _, key := range slices.Sorted(maps.Keys(changes)) {
			switch value := changes[key]; {
			case value == nil:
				text += " -" + path.Base(key)
			case key == ippoolv1.LedgerAnnotation:
				l, _ := ledger.Decode(*value)
				text += fmt.Sprintf(" ledger={frozen:%t own:%v rest:%v others:%v}", l.Held, l.Own.Ranges(), l.Rest.Ranges(), l.Others)
			case key == ippoolv1.MarkerAnnotation:
				text += " marker=" + markerHead.ReplaceAllString(*value, "{")
			default:
				text += " +" + path.Base(key)
			}
		}
	}
	if after := w.Reservation.After; after != nil {
		text += " " + after.IPs.String()
	} else if w.Verb == WriteReservation {
		text += " deleted"
	}
	if w.Edit.Finalizers != nil {
		text += fmt.Sprint(" finalizers=", *w.Edit.Finalizers)
	}
	for _, c := range w.Status.Conditions[:min(3, len(w.Status.Conditions))] {
		text += fmt.Sprintf(" %s=%s", c.Type, c.Reason)
	}
	return text
}

var markerHead = regexp.MustCompile(`^{"version":1,"pool":"[^"]*","uid":"[^"]*",?`)

var _ = DescribeTable("The steps of a story are those in testdata", func(name string, clusterScoped bool, tell func(*story)) {
	s, file := &story{fixture: newFixture(clusterScoped)}, filepath.Join("testdata", name+".txt")
	tell(s)
	if *update {
		Expect(os.WriteFile(file, []byte(s.text.String()), 0o644)).To(Succeed())
	}
	Expect(os.ReadFile(file)).To(BeEquivalentTo(s.text.String()), "If the change is meant, run: go test ./internal/pool/plan -update")
},
	Entry(nil, "move", false, func(s *story) {
		s.then("clusterctl pauses the Cluster on the source.", func() { s.pauseForMove(true) })
		addresses := s.Addresses
		s.then("On the target, all but the addresses have been created.", func() { s.arrive().Addresses = nil })
		s.then("The addresses come.", func() { s.Addresses = addresses })
		s.then("clusterctl unpauses the Cluster on the target.", func() { s.pauseForMove(false) })
	}),
	Entry(nil, "blocked", false, func(s *story) {
		s.then("A claim gets an owner that does not move.", func() { s.Claims[0].Owners.Fate = facts.StaysBehind })
		s.then("clusterctl pauses the Cluster.", func() { s.pauseForMove(true) })
		s.then("The operator removes that owner while clusterctl waits.", func() { s.Claims[0].Owners.Fate = facts.NeedsLabel })
		s.then("The operator stops clusterctl and unpauses the Cluster.", func() { s.pauseForMove(false) })
	}),
	Entry(nil, "override", false, func(s *story) {
		s.then("A backup is restored that lacks an address.", func() { s.arrive().Addresses = s.Addresses[:1] })
		s.then("The operator unpauses the concrete pool.", func() { delete(s.Pool.Annotations, clusterv1.PausedAnnotation) })
	}),
	Entry(nil, "shared", true, func(s *story) {
		s.then("A second namespace starts to use the cluster-scoped pool.", func() { s.addNamespace("last"); s.allocate("last", "10.0.0.3") })
		s.then("clusterctl pauses the first one's Cluster.", func() { s.pauseForMove(true) })
		s.then("It has deleted all but the addresses.", func() { s.IPPools, s.Claims, s.Clusters = s.IPPools[1:], s.Claims[2:], s.Clusters[1:] })
		s.then("clusterctl pauses the second one's Cluster.", func() { s.pauseForMove(true) })
		s.then("It has deleted all but the addresses.", func() { s.IPPools, s.Claims, s.Clusters = nil, nil, nil })
	}),
)
