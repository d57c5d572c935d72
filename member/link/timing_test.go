package link

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestOnlyProgressIsHeldBack(t *testing.T) {
	at := func(sequence int64, available int32, trouble string) *answer {
		return &answer{GrantStatus: workloads.GrantStatus{
			Sequence: sequence, Trouble: trouble, Revisions: []workloads.RevisionStatus{{Name: "v1", Replicas: 3, Available: available}},
		}}
	}
	for name, c := range map[string]struct {
		old, next *answer
		want      time.Duration
	}{
		"starting":  {&answer{}, at(5, 1, ""), firstAnswerDelay},
		"progress":  {at(5, 1, ""), at(5, 2, ""), progressDelay},
		"fulfilled": {&answer{}, at(5, 3, ""), 0},
		"loss":      {at(5, 3, ""), at(5, 2, ""), 0},
		"trouble":   {&answer{}, at(5, 0, "quota"), 0},
		"removed":   {at(5, 0, ""), &answer{Removed: true}, 0},
	} {
		assert.Equal(t, c.want, answerDelay(&fifth().Spec, c.old, c.next), name)
	}
}

func TestLastAnswerOutranksAStaleCache(t *testing.T) {
	var m answers
	key := types.NamespacedName{Name: "chat"}
	m.store(key, answerState{uid: "u", version: "100", status: answer{Removed: true}})
	removed := func(uid types.UID, version string) bool {
		return m.load(key, &assignment{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: version}}).status.Removed
	}
	assert.True(t, removed("u", "99"))
	assert.False(t, removed("u", "101"), "a later write by someone else counts")
	assert.False(t, removed("other", "99"))
}

func TestTokenIsDueAfterATenthOfItsLife(t *testing.T) {
	jwt := "h." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"iat":%d,"exp":%d}`, 5000, 6000)) + ".s"
	assert.Equal(t, 70*time.Second, (&token{value: jwt}).dueIn(time.Unix(5030, 0)))
	assert.Equal(t, 100*time.Second, (&token{value: jwt}).dueIn(time.Unix(1, 0)), "a slow clock delays nothing")
	assert.Negative(t, (&token{value: "opaque"}).dueIn(time.Unix(5030, 0)))
}

func TestOnlyOurOwnRenewalKeepsTheConnection(t *testing.T) {
	current := &token{value: "old"}
	current.offer("renewed")
	assert.Equal(t, "old", current.get())
	assert.False(t, current.accept("joined"))
	assert.True(t, current.accept("renewed"))
	assert.Equal(t, "renewed", current.get())
}
