package config

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Plan is the settings of fedset plan.
type Plan struct {
	Files     []string
	Recursive bool
	Namespace string
	Output    string
	Timeout   time.Duration
}

// AddFlags implements Settings.
func (s *Plan) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&s.Files, "filename", "f", nil, "`FILE` or folder of YAML or JSON, or - for standard input; repeatable")
	flags.BoolVarP(&s.Recursive, "recursive", "R", false, "read the folders within a folder too")
	flags.StringVarP(&s.Namespace, "namespace", "n", "", "namespace of objects that give none (default: that of the kubeconfig context; offline, default)")
	flags.StringVarP(&s.Output, "output", "o", "table", "table or json")
	flags.DurationVar(&s.Timeout, "timeout", time.Minute, "time after which to give up on the hub")
}

// Validate implements Settings.
func (s *Plan) Validate() error {
	var errs []error
	if len(s.Files) == 0 {
		errs = append(errs, errors.New("name what to plan with -f FILE, -f FOLDER or -f -"))
	}
	for _, file := range s.Files {
		errs = append(errs, check(file != "", "filename", file, "name a file or a folder, or - for standard input"))
	}
	problems := validation.IsDNS1123Label(s.Namespace)
	return errors.Join(append(errs,
		check(s.Namespace == "" || len(problems) == 0, "namespace", s.Namespace, strings.Join(problems, "; ")),
		check(s.Output == "table" || s.JSON(), "output", s.Output, "use table or json"),
		positive("timeout", s.Timeout),
	)...)
}

// JSON reports whether the plan is to be printed as JSON.
func (s *Plan) JSON() bool { return s.Output == "json" }
