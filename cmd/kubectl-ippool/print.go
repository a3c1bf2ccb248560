package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const wide = "wide"

// addOutput gives a command the -o flag, with more formats than those that all have.
func (a *app) addOutput(cmd *cobra.Command, more ...string) {
	formats := append([]string{"json", "yaml", wide}, more...)
	cmd.Flags().StringVarP(&a.format, "output", "o", "", "The format: "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if a.format = strings.ToLower(strings.TrimSpace(a.format)); a.format != "" && !slices.Contains(formats, a.format) {
			return usage("--output: %q is no format: use %s", a.format, strings.Join(formats, ", "))
		}
		return nil
	}
}

// show prints items as JSON or YAML if -o asks for that, and otherwise calls text.
func show[T any](a *app, items []T, text func()) error {
	if a.format != "json" && a.format != "yaml" {
		text()
		return nil
	}
	data, err := json.MarshalIndent(struct {
		Items []T `json:"items"`
	}{append([]T{}, items...)}, "", "  ")
	if data = append(data, '\n'); err == nil && a.format == "yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	a.printf("%s", data)
	return err
}

func (a *app) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(a.out, format, args...)
}

// say prints what is not the command's result, so that it stays out of a pipe.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintf(a.progress, format+"\n", args...)
}

// showProgress says what takes long, but only on a terminal.
func (a *app) showProgress(text string) {
	if printers.IsTerminal(a.progress) {
		a.say("%s...", plain(text))
	}
}

// table prints rows in columns. A colour may only be in the last, since it would count towards a column's width.
func table(out io.Writer, rows [][]string) {
	w := printers.GetNewTabWriter(out)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// paint colours text on a terminal, unless NO_COLOR is set.
func (a *app) paint(c colour, text string) string {
	if !printers.AllowsColorOutput(a.out) {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// plain keeps a message that came from the cluster from steering the terminal.
func plain(text string) string {
	return printers.EscapeTerminal(text)
}

// nameOf names an object, with its namespace if the command covers all.
func (a *app) nameOf(obj client.Object) string {
	if a.allNamespaces {
		return client.ObjectKeyFromObject(obj).String()
	}
	return obj.GetName()
}
