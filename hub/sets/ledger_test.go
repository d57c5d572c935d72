package sets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

var chat = types.NamespacedName{Namespace: "llm", Name: "chat.v2"}

func version(resourceVersion string) *federation.Assignment {
	key := assignmentKey(chat, "a")
	return &federation.Assignment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: "1", ResourceVersion: resourceVersion}}
}

func TestLedgerNeverGoesBackPastItsOwnWrite(t *testing.T) {
	l := newLedger()
	l.watch(version("9"), false)
	l.confirm(chat, "a", version("20"))
	l.watch(version("15"), false)
	assert.Equal(t, "20", l.of(chat)["a"].ResourceVersion)
	l.watch(version("21"), false)
	assert.Equal(t, "21", l.of(chat)["a"].ResourceVersion)

	l.confirm(chat, "a", version("20"))
	assert.Equal(t, "21", l.of(chat)["a"].ResourceVersion, "the watch overtook the write")
	l.watch(version("3"), false)
	assert.Equal(t, "3", l.of(chat)["a"].ResourceVersion, "a restored etcd counts from an earlier number")

	l.watch(version("4"), true)
	assert.Empty(t, l.bySet)
	assert.Empty(t, l.byCluster)
}

func TestLedgerDoubtsAnOrderUntilItsOutcomeIsKnown(t *testing.T) {
	l := newLedger()
	l.intend(chat, "a", &federation.AssignmentSpec{})
	assert.Equal(t, []string{"a"}, l.doubtful(chat))
	assert.Empty(t, l.of(chat))
	l.confirm(chat, "a", nil)
	assert.Empty(t, l.doubtful(chat))
	assert.Empty(t, l.setsIn("a"))
}
