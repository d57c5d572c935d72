package config

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Dashboard is the settings of fedset dashboard.
type Dashboard struct {
	Address   string
	Namespace string
}

// AddFlags implements Settings.
func (s *Dashboard) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Address, "address", "127.0.0.1:8470", "loopback IP:PORT to serve on; port 0 picks a free one")
	flags.StringVarP(&s.Namespace, "namespace", "n", "", "show only the sets of this namespace (default: all)")
}

// Validate implements Settings.
func (s *Dashboard) Validate() error {
	address, err := netip.ParseAddrPort(s.Address)
	problems := validation.IsDNS1123Label(s.Namespace)
	return errors.Join(
		check(err == nil && address.Addr().IsLoopback(), "address", s.Address, "the page has no login, so use a loopback IP and a port, such as 127.0.0.1:8470"),
		check(s.Namespace == "" || len(problems) == 0, "namespace", s.Namespace, strings.Join(problems, "; ")),
	)
}
