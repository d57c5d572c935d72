package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
)

const (
	envPrefix = "FEDSET_"
	fileFlag  = "config"
)

var (
	// Kubernetes gives every Pod such variables for a Service named fedset or fedset-*.
	serviceVariable = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)=|_PORT=(tcp|udp|sctp)://`)
	// These tell the tests where their programs are, and reach the processes that they start.
	testVariable = regexp.MustCompile(`^FEDSET_(BIN=|SANDBOX_BIN=|TEST_)`)
)

// Load gives each flag that the command line left unset its value from a FEDSET_*
// variable, else from the file named by --config. Values are parsed as the flag
// parses them, wherever they come from.
//
// One file or environment may serve several commands, so known names the flags of
// them all. A key or variable that matches none is an error.
func Load(flags *pflag.FlagSet, known []string) error {
	v := viper.New()
	v.SetConfigType("yaml")
	path, err := flags.GetString(fileFlag)
	if err != nil {
		return err
	}
	if !flags.Changed(fileFlag) {
		path = os.Getenv(variable(fileFlag))
	}
	if path != "" {
		v.SetConfigFile(path)
		if err := v.ReadInConfig(); err != nil {
			return fmt.Errorf("reading the settings in %s: %w", path, err)
		}
	}
	errs := slices.Concat(checkKeys(path, v.AllKeys(), known), checkVariables(os.Environ(), known))

	v.SetEnvPrefix(strings.TrimSuffix(envPrefix, "_"))
	v.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	v.AutomaticEnv()
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || !slices.Contains(known, flag.Name) || !v.IsSet(flag.Name) {
			return
		}
		if err := set(flag, v.Get(flag.Name)); err != nil {
			source := fmt.Sprintf("%s: %s", path, flag.Name)
			if os.Getenv(variable(flag.Name)) != "" {
				source = variable(flag.Name)
			}
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		}
	})
	return errors.Join(errs...)
}

// variable is the name of a flag's environment variable.
func variable(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// set parses a value as if it were on the command line; a list repeats the flag.
func set(flag *pflag.Flag, value any) error {
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	} else if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable {
		return errors.New("takes one value, not a list")
	}
	for _, value := range values {
		if _, isMap := value.(map[string]any); isMap {
			return errNotMap
		}
		text := fmt.Sprint(value)
		if err := flag.Value.Set(text); err != nil {
			return fmt.Errorf("%q is not a valid %s: %w", text, flag.Value.Type(), err)
		}
	}
	return nil
}

var errNotMap = errors.New("write the value as on the command line, not as a map")

func checkKeys(path string, keys, known []string) []error {
	var errs []error
	slices.Sort(keys)
	for _, key := range keys {
		// Viper joins the keys of nested maps with dots.
		name, _, nested := strings.Cut(key, ".")
		switch {
		case name == fileFlag:
			errs = append(errs, fmt.Errorf("%s: %s: a settings file cannot name another", path, name))
		case !slices.Contains(known, name):
			errs = append(errs, fmt.Errorf("%s: unknown setting %q: keys are the names of flags, such as log-level", path, key))
		case nested:
			errs = append(errs, fmt.Errorf("%s: %s: %w", path, name, errNotMap))
		}
	}
	return errs
}

func checkVariables(environ, known []string) []error {
	var errs []error
	slices.Sort(environ)
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, envPrefix) || serviceVariable.MatchString(entry) || testVariable.MatchString(entry) {
			continue
		}
		if !slices.ContainsFunc(known, func(flag string) bool { return variable(flag) == name }) {
			errs = append(errs, fmt.Errorf("unknown environment variable %q: unset it, or name a flag, such as FEDSET_LOG_LEVEL for --log-level", name))
		}
	}
	return errs
}
