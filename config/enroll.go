package config

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// EnrollName names the roles, bindings and admission policy of enrolment.
const EnrollName = "fedset-enroll"

// DefaultAgentUpgrades is the default of --max-agent-upgrades.
const DefaultAgentUpgrades = 3

// Enroll is the settings of enrolment. The hub takes them, and init passes them on to it.
// A zero value was not given.
type Enroll struct {
	// EnrollNamespaces is empty but not nil if enrolment was turned off.
	EnrollNamespaces []string
	AgentImage       string
	HubServer        string
	HubCA            []byte
	PodSecurity      string
	MaxAgentUpgrades int
}

// AddFlags implements Settings.
func (s *Enroll) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.EnrollNamespaces, "enroll-namespaces", nil, "namespaces whose Clusters and kubeconfig Secrets, labelled fedset.io/enroll=true, become members; empty is off")
	flags.StringVar(&s.AgentImage, "agent-image", "", "image of the agents of enrolled members (default in init: the hub's)")
	flags.StringVar(&s.HubServer, "hub-server", "", "URL of the hub as enrolled members reach it")
	flags.BytesBase64Var(&s.HubCA, "hub-ca-data", nil, "PEM certificates, in base64, that sign the one at --hub-server (default: those that the hub trusts)")
	flags.StringVar(&s.PodSecurity, "pod-security", "", "Pod Security level of namespaces that enrolled agents create: privileged, baseline or restricted (default: baseline)")
	flags.IntVar(&s.MaxAgentUpgrades, "max-agent-upgrades", 0, "enrolled agents that are upgraded at a time (default: 3)")
}

// Validate implements Settings.
func (s *Enroll) Validate() error {
	errs := []error{
		check(!strings.ContainsFunc(s.AgentImage, unicode.IsSpace), "agent-image", s.AgentImage, "must hold no white space"),
		check(slices.Contains([]string{"", "privileged", "baseline", "restricted"}, s.PodSecurity), "pod-security", s.PodSecurity, "use privileged, baseline or restricted"),
		check(s.MaxAgentUpgrades >= 0, "max-agent-upgrades", s.MaxAgentUpgrades, "must be at least 1"),
	}
	if len(s.HubCA) > 0 && !x509.NewCertPool().AppendCertsFromPEM(s.HubCA) {
		errs = append(errs, errors.New("--hub-ca-data holds no PEM certificate"))
	}
	for _, namespace := range s.EnrollNamespaces {
		errs = append(errs,
			check(len(validation.IsDNS1123Label(namespace)) == 0, "enroll-namespaces", namespace, "must be the name of a namespace"),
			check(!strings.HasPrefix(namespace, "fedset-cluster-"), "enroll-namespaces", namespace, "belongs to a member: choose another"),
		)
	}
	return errors.Join(errs...)
}

// Args returns the flags that give a hub these settings.
func (s *Enroll) Args() []string {
	var args []string
	for _, flag := range [][2]string{
		{"enroll-namespaces", strings.Join(s.EnrollNamespaces, ",")},
		{"agent-image", s.AgentImage},
		{"hub-server", s.HubServer},
		{"hub-ca-data", base64.StdEncoding.EncodeToString(s.HubCA)},
		{"pod-security", s.PodSecurity},
	} {
		if flag[1] != "" {
			args = append(args, "--"+flag[0]+"="+flag[1])
		}
	}
	if s.MaxAgentUpgrades > 0 {
		args = append(args, "--max-agent-upgrades="+strconv.Itoa(s.MaxAgentUpgrades))
	}
	return args
}

// ParseEnroll is the inverse of Args. It skips other flags.
func ParseEnroll(args []string) (Enroll, error) {
	var s Enroll
	flags := pflag.NewFlagSet(HubName, pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	s.AddFlags(flags)
	err := flags.Parse(args)
	return s, err
}

// EnrollAccess returns what a hub needs, beyond HubManifests, to enrol from these
// namespaces. The admission policy comes before the rights that it limits.
func EnrollAccess(namespaces []string) ([]client.Object, error) {
	m, err := readManifests("enroll/fence.yaml", "enroll/rbac.yaml")
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		role, err := readManifests("enroll/source-role.yaml")
		if err != nil {
			return nil, err
		}
		for _, object := range role.Access {
			object.SetNamespace(namespace)
		}
		m.Access = append(m.Access, role.Access...)
	}
	return m.Access, nil
}
