// Package federation_test shows a hub and three members at work, all as real processes under the shipped RBAC.
//
// Tests that disturb the whole fleet do not call t.Parallel, so they run alone.
package federation_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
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
func running(t *testing.T, policy string, want story.Split, edits ...func(*workloads.InstanceSet)) *story.Story {
	t.Helper()
	s := story.New(t, fleet)
	var replicas int32
	for _, n := range want {
		replicas += int32(n)
	}
	launch(s, "chat", replicas, policy, edits...)
	s.Ready("chat")
	s.Runs("chat", want)
	return s
}

// launch creates a set and its policy, and does not wait.
func launch(s *story.Story, name string, replicas int32, policy string, edits ...func(*workloads.InstanceSet)) {
	s.T.Helper()
	s.Policy(name, policy)
	set := s.Set(name, replicas)
	for _, edit := range edits {
		edit(set)
	}
	s.Create(set)
}

func budget(unavailable, surge int32) func(*workloads.InstanceSet) {
	return func(set *workloads.InstanceSet) {
		set.Spec.UpdateStrategy.MaxUnavailable = new(intstr.FromInt32(unavailable))
		set.Spec.UpdateStrategy.MaxSurge = new(intstr.FromInt32(surge))
	}
}

// drain drains a member until undo is called or the test ends.
func drain(s *story.Story, member string) (undo func()) {
	s.T.Helper()
	set := func(on bool) {
		_, err := s.Fleet.Hub.Kubectl("patch", "membercluster", member, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"drain":%t}}`, on))
		require.NoError(s.T, err)
	}
	set(true)
	undo = sync.OnceFunc(func() { set(false) })
	s.T.Cleanup(undo)
	return undo
}

// untouched is the recording of n replicas to which nothing happened.
func untouched(n int) story.Extremes { return story.Extremes{FewestAvailable: n, MostRunning: n} }

// awaitAnswers waits until the set has n Assignments, and their members follow them.
func awaitAnswers(s *story.Story, name string, n int) {
	s.T.Helper()
	s.Eventually(func(c *assert.CollectT) {
		assignments := s.Assignments(c, name)
		require.Len(c, assignments, n)
		for _, a := range assignments {
			assert.Nil(c, a.Status.Ahead)
			assert.Equal(c, a.Spec.Grant.Sequence, a.Status.Sequence)
		}
	})
}
