// This command prints the changes to a module that break programs written against its recorded API.
// Unlike the apidiff command, whose record it reads, it follows a type that has moved to an internal package behind an alias.
//
// Usage: apicheck RECORD MODULE.
package main

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: apicheck RECORD MODULE")
		os.Exit(2)
	}
	if err := compare(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(record, module string) error {
	released, err := readRecord(record)
	if err != nil {
		return fmt.Errorf("reading %s: %w", record, err)
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, module+"/...")
	if err != nil {
		return err
	}
	if packages.PrintErrors(loaded) > 0 {
		return errors.New("the module does not compile")
	}
	var current []*types.Package
	for _, p := range loaded {
		current = append(current, p.Types)
	}
	var breaks []string
	for _, change := range apidiff.ModuleChanges(publicAPI(module, released), publicAPI(module, current)).Changes {
		if !change.Compatible {
			breaks = append(breaks, "- "+change.Message)
		}
	}
	if len(breaks) > 0 {
		return errors.New("these changes break programs written against a release; keep the old names in deprecated.go:\n" + strings.Join(breaks, "\n"))
	}
	return nil
}

// readRecord reads what apidiff -m -w has written.
func readRecord(path string) (all []*types.Package, err error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	for _, entry := range archive.File {
		name, isPackage := strings.CutSuffix(entry.Name, ".x")
		if !isPackage {
			continue
		}
		data, err := entry.Open()
		if err != nil {
			return nil, err
		}
		pkg, err := gcexportdata.Read(bufio.NewReader(data), token.NewFileSet(), map[string]*types.Package{}, name)
		if err != nil {
			return nil, err
		}
		all = append(all, pkg)
	}
	return all, nil
}
