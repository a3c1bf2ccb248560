package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cluster-api-ippool/ippool/internal/plugin/move"
)

// clusterctl runs the user's own.
type clusterctl struct {
	path string
	// sides are the flags that name the source and the target.
	sides []string
	// alone keeps runs apart until one has succeeded, if mustRunAlone is set.
	alone        sync.Mutex
	mustRunAlone bool
}

// prepare refuses a clusterctl that is missing or too old. It notes the contexts, since the current one may change during a move.
func (c *clusterctl) prepare(ctx context.Context, from, to *genericclioptions.ConfigFlags) error {
	output, err := c.command(ctx, "version", "-o", "json").Output()
	if err == nil {
		err = move.CheckVersion(output)
	}
	if err != nil {
		return no("Nothing was changed, because %s cannot be used: %w. Install the clusterctl of your Cluster API release, or name it with --clusterctl.", c.path, err)
	}
	for prefix, side := range map[string]*genericclioptions.ConfigFlags{"--": from, "--to-": to} {
		config, err := side.ToRawKubeConfigLoader().RawConfig()
		if err != nil {
			return err
		}
		name, file := cmp.Or(*side.Context, config.CurrentContext), *side.KubeConfig
		// clusterctl finds the source's kubeconfig by itself, and must be given the target's.
		if chosen := config.Contexts[name]; file == "" && side == to && chosen != nil {
			file = chosen.LocationOfOrigin
		}
		c.sides = append(c.sides, prefix+"kubeconfig="+file, prefix+"kubeconfig-context="+name)
	}
	return nil
}

func (c *clusterctl) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.path, args...) //nolint:gosec // The caller names the program.
	cmd.Env = append(os.Environ(), "CLUSTERCTL_DISABLE_VERSIONCHECK=true")
	return cmd
}

// move moves a namespace.
func (c *clusterctl) move(ctx context.Context, namespace string, showPhase func(string)) error {
	if c.alone.Lock(); !c.mustRunAlone {
		c.alone.Unlock()
		return c.run(ctx, namespace, showPhase)
	}
	defer c.alone.Unlock()
	err := c.run(ctx, namespace, showPhase)
	c.mustRunAlone = err != nil
	return err
}

// run runs clusterctl move, and stops it if it sticks. At this verbosity it prints a line before each object,
// so it dies on the broken pipe if the plugin is killed.
func (c *clusterctl) run(ctx context.Context, namespace string, showPhase func(string)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cmd := c.command(ctx, append([]string{"move", "-v", "5", "--namespace", namespace}, c.sides...)...)
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	var log move.Log
	for lines := bufio.NewReader(pipe); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		if log.Read(strings.TrimSpace(line)); log.Phase != "" {
			showPhase(log.Phase)
		}
		if log.IsStuck() {
			stop()
		}
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("clusterctl failed: %s", cmp.Or(log.Cause, err.Error()))
	}
	return nil
}
