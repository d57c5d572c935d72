package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// input is the three sources of settings.
type input struct {
	args []string
	env  map[string]string
	file string
}

func (in input) load(t *testing.T, settings Settings) error {
	t.Helper()
	flagsOf := func(s Settings) *pflag.FlagSet {
		flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
		new(Global).AddFlags(flags)
		s.AddFlags(flags)
		return flags
	}
	var known []string
	for _, s := range []Settings{&Hub{}, &Agent{}, &Init{}, &Join{}} {
		flagsOf(s).VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
	}
	if in.file != "" {
		path := filepath.Join(t.TempDir(), "settings")
		require.NoError(t, os.WriteFile(path, []byte(in.file), 0o600))
		t.Setenv("FEDSET_CONFIG", path)
	}
	for name, value := range in.env {
		t.Setenv(name, value)
	}
	flags := flagsOf(settings)
	require.NoError(t, flags.Parse(in.args))
	if err := Load(flags, known); err != nil {
		return err
	}
	return settings.Validate()
}

func TestDefaults(t *testing.T) {
	var hub Hub
	var agent Agent
	require.NoError(t, input{}.load(t, &hub))
	require.NoError(t, input{}.load(t, &agent))
	assert.True(t, hub.LeaderElect)
	assert.Equal(t, 40*time.Second, hub.MemberTimeout)
	assert.Equal(t, 10*time.Second, agent.HeartbeatInterval)
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	var hub Hub
	require.NoError(t, input{
		args: []string{"--workers=1"},
		env:  map[string]string{"FEDSET_WORKERS": "2", "FEDSET_MEMBER_TIMEOUT": "2m"},
		file: "workers: 3\nmember-timeout: 3m\nleader-elect: false\nlog-level: debug\nhealth-probe-bind-address: 0\n",
	}.load(t, &hub))
	assert.Equal(t, 1, hub.Workers)
	assert.Equal(t, 2*time.Minute, hub.MemberTimeout)
	assert.False(t, hub.LeaderElect)
	assert.Equal(t, slog.LevelDebug, hub.LogLevel)
	assert.Equal(t, "0", hub.HealthProbeBindAddress)
}

func TestLabelsKeepTheirCaseAndDots(t *testing.T) {
	for name, in := range map[string]input{
		"flags":    {args: []string{"--label=example.com/Tier=Cloud", "--label=gpu="}, file: "label: [other=x]"},
		"variable": {env: map[string]string{"FEDSET_LABEL": "example.com/Tier=Cloud,gpu="}},
		"YAML":     {file: "label:\r\n- example.com/Tier=Cloud\r\n- gpu=\r\n"},
		"JSON":     {file: `{"label": ["example.com/Tier=Cloud", "gpu="]}`},
	} {
		t.Run(name, func(t *testing.T) {
			var join Join
			in.args = append(in.args, "--hub-context=hub")
			require.NoError(t, in.load(t, &join))
			assert.Equal(t, map[string]string{"example.com/Tier": "Cloud", "gpu": ""}, join.Labels())
		})
	}
}

func TestWhatIsMeantForOthersIsTolerated(t *testing.T) {
	require.NoError(t, input{
		file: "heartbeat-interval: 1s\nimage: fedset:v1\n",
		env: map[string]string{
			"FEDSET_HUB_SERVER": "https://hub.example", "FEDSET_BIN": "x", "FEDSET_SANDBOX_BIN": "x", "FEDSET_TEST_SEED": "1",
			"FEDSET_SERVICE_HOST": "10.0.0.1", "FEDSET_HUB_SERVICE_PORT": "80", "FEDSET_HUB_SERVICE_PORT_METRICS": "80",
			"FEDSET_PORT": "tcp://10.0.0.1:80", "FEDSET_HUB_PORT_80_TCP": "tcp://10.0.0.1:80", "FEDSET_HUB_PORT_80_TCP_ADDR": "10.0.0.1",
		},
	}.load(t, &Hub{}))
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	flags := func(args ...string) input { return input{args: args} }
	env := func(name, value string) input { return input{env: map[string]string{name: value}} }
	for _, tc := range []struct {
		settings Settings
		in       input
		want     string
	}{
		{&Hub{}, input{file: "wrokers: 2"}, `unknown setting "wrokers"`},
		{&Hub{}, input{file: "wrokers:"}, `unknown setting "wrokers"`},
		{&Hub{}, input{file: "log: {level: debug}"}, `unknown setting "log.level"`},
		{&Hub{}, input{file: "config: other.yaml"}, "cannot name another"},
		{&Hub{}, input{file: "workers: [1, 2]"}, "workers: takes one value"},
		{&Hub{}, input{file: "member-timeout: 40"}, `member-timeout: "40" is not a valid duration`},
		{&Hub{}, input{file: "log-level: loud"}, "use debug, info or error"},
		{&Hub{}, input{file: "workers: 1\nworkers: 2"}, "already defined"},
		{&Hub{}, input{file: "just words"}, "reading the settings in"},
		{&Join{}, input{file: "label: {tier: cloud}"}, "label: write the value as on the command line"},
		{&Hub{}, flags("--config=absent.yaml"), "absent.yaml"},
		{&Hub{}, env("FEDSET_WROKERS", "2"), `unknown environment variable "FEDSET_WROKERS"`},
		{&Hub{}, env("FEDSET_METRICS_PORT", "8080"), `unknown environment variable "FEDSET_METRICS_PORT"`},
		{&Hub{}, env("FEDSET_WORKERS", "many"), `FEDSET_WORKERS: "many" is not a valid int`},
		{&Hub{}, flags("--workers=0"), `--workers "0"`},
		{&Hub{}, flags("--kube-api-qps=NaN"), "--kube-api-qps"},
		{&Hub{}, flags("--kube-api-burst=0"), "--kube-api-burst"},
		{&Hub{}, flags("--log-format=xml"), "use text or json"},
		{&Hub{}, flags("--metrics-bind-address=8080"), "--metrics-bind-address"},
		{&Hub{}, flags("--metrics-secure=false", "--metrics-cert-dir=/certs"), "drop one of the two"},
		{&Hub{}, flags("--health-probe-bind-address=:99999"), "--health-probe-bind-address"},
		{&Hub{}, flags("--member-timeout=0"), "--member-timeout"},
		{&Agent{}, flags("--heartbeat-interval=-1s"), "--heartbeat-interval"},
		{&Init{}, flags("--image=a b"), "--image"},
		{&Init{}, flags("--timeout=0"), "--timeout"},
		{&Join{}, flags(), "--hub-kubeconfig"},
		{&Join{}, flags("--label=tier"), "write KEY=VALUE"},
		{&Join{}, flags("--label=tier=a b"), `--label "tier=a b"`},
		{&Join{}, flags("--label=tier=a", "--label=tier=b"), "given again"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			require.ErrorContains(t, tc.in.load(t, tc.settings), tc.want)
		})
	}
}
