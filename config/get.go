package config

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// GetFormats are the values of --output of fedset get.
var GetFormats = []string{"table", "wide", "json", "yaml"}

// Get is the settings of fedset get.
type Get struct {
	Request
	Selector  string
	Output    string
	Watch     bool
	NoHeaders bool
}

// AddFlags implements Settings.
func (s *Get) AddFlags(flags *pflag.FlagSet) {
	s.Request.AddFlags(flags)
	flags.StringVarP(&s.Selector, "selector", "l", "", "label selector, such as tier=cloud,region!=eu")
	flags.StringVarP(&s.Output, "output", "o", "table", "table, wide, json or yaml")
	flags.BoolVarP(&s.Watch, "watch", "w", false, "after the list, print changes until interrupted")
	flags.BoolVar(&s.NoHeaders, "no-headers", false, "leave out the names of the columns")
}

// Validate implements Settings.
func (s *Get) Validate() error {
	_, err := labels.Parse(s.Selector)
	return errors.Join(
		s.Request.Validate(),
		check(err == nil, "selector", s.Selector, "write a label selector, such as tier=cloud or 'tier in (cloud,edge)'"),
		check(slices.Contains(GetFormats, s.Output), "output", s.Output, "use table, wide, json or yaml"),
	)
}

// Namespaces is the Scope of a command that can also look everywhere.
type Namespaces struct {
	Scope
	All bool
}

// AddFlags implements Settings.
func (s *Namespaces) AddFlags(flags *pflag.FlagSet) {
	s.Scope.AddFlags(flags)
	flags.BoolVarP(&s.All, "all-namespaces", "A", false, "look in every namespace, whatever -n says")
}
