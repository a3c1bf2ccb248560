package main

import (
	"bufio"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// consent is the flags of a command that prints its plan, and asks before it acts.
type consent struct {
	dryRun, yes bool
}

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Print what would be done")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask")
}

// ask reports whether to act. Any answer but yes, or none at all, is an error.
func (c *consent) ask(a *app, question string) (bool, error) {
	if c.dryRun || c.yes {
		return !c.dryRun, nil
	}
	a.say("%s [y/N]", question)
	answer, _ := bufio.NewReader(a.in).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return false, no("Nothing was changed. Answer yes, or add --yes.")
	}
	return true, nil
}
