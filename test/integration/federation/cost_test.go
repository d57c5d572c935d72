package federation_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestASetCostsFewWrites(t *testing.T) {
	const sets = 3
	s := story.New(t, fleet)
	// Progress is written only once a start has taken two seconds, as it may on a busy machine.
	var lateSeconds int
	for i := range sets {
		name, began := fmt.Sprint("chat-", i), time.Now()
		launch(s, name, 6, `{}`)
		s.Ready(name)
		lateSeconds += max(int(time.Since(began).Seconds())-1, 0)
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

	created := func(writes sandbox.Writes, resource string) int {
		return writes.Count(sandbox.WriteFilter{Resource: resource, Code: http.StatusCreated})
	}
	assert.Equal(t, 3*sets, created(hub, "assignments"))
	for resource, each := range map[string]int{"instancesets": 3, "controllerrevisions": 3, "instances": 6, "pods": 6} {
		assert.Equal(t, each*sets, created(members, resource), resource)
	}
	// A set needs 10 writes to the hub and 33 to the members. The two to spare are for a cache that lags.
	assert.LessOrEqual(t, len(hub), (10+2)*sets+4*lateSeconds, hub.String())
	assert.LessOrEqual(t, len(members), (33+2)*sets+5*lateSeconds, members.String())
	t.Logf("%d writes to the hub and %d to the members, %d s late", len(hub), len(members), lateSeconds)
}
