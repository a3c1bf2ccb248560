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
	// Lab is for the paired stages.
	*lab.Lab
	start   time.Time
	figures []figure
}

func (b *bench) record(what, format string, got, limit, aim float64, detail string, args ...any) {
	f := figure{what: what, format: format, got: got, limit: limit, aim: aim, detail: fmt.Sprintf(detail, args...)}
	b.figures = append(b.figures, f)
	fmt.Printf("    %s: "+format+" (%s)\n", what, got, f.detail)
}

type stage struct {
	name string
	run  func(context.Context) error
}

func main() {
	only := flag.String("only", "", "The stages to run, separated by commas. The default is all of them.")
	flag.Parse()
	lab.Command(func(ctx context.Context) error {
		b := &bench{start: time.Now()}
		// The paired stages share a lab, which is gone before each of the others starts its own management clusters.
		paired := []stage{{"claims", b.claims}, {"move", b.move}, {"departure", b.departure}, {"vips", b.vips}, {"reservations", b.reservations}}
		single := []stage{
			{"retire", b.retire}, {"burst", b.burst}, {"fleet", b.fleet}, {"one-pool", b.onePool}, {"pins", b.pins}, {"churn", b.churn}, {"carve", b.carve}, {"subnets", b.subnets},
		}
		if err := choose(*only, &paired, &single); err != nil {
			return err
		}
		if len(paired) > 0 {
			err := lab.With(ctx, func(ctx context.Context, l *lab.Lab) error {
				b.Lab = l
				err := b.run(ctx, paired)
				if l.KeepFiles = err != nil && ctx.Err() == nil; l.KeepFiles {
					return fmt.Errorf("%w (the logs are in %s)", err, l.Dir)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if err := b.run(ctx, single); err != nil {
			return err
		}
		fmt.Printf("\n%.1f minutes on %d cores\n\n", time.Since(b.start).Minutes(), runtime.NumCPU())
		return b.print()
	})
}

// choose leaves in each list the stages that the text names, or all if it names none.
func choose(text string, lists ...*[]stage) error {
	chosen := strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
	var names []string
	for _, list := range lists {
		for _, s := range *list {
			names = append(names, s.name)
		}
		*list = slices.DeleteFunc(*list, func(s stage) bool { return len(chosen) > 0 && !slices.Contains(chosen, s.name) })
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("ONLY: %q is no stage: choose from %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (b *bench) run(ctx context.Context, stages []stage) error {
	for _, s := range stages {
		fmt.Printf("==> %s (%.0f s in)\n", s.name, time.Since(b.start).Seconds())
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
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
