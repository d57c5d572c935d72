// Package federation_test shows a hub and three members at work, all as real processes under the shipped RBAC.
//
// Tests that disturb the whole fleet do not call t.Parallel, so they run alone.
package federation_test

import (
	"testing"

	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

var fleet *sandbox.Fleet

func TestMain(m *testing.M) {
	story.Main(m, &fleet, sandbox.FleetOptions{Audit: true, Members: []sandbox.MemberOptions{
		{Name: "a", Labels: map[string]string{"tier": "own"}},
		{Name: "b", Labels: map[string]string{"tier": "cloud"}},
		{Name: "c", Labels: map[string]string{"tier": "cloud"}},
	}})
}

const threeTwoOne = `{clusters: [{names: [a], weight: 3}, {names: [b], weight: 2}, {names: [c]}]}`

// running starts a story with a set "chat" that runs as want under the policy.
func running(t *testing.T, policy string, want story.Split) *story.Story {
	t.Helper()
	s := story.New(t, fleet)
	var replicas int32
	for _, n := range want {
		replicas += int32(n)
	}
	s.Policy("chat", policy)
	s.Create(s.Set("chat", replicas))
	s.Ready("chat")
	s.Runs("chat", want)
	return s
}
