// Command vcsim serves VMware's vCenter simulator over TLS until it is killed.
package main

import (
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net/url"

	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator" // tags, under /rest
	"github.com/vmware/govmomi/vim25/types"
)

func main() {
	model := simulator.VPX()
	listen := flag.String("listen", "127.0.0.1:0", "address to listen on")
	username := flag.String("username", "", "the only login name that is accepted")
	password := flag.String("password", "", "its password")
	cert := flag.String("cert", "", "serving certificate, in PEM")
	key := flag.String("key", "", "its key, in PEM")
	sessionTimeout := flag.Duration("session-timeout", 0, "end sessions that are idle for this long")
	flag.IntVar(&model.Datacenter, "datacenters", model.Datacenter, "number of datacenters")
	flag.IntVar(&model.Machine, "vms", model.Machine, "VMs in each of a datacenter's two resource pools")
	flag.IntVar(&model.Portgroup, "portgroups", model.Portgroup, "distributed port groups in each datacenter")
	flag.Parse()

	pair, err := tls.LoadX509KeyPair(*cert, *key)
	if err != nil {
		log.Fatal(err)
	}
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	if *sessionTimeout > 0 {
		options := model.Map().OptionManager()
		options.Setting = append(options.Setting, &types.OptionValue{
			Key:   "config.vmacore.soap.sessionTimeout",
			Value: sessionTimeout.String(),
		})
	}
	model.Service.Listen = &url.URL{Host: *listen, User: url.UserPassword(*username, *password)}
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	model.Service.RegisterEndpoints = true
	fmt.Println("listening on", model.Service.NewServer().URL.Host)
	select {}
}
