//go:build linux

// This command runs another in user, network, mount, PID, UTS and IPC namespaces of its own, where a node can run
// and change nothing on the machine. Root there is an ID that owns nothing outside. All that it starts ends with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cluster-api-ippool/ippool/test/lab/node"
)

func main() {
	step := enter
	if os.Getpid() == 1 {
		step = prepare
	}
	if err := step(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// enter runs this program again, as the first process of the namespaces.
func enter() error {
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 100000, Size: 65536}}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		AmbientCaps: []uintptr{unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN},
	}
	if err := cmd.Start(); err != nil {
		fmt.Printf("Skipped: pods need a kernel that allows user namespaces, and root to map their IDs (%v)\n", err)
		return nil
	}
	return cmd.Wait()
}

// prepare gives up the caller's ID, and becomes the command.
func prepare() error {
	// The new ID may not enter the caller's home, so an empty one gets just the tools and the checkout.
	kept := map[string]*os.File{}
	for _, dir := range []string{os.Getenv("LAB_CACHE"), os.Getenv("LAB_REPOSITORY")} {
		file, err := os.Open(dir)
		if err != nil {
			return err
		}
		kept[dir] = file
	}
	errs := []error{
		syscall.Setgroups(nil), syscall.Setgid(0), syscall.Setuid(0),
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""), unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
	}
	for _, dir := range []string{"/run", "/var/lib", "/var/log", "/opt", os.Getenv("HOME")} {
		errs = append(errs, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
	}
	for dir, file := range kept {
		errs = append(errs, os.MkdirAll(dir, 0o700), unix.Mount("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), dir, "", unix.MS_BIND|unix.MS_REC, ""))
	}
	errs = append(errs, unix.Sethostname([]byte(node.Name)), setUpLoopback())
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return syscall.Exec(os.Args[1], os.Args[1:], os.Environ())
}

// setUpLoopback brings lo up, with the node's address as a second one.
func setUpLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, loErr := unix.NewIfreq("lo")
	second, secondErr := unix.NewIfreq("lo:1")
	if err := errors.Join(loErr, secondErr); err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo),
		second.SetInet4Addr(netip.MustParseAddr(node.Address).AsSlice()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, second),
		second.SetInet4Addr([]byte{255, 255, 255, 255}), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, second))
}
