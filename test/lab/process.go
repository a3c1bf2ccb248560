package lab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// process is a server that the lab started.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	killed bool
}

// startProcess runs a binary with its output appended to dir/name.log.
func startProcess(dir, name, binary string, env []string, args ...string) (*process, error) {
	binary, err := tether(dir, name, binary)
	if err != nil {
		return nil, err
	}
	log, err := openLog(dir, name)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &process{cmd: exec.Command(binary, args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// In a group of its own it does not get the terminal's Ctrl-C, and so is stopped by us, in order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

// scripts keeps one goroutine from forking while another has a script open for writing.
// The child would inherit the descriptor, and running the script would fail with "text file busy".
var scripts = &syscall.ForkLock

// tether returns a script that runs the binary so that it dies with this process, even if this one is killed.
// It has to be a script because envtest starts its processes itself. Without setpriv it only sets env.
func tether(dir, name, binary string, env ...string) (string, error) {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	command := quote(binary)
	if setpriv, err := exec.LookPath("setpriv"); err == nil {
		command = quote(setpriv) + " --pdeathsig KILL " + command
	} else if !errors.Is(err, exec.ErrNotFound) {
		return "", err
	}
	script := filepath.Join(dir, name+".sh")
	scripts.RLock()
	defer scripts.RUnlock()
	return script, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\n%s exec %s \"$@\"\n", strings.Join(env, " "), command), 0o700)
}

// died returns an error if the process has ended.
func (p *process) died() error {
	select {
	case <-p.exited:
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("a process ended with %v; %s ends in:\n%s", p.cmd.ProcessState, p.log, log[max(len(log)-2000, 0):])
	default:
		return nil
	}
}

// kill ends the process as a crash would, and reports if it had ended by itself.
func (p *process) kill() error {
	if err := p.died(); err != nil && !p.killed {
		return err
	}
	p.killed = true
	_ = p.cmd.Process.Kill()
	<-p.exited
	return nil
}

// awaitReady waits until the process answers its readiness probe and listens for webhook calls.
func (p *process) awaitReady(ctx context.Context, healthPort, webhookPort int) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		return answers(ctx, healthPort) && listens(ctx, webhookPort), p.died()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", strings.TrimSuffix(p.log, ".log"), err)
	}
	return nil
}

func answers(ctx context.Context, port int) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address(port)+"/readyz", nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

func listens(ctx context.Context, port int) bool {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address(port))
	return err == nil && conn.Close() == nil
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// reservations keeps a UDP socket open on each port that freePort has given out, which labs in other processes see too.
var reservations sync.Map

// freePort returns an unused port below the range that the kernel gives to outgoing connections,
// so that it is still free when its server starts or restarts.
func freePort() int {
	for {
		port := 10000 + rand.IntN(20000)
		reservation, err := net.ListenPacket("udp", address(port))
		if err != nil {
			continue
		}
		reservations.Store(port, reservation)
		if listener, err := net.Listen("tcp", address(port)); err == nil && listener.Close() == nil {
			return port
		}
	}
}
