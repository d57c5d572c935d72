package link

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestWithhold(t *testing.T) {
	// A grant is written as NAME=REPLICAS, with one letter and one digit.
	grant := func(text string) *workloads.Grant {
		g := &workloads.Grant{}
		for word := range strings.FieldsSeq(text) {
			g.Revisions = append(g.Revisions, workloads.GrantedRevision{
				Name: word[:1], Replicas: int32(word[2] - '0'), Template: &runtime.RawExtension{Raw: []byte(word[:1])},
			})
		}
		return g
	}
	for name, c := range map[string]struct{ runs, order, ready, want string }{
		"a new copy waits":            {order: "a=2"},
		"a new copy that is ready":    {order: "a=2", ready: "a", want: "a=2"},
		"a known template never does": {runs: "a=3", order: "a=5", want: "a=5"},
		"an update waits":             {runs: "a=3", order: "a=2 b=1", want: "a=3"},
		"a whole update waits":        {runs: "a=3", order: "b=3", want: "a=3"},
		"a surge waits":               {runs: "a=3", order: "a=3 b=1", want: "a=3"},
		"a scale-in goes ahead":       {runs: "a=3", order: "b=1", want: "a=1"},
		"a scale to zero goes ahead":  {runs: "a=3", order: "b=0", want: "a=0"},
		"two old revisions stay":      {runs: "a=2 b=2", order: "b=1 c=3", want: "b=2 a=2"},
		"a ready update goes ahead":   {runs: "a=3", order: "a=2 b=1", ready: "b", want: "a=2 b=1"},
	} {
		t.Run(name, func(t *testing.T) {
			var set *workloads.InstanceSet
			if c.runs != "" {
				set = &workloads.InstanceSet{Spec: workloads.InstanceSetSpec{Grant: grant(c.runs)}}
			}
			a := &federation.Assignment{Spec: federation.AssignmentSpec{Grant: *grant(c.order)}}
			var got []string
			if order := withhold(a, set, func(template *runtime.RawExtension) bool { return string(template.Raw) == c.ready }); order != nil {
				for _, r := range order.Spec.Grant.Revisions {
					got = append(got, fmt.Sprintf("%s=%d", r.Name, r.Replicas))
				}
			}
			assert.Equal(t, c.want, strings.Join(got, " "))
			assert.Equal(t, *grant(c.order), a.Spec.Grant, "the order was changed")
		})
	}
}
