package federation_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestASetCostsFewWrites(t *testing.T) {
	const sets = 3
	s := story.New(t, fleet)
	for i := range sets {
		name := fmt.Sprint("chat-", i)
		launch(s, name, 6, `{}`)
		s.Ready(name)
		s.Runs(name, story.Split{"a": 2, "b": 2, "c": 2})
	}
	ofStory := func(c *sandbox.Cluster) sandbox.Writes {
		writes, err := c.Writes()
		require.NoError(t, err)
		return slices.DeleteFunc(writes, func(w sandbox.Write) bool {
			return w.Namespace != s.Namespace && !strings.HasPrefix(w.Name, s.Namespace+".")
		})
	}
	hub := ofStory(fleet.Hub).Except(sandbox.WriteFilter{User: sandbox.AdminUser})
	var members sandbox.Writes
	for _, m := range fleet.Members() {
		members = append(members, ofStory(m.Cluster).Only(sandbox.WriteFilter{User: sandbox.AgentUser})...)
	}

	// Each object is written once. Only statuses may take a second write, to show progress on a slow machine.
	assert.Equal(t, 1*sets, hub.Count(sandbox.WriteFilter{Resource: "controllerrevisions"}))
	assert.Equal(t, 3*sets, hub.Count(sandbox.WriteFilter{Resource: "assignments"}))
	for resource, each := range map[string]int{"instancesets": 3, "controllerrevisions": 3, "instances": 6, "pods": 6, "pods/status": 6} {
		assert.Equal(t, each*sets, members.Count(sandbox.WriteFilter{Resource: resource}), resource)
	}
	assert.LessOrEqual(t, len(hub), 14*sets, hub.String())
	assert.LessOrEqual(t, len(members), 48*sets, members.String())
	assert.Empty(t, append(hub, members...).Only(sandbox.WriteFilter{Code: http.StatusConflict}).String())
}
