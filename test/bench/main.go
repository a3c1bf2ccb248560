// This command measures the manager in the lab, and prints the figures beside their targets.
// It needs the machine to itself, and exits with 1 if a figure is past its limit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cluster-api-ippool/ippool/test/lab"
)

// figure is one measurement. Lower is better.
type figure struct {
	what            string
	got, limit, aim float64
	format, detail  string
}

type bench struct {
	*lab.Lab
	figures []figure
}

func (b *bench) record(what, format string, got, limit, aim float64, detail string, args ...any) {
	f := figure{what: what, format: format, got: got, limit: limit, aim: aim, detail: fmt.Sprintf(detail, args...)}
	b.figures = append(b.figures, f)
	fmt.Printf("    %s: "+format+" (%s)\n", what, got, f.detail)
}

func main() {
	only := flag.String("only", "", "The stages to run, separated by commas. The default is all of them.")
	flag.Parse()
	lab.Main(func(ctx context.Context, l *lab.Lab) error {
		b, start := &bench{Lab: l}, time.Now()
		// The stages that compare with the provider come first, while the clusters are small.
		names := []string{"claims", "burst", "move", "departure", "fleet", "one-pool", "carve"}
		stages := []func(context.Context) error{b.claims, b.burst, b.move, b.departure, b.fleet, b.onePool, b.carve}
		chosen := strings.Fields(strings.ToLower(strings.ReplaceAll(*only, ",", " ")))
		if slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
			return fmt.Errorf("ONLY: the stages are %s", strings.Join(names, ", "))
		}
		for i, name := range names {
			if len(chosen) == 0 || slices.Contains(chosen, name) {
				fmt.Printf("==> %s (%.0f s in)\n", name, time.Since(start).Seconds())
				if err := stages[i](ctx); err != nil {
					l.KeepFiles = ctx.Err() == nil
					return fmt.Errorf("%s: %w (the logs are in %s)", name, err, l.Dir)
				}
			}
		}
		fmt.Printf("\n%.1f minutes on %d cores\n\n", time.Since(start).Minutes(), runtime.NumCPU())
		return b.print()
	})
}

func (b *bench) print() error {
	var err error
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "WHAT\tMEASURED\tLIMIT\tAIM\tRESULT\t")
	for _, f := range b.figures {
		result := "meets the aim"
		if f.got > f.limit {
			result, err = "PAST THE LIMIT", errors.New("a figure is past its limit")
		} else if f.got > f.aim {
			result = "within the limit"
		}
		_, _ = fmt.Fprintf(table, "%s\t"+strings.Repeat(f.format+"\t", 3)+"%s\t%s\n", f.what, f.got, f.limit, f.aim, result, f.detail)
	}
	return errors.Join(table.Flush(), err)
}
