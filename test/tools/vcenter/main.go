// Command vcenter runs govmomi's vCenter simulator on the address that it is given, until it is killed.
//
// The simulator has no guests. This command stands in for them: a virtual machine that is on reports the IP
// in its cloud-init metadata, as a guest would once it has booted.
package main

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"log"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const bootTime = 200 * time.Millisecond

var staticIP = regexp.MustCompile(`addresses:\s+- "([0-9a-f.:]+)/`)

func main() {
	log.Fatal(run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: vcenter 127.0.0.1:PORT")
	}
	model := simulator.VPX()
	if err := model.Create(); err != nil {
		return err
	}
	model.Service.TLS, model.Service.RegisterEndpoints = &tls.Config{MinVersion: tls.VersionTLS12}, true
	model.Service.Listen = &url.URL{Host: args[0]}
	c, err := govmomi.NewClient(ctx, model.Service.NewServer().URL, true)
	if err != nil {
		return err
	}
	machines, err := view.NewManager(c.Client).CreateContainerView(ctx, c.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		// A machine can be destroyed at any moment, which is no reason to stop.
		if err := boot(ctx, c.Client, machines); err != nil {
			log.Print(err)
		}
		time.Sleep(bootTime)
	}
	return ctx.Err()
}

func boot(ctx context.Context, c *vim25.Client, machines *view.ContainerView) error {
	var all []mo.VirtualMachine
	if err := machines.Retrieve(ctx, []string{"VirtualMachine"}, []string{"config.extraConfig", "runtime.powerState", "guest.ipAddress"}, &all); err != nil {
		return err
	}
	for _, vm := range all {
		if vm.Config == nil || vm.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn || vm.Guest != nil && vm.Guest.IpAddress != "" {
			continue
		}
		encoded, _ := object.OptionValueList(vm.Config.ExtraConfig).GetString("guestinfo.metadata")
		metadata, _ := base64.StdEncoding.DecodeString(encoded)
		if ip := staticIP.FindSubmatch(metadata); ip != nil {
			report := types.VirtualMachineConfigSpec{ExtraConfig: []types.BaseOptionValue{&types.OptionValue{Key: "SET.guest.ipAddress", Value: string(ip[1])}}}
			if _, err := object.NewVirtualMachine(c, vm.Self).Reconfigure(ctx, report); err != nil {
				return err
			}
		}
	}
	return nil
}
