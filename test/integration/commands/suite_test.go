// Package commands_test runs the day-to-day commands against a hub and two members.
//
// Tests that disturb a whole member do not call t.Parallel, so they run alone.
package commands_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

var fleet *sandbox.Fleet

func TestMain(m *testing.M) {
	story.Main(m, &fleet, sandbox.FleetOptions{Members: []sandbox.MemberOptions{{Name: "a"}, {Name: "b"}}})
}

// user runs commands against one cluster. NS in a command line stands for the story's namespace.
type user struct {
	*story.Story
	cluster *sandbox.Cluster
}

// running starts a story with a set "chat" of two replicas.
func running(t *testing.T, policy string) user {
	t.Helper()
	u := user{story.New(t, fleet), fleet.Hub}
	u.Policy("chat", policy)
	u.Create(u.Set("chat", 2))
	u.awaits()
	return u
}

func (u user) in(member string) user { return user{u.Story, fleet.Member(member).Cluster} }

func (u user) run(line string) sandbox.Result {
	u.T.Helper()
	result, err := u.cluster.Fedset(u.T.Context(), strings.Fields(strings.ReplaceAll(line, "NS", u.Namespace))...)
	require.NoError(u.T, err)
	u.T.Logf("fedset %s\n%s%s", line, result.Stderr, result.Stdout)
	return result
}

func (u user) does(line, stdout string) sandbox.Result {
	u.T.Helper()
	result := u.run(line)
	require.Zero(u.T, result.ExitCode, result.Stderr)
	assert.Regexp(u.T, stdout, result.Stdout)
	return result
}

func (u user) fails(line, stderr string) {
	u.T.Helper()
	result := u.run(line)
	assert.Equal(u.T, 1, result.ExitCode)
	assert.Empty(u.T, result.Stdout)
	assert.Regexp(u.T, stderr, result.Stderr)
}

func (u user) awaits() {
	u.T.Helper()
	u.does("rollout status instanceset/chat -n NS --timeout 3m", "^instanceset/chat is ready")
}

// timesOut runs a command that cannot end, with more time until it has seen why.
func (u user) timesOut(line, why string) {
	u.T.Helper()
	var result sandbox.Result
	for _, timeout := range []string{"2s", "10s", "1m"} {
		if result = u.run(line + " --timeout " + timeout); strings.Contains(result.Stderr, why) {
			break
		}
	}
	assert.Equal(u.T, 1, result.ExitCode)
	assert.Regexp(u.T, `(?s)error: gave up after.*`+why, result.Stderr)
}

// serves checks the Pods at once: a command that waited must not have ended early.
func (u user) serves(images map[string]int) {
	u.T.Helper()
	assert.Equal(u.T, images, u.Images(u.T, "chat"))
}
