package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Settings is the typed settings of one command. AddFlags ties its fields to flags
// and sets their defaults; call Validate after Load.
type Settings interface {
	AddFlags(*pflag.FlagSet)
	Validate() error
}

// Global is the settings of every command.
type Global struct {
	Kubeconfig string
	Context    string
}

// AddFlags adds the flags of every command, --config among them.
func (s *Global) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount)")
	flags.StringVar(&s.Context, "context", "", "kubeconfig context (default: the current one)")
	flags.String(fileFlag, "", "YAML file of settings, keyed by the names of flags")
}

// Values of Process.LogFormat.
const (
	LogText = "text"
	LogJSON = "json"
)

// Process is the settings that hub and agent share.
type Process struct {
	LeaderElect            bool
	MetricsBindAddress     string
	MetricsSecure          bool
	MetricsCertDir         string
	HealthProbeBindAddress string
	Workers                int
	KubeAPIQPS             float32
	KubeAPIBurst           int
	LogLevel               slog.Level
	LogFormat              string
}

// AddFlags implements Settings.
func (s *Process) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.LeaderElect, "leader-elect", true, "act only while holding a Lease in fedset-system")
	flags.StringVar(&s.MetricsBindAddress, "metrics-bind-address", "0", "HOST:PORT of /metrics; 0 is off")
	flags.BoolVar(&s.MetricsSecure, "metrics-secure", true, "serve metrics over HTTPS, to those whom RBAC allows; false is plain HTTP, open to all")
	flags.StringVar(&s.MetricsCertDir, "metrics-cert-dir", "", "folder with tls.crt and tls.key for the metrics (default: a self-signed certificate)")
	flags.StringVar(&s.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "HOST:PORT of /healthz and /readyz; 0 is off")
	flags.IntVar(&s.Workers, "workers", 8, "objects that each controller reconciles at once")
	flags.Float32Var(&s.KubeAPIQPS, "kube-api-qps", 200, "requests a second to the API server, for each kind")
	flags.IntVar(&s.KubeAPIBurst, "kube-api-burst", 400, "requests allowed in a burst above --kube-api-qps")
	flags.Var((*logLevel)(&s.LogLevel), "log-level", "debug, info or error")
	flags.StringVar(&s.LogFormat, "log-format", LogText, "text or json")
}

// Validate implements Settings.
func (s *Process) Validate() error {
	return errors.Join(
		bindAddress("metrics-bind-address", s.MetricsBindAddress),
		check(s.MetricsSecure || s.MetricsCertDir == "", "metrics-cert-dir", s.MetricsCertDir, "has no use with --metrics-secure=false: drop one of the two"),
		bindAddress("health-probe-bind-address", s.HealthProbeBindAddress),
		check(s.Workers > 0, "workers", s.Workers, "must be at least 1"),
		check(s.KubeAPIQPS > 0 && s.KubeAPIQPS <= math.MaxFloat32, "kube-api-qps", s.KubeAPIQPS, "must be a number above 0"),
		check(s.KubeAPIBurst > 0, "kube-api-burst", s.KubeAPIBurst, "must be at least 1"),
		check(s.LogFormat == LogText || s.LogFormat == LogJSON, "log-format", s.LogFormat, "use text or json"),
	)
}

// Hub is the settings of fedset hub.
type Hub struct {
	Process
	Enroll
	MemberTimeout time.Duration
}

// AddFlags implements Settings.
func (s *Hub) AddFlags(flags *pflag.FlagSet) {
	s.Process.AddFlags(flags)
	flags.DurationVar(&s.MemberTimeout, "member-timeout", 40*time.Second, "time without a heartbeat after which a member is silent; allow several heartbeats")
	s.Enroll.AddFlags(flags)
}

// Validate implements Settings.
func (s *Hub) Validate() error {
	return errors.Join(s.Process.Validate(), s.Enroll.Validate(), positive("member-timeout", s.MemberTimeout))
}

// Agent is the settings of fedset agent.
type Agent struct {
	Process
	HeartbeatInterval time.Duration
}

// AddFlags implements Settings.
func (s *Agent) AddFlags(flags *pflag.FlagSet) {
	s.Process.AddFlags(flags)
	flags.DurationVar(&s.HeartbeatInterval, "heartbeat-interval", 10*time.Second, "time between renewals of the member's Lease on the hub")
}

// Validate implements Settings.
func (s *Agent) Validate() error {
	return errors.Join(s.Process.Validate(), positive("heartbeat-interval", s.HeartbeatInterval))
}

// Install is the settings that init and join share.
type Install struct {
	Image           string
	ImagePullPolicy string
	ImagePullSecret string
	NoDeploy        bool
	OverwriteCRDs   bool
	Timeout         time.Duration
}

// AddFlags implements Settings.
func (s *Install) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Image, "image", "", "image of fedset to deploy (default: the one already deployed)")
	flags.StringVar(&s.ImagePullPolicy, "image-pull-policy", "", "Always, IfNotPresent or Never (default: the one already deployed, else that of Kubernetes)")
	flags.StringVar(&s.ImagePullSecret, "image-pull-secret", "", "Secret in fedset-system to pull the image with (default: the one already deployed)")
	flags.BoolVar(&s.NoDeploy, "no-deploy", false, "leave out the Deployment and wait for no controller, to run it as a process")
	flags.BoolVar(&s.OverwriteCRDs, "overwrite-crds", false, "replace CRDs of the same name that another project installed")
	flags.DurationVar(&s.Timeout, "timeout", 5*time.Minute, "time after which to give up; running the command again resumes")
}

// Validate implements Settings.
func (s *Install) Validate() error {
	return errors.Join(
		check(!strings.ContainsFunc(s.Image, unicode.IsSpace), "image", s.Image, "must hold no white space"),
		check(slices.Contains([]string{"", "Always", "IfNotPresent", "Never"}, s.ImagePullPolicy), "image-pull-policy", s.ImagePullPolicy, "use Always, IfNotPresent or Never"),
		check(s.ImagePullSecret == "" || len(validation.IsDNS1123Subdomain(s.ImagePullSecret)) == 0, "image-pull-secret", s.ImagePullSecret, "must be the name of a Secret"),
		positive("timeout", s.Timeout),
	)
}

// Init is the settings of fedset init.
type Init struct {
	Install
	Enroll
	DryRun bool
}

// AddFlags implements Settings.
func (s *Init) AddFlags(flags *pflag.FlagSet) {
	s.Install.AddFlags(flags)
	flags.BoolVar(&s.DryRun, "dry-run", false, "print the YAML, and contact no cluster")
	s.Enroll.AddFlags(flags)
}

// Validate implements Settings.
func (s *Init) Validate() error { return errors.Join(s.Install.Validate(), s.Enroll.Validate()) }

// Join is the settings of fedset join.
type Join struct {
	Install
	HubKubeconfig string
	HubContext    string
	HubServer     string
	PodSecurity   string

	labels []string
}

// AddFlags implements Settings.
func (s *Join) AddFlags(flags *pflag.FlagSet) {
	s.Install.AddFlags(flags)
	flags.StringVar(&s.HubKubeconfig, "hub-kubeconfig", "", "kubeconfig file of the hub (default: that of the member, with --hub-context)")
	flags.StringVar(&s.HubContext, "hub-context", "", "kubeconfig context of the hub")
	flags.StringVar(&s.HubServer, "hub-server", "", "URL of the hub as the member reaches it (default: the one in the hub's kubeconfig)")
	flags.StringVar(&s.PodSecurity, "pod-security", "", "Pod Security level of namespaces that the agent creates: privileged, baseline or restricted (default: as before, else baseline)")
	flags.StringSliceVar(&s.labels, "label", nil, "`KEY=VALUE` to add to the MemberCluster, for policies to select on; repeatable")
}

// Validate implements Settings.
func (s *Join) Validate() error {
	errs := []error{s.Install.Validate()}
	if s.HubKubeconfig == "" && s.HubContext == "" {
		errs = append(errs, errors.New("name the hub with --hub-kubeconfig, --hub-context or both"))
	}
	labels := s.Labels()
	for _, label := range s.labels {
		key, value, ok := strings.Cut(label, "=")
		problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...)
		switch {
		case !ok:
			problems = []string{"write KEY=VALUE"}
		case labels[key] != value:
			problems = []string{"the key is given again with another value"}
		}
		errs = append(errs, check(len(problems) == 0, "label", label, strings.Join(problems, "; ")))
	}
	return errors.Join(errs...)
}

// Labels returns the labels of --label.
func (s *Join) Labels() map[string]string {
	labels := make(map[string]string, len(s.labels))
	for _, label := range s.labels {
		key, value, _ := strings.Cut(label, "=")
		labels[key] = value
	}
	return labels
}

func check[T any](ok bool, flag string, value T, fix string) error {
	if ok {
		return nil
	}
	return fmt.Errorf("--%s %q: %s", flag, fmt.Sprint(value), fix)
}

func positive(flag string, d time.Duration) error {
	return check(d > 0, flag, d, "must be above 0, such as 30s")
}

func bindAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return check(address == "0" || err == nil, flag, address, "write HOST:PORT or :PORT, or 0 to turn it off")
}

// logLevel is a flag for the levels that mean something to logr. Those below debug
// are left out because client-go logs whole Secrets there.
type logLevel slog.Level

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }

func (l *logLevel) Set(text string) error {
	for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelError} {
		if strings.EqualFold(text, level.String()) {
			*l = logLevel(level)
			return nil
		}
	}
	return errors.New("use debug, info or error")
}
