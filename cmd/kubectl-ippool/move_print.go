package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cluster-api-ippool/ippool/internal/plugin/move"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

func reportsOf(plan move.Plan) (reports []*moveReport) {
	for _, lane := range plan.Lanes {
		for i, leg := range lane {
			report := &moveReport{Namespace: leg.Namespace, Result: planned}
			if i > 0 {
				report.After = lane[i-1].Namespace
			}
			switch {
			case leg.Stage == recovery.Moved:
				report.Notes = append(report.Notes, "It has nothing to move.")
			case leg.IsUnderWay():
				report.Notes = append(report.Notes, fmt.Sprintf("It goes on from stage %s.", leg.Stage))
			}
			if len(leg.Credentials) > 0 {
				report.Notes = append(report.Notes, "It takes along "+message.List(leg.Credentials.Titles())+".")
			}
			reports = append(reports, report)
		}
	}
	for _, wrapper := range plan.Wrappers {
		// An IPPool for another namespace is one for a cluster-scoped pool, which the first run of clusterctl copies.
		report := reports[max(0, slices.IndexFunc(reports, func(r *moveReport) bool { return r.Namespace == wrapper.Namespace }))]
		report.IPPools, report.Notes = append(report.IPPools, wrapper), append(report.Notes, fmt.Sprintf("IPPool %s is new.", client.ObjectKeyFromObject(wrapper)))
	}
	return reports
}

func (m *mover) printPlan(out io.Writer, plan move.Plan, reports []*moveReport) {
	if len(reports) == 0 {
		_, _ = fmt.Fprintln(out, "No namespace has anything to move.")
		return
	}
	m.printVerdicts(out, plan.Verdicts, true)
	rows := [][]string{{"NAMESPACE", "AFTER", "NOTES"}}
	for _, r := range reports {
		rows = append(rows, []string{r.Namespace, cmp.Or(r.After, "-"), cmp.Or(strings.Join(r.Notes, " "), "-")})
	}
	table(out, rows)
	if len(plan.Wrappers) > 0 {
		_, _ = fmt.Fprintln(out, "\nIf the pools are in Git, add their new IPPools there:")
	}
	for _, wrapper := range plan.Wrappers {
		manifest, _ := yaml.Marshal(wrapper)
		_, _ = fmt.Fprintf(out, "---\n%s", manifest)
	}
}

func (m *mover) printReports(reports []*moveReport) {
	rows := [][]string{{"NAMESPACE", "RESULT", "IPS", "NOTES"}}
	for _, r := range reports {
		rows = append(rows, []string{r.Namespace, string(r.Result), strconv.Itoa(r.IPs), cmp.Or(plain(strings.Join(strings.Fields(strings.Join(r.Notes, " ")), " ")), "-")})
	}
	table(m.out, rows)
}

// board shows what each namespace is doing. On a terminal, those that are moving have a line each that is written over.
type board struct {
	out        io.Writer
	isTerminal bool

	mu    sync.Mutex
	doing map[string]string
}

func newBoard(out io.Writer) *board {
	return &board{out: out, isTerminal: printers.IsTerminal(out), doing: map[string]string{}}
}

func (b *board) set(namespace, doing string) {
	b.update(namespace, doing, false)
}

func (b *board) finish(namespace, how string) {
	b.update(namespace, how, true)
}

func (b *board) update(namespace, doing string, isLast bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if doing = plain(strings.Join(strings.Fields(doing), " ")); b.doing[namespace] == doing {
		return
	}
	if b.isTerminal && len(b.doing) > 0 {
		_, _ = fmt.Fprintf(b.out, "\x1b[%dA\x1b[J", len(b.doing))
	}
	if b.doing[namespace] = doing; isLast {
		delete(b.doing, namespace)
	}
	if isLast || !b.isTerminal {
		_, _ = fmt.Fprintf(b.out, "%s: %s\n", namespace, doing)
	}
	for _, name := range slices.Sorted(maps.Keys(b.doing)) {
		if b.isTerminal {
			// A line that wraps could not be written over.
			_, _ = fmt.Fprintf(b.out, "%.79s\n", name+": "+b.doing[name]+"...")
		}
	}
}
