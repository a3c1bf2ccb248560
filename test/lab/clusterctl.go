package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// ErrKilled is the outcome of a move that a hook cut short.
var ErrKilled = errors.New("clusterctl was killed")

// Move is one run of the real clusterctl move.
type Move struct {
	Namespace string
	// From and To are the two sides. Directory stands in for the one that is nil.
	From, To  *Cluster
	Directory string
	// Before, if set, is called ahead of each request, and clusterctl waits for it. So a spec can act at an exact
	// point of a move. If it returns false, clusterctl is killed and the request is never sent.
	Before func(Request) bool
	// OnLine, if set, is called with each line that clusterctl prints. If it returns false, clusterctl is killed.
	OnLine func(string) bool
}

// Request is an API request that clusterctl is about to make.
type Request struct {
	Cluster      *Cluster
	Method, Path string
}

// Is reports whether the request has that method and concerns that resource, such as "ipaddresses".
func (r Request) Is(method, resource string) bool {
	return r.Method == method && strings.Contains(r.Path+"/", "/"+resource+"/")
}

// Run returns clusterctl's output once it has ended.
func (m Move) Run(ctx context.Context) (string, error) {
	tools, err := FindTools()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "ippool-clusterctl-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)

	args := []string{"move", "-v", "5", "--namespace", m.Namespace}
	var hook sync.Mutex
	for _, side := range []struct {
		cluster                *Cluster
		clusterFlag, otherwise string
	}{{m.From, "--kubeconfig", "--from-directory"}, {m.To, "--to-kubeconfig", "--to-directory"}} {
		switch {
		case side.cluster == nil:
			args = append(args, side.otherwise, m.Directory)
		case m.Before == nil:
			args = append(args, side.clusterFlag, side.cluster.Kubeconfig)
		default:
			kubeconfig := filepath.Join(dir, side.clusterFlag)
			stop, err := side.cluster.intercept(kubeconfig, func(req Request) bool {
				hook.Lock()
				defer hook.Unlock()
				if ctx.Err() == nil && !m.Before(req) {
					kill(ErrKilled)
				}
				return ctx.Err() == nil
			})
			if err != nil {
				return "", err
			}
			defer stop()
			args = append(args, side.clusterFlag, kubeconfig)
		}
	}

	binary, err := tether(dir, "clusterctl", tools.Clusterctl())
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = ClusterctlEnv(dir)
	output, err := runPrinting(cmd, func(line string) {
		if m.OnLine != nil && !m.OnLine(line) {
			kill(ErrKilled)
		}
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output, err
}

func runPrinting(cmd *exec.Cmd, onLine func(string)) (string, error) {
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("starting clusterctl: %w", err)
	}
	var output strings.Builder
	lines := bufio.NewScanner(pipe)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		output.WriteString(lines.Text() + "\n")
		onLine(lines.Text())
	}
	return output.String(), cmd.Wait()
}

// intercept writes a kubeconfig that reaches the cluster through a proxy, which forwards what allow lets through.
func (c *Cluster) intercept(kubeconfig string, allow func(Request) bool) (stop func(), err error) {
	return c.proxy(kubeconfig, "", func(w http.ResponseWriter, req *http.Request, forward http.Handler) {
		if allow(Request{Cluster: c, Method: req.Method, Path: req.URL.Path}) {
			forward.ServeHTTP(w, req)
		} else {
			http.Error(w, ErrKilled.Error(), http.StatusBadGateway)
		}
	})
}

// MoveByPlugin runs kubectl ippool move from the source to the target, with the plugin that lies beside the manager, and returns what it prints.
func (l *Lab) MoveByPlugin(ctx context.Context, args ...string) (string, error) {
	tools := l.Source.tools
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(tools.Manager), "kubectl-ippool"), append([]string{
		"move", "--yes", "--kubeconfig", l.Source.Kubeconfig, "--to-kubeconfig", l.Target.Kubeconfig, "--clusterctl", tools.Clusterctl(),
	}, args...)...)
	cmd.Env = ClusterctlEnv(l.Dir)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl ippool move: %w\n%s", err, output)
	}
	return string(output), err
}
