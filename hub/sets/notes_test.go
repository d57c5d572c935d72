package sets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestWarningsAreNewsOnce(t *testing.T) {
	n, set := newNotes(), types.NamespacedName{Namespace: "llm", Name: "chat"}
	var news []bool
	for _, fails := range []bool{false, true, true, false, true} {
		news = append(news, n.startsFailing(set, fails))
	}
	assert.Equal(t, []bool{false, true, false, false, true}, news)

	assert.Equal(t, []string{"a"}, n.noteOrphans(set, []string{"a"}))
	n.forget(set)
	assert.Equal(t, []string{"b"}, n.noteOrphans(set, []string{"a", "b"}))
	assert.Empty(t, n.noteOrphans(set, nil))
	assert.Empty(t, n.orphans)
	assert.Equal(t, []string{"a"}, n.noteOrphans(set, []string{"a"}))
}

func TestRoomWakesOnlyTheSetsThatCouldUseIt(t *testing.T) {
	n, set := newNotes(), types.NamespacedName{Name: "chat"}
	n.wantRoom(set, nil)
	assert.Len(t, n.wantingRoomIn("b"), 1, "while it is being decided")
	n.wantRoom(set, sets.New("a"))
	assert.Len(t, n.wantingRoomIn("a"), 1)
	assert.Empty(t, n.wantingRoomIn("b"))
	n.wantRoom(set, sets.New[string]())
	assert.Empty(t, n.waiting)
}
