package simulation

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/placement/fleet"
)

const (
	tick          = 10 * time.Second
	memberTimeout = 40 * time.Second
)

// world is a hub with one set, and its members.
type world struct {
	rand *rand.Rand
	now  time.Time
	// lag is the chance that any one message or process sits a tick out.
	lag float64
	// trace receives a line for each thing that happens. It is nil unless a seed is replayed.
	trace *strings.Builder

	set     *workloads.InstanceSet
	policy  *federation.PlacementPolicy
	members []*member
	images  int

	// The hub's process, and its ControllerRevisions.
	clock   *roster.Clock
	history map[string]*fleet.Revision
	dirty   bool
	wake    time.Time
	hubDown time.Time
	// noPolicy hides the policy from the hub.
	noPolicy bool
	orders   int
	// wantsRoom is the last decision's.
	wantsRoom bool

	judge  judge
	tamper tamper
}

// tamper breaks the hub on purpose, to show that the checks notice.
type tamper struct {
	input    func(*fleet.Input)
	decision func(*world, *fleet.Decision)
}

// violation ends a run. It travels by panic, as any step can find one.
type violation string

func (w *world) fail(format string, args ...any) {
	panic(violation(fmt.Sprintf(format, args...)))
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%6.0fs %s\n", w.now.Sub(start).Seconds(), fmt.Sprintf(format, args...))
	}
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// newWorld has members of the given sizes, named a, b and so on, and a set that has yet to be placed.
func newWorld(seed uint64, replicas int32, slots ...int) *world {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 0)), now: start, dirty: true,
		clock: roster.NewClock(memberTimeout), history: map[string]*fleet.Revision{},
		policy: &federation.PlacementPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "policy"}},
		set: &workloads.InstanceSet{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: "chat", Generation: 1,
				Labels: map[string]string{federation.PolicyLabel: "policy"}, Annotations: map[string]string{},
			},
			Spec: workloads.InstanceSetSpec{Replicas: &replicas, InstanceTemplate: templateOf("v0")},
		},
	}
	for i, n := range slots {
		m := &member{world: w, slots: n, dirty: true, cluster: &federation.MemberCluster{
			ObjectMeta: metav1.ObjectMeta{Name: string(rune('a' + i)), Labels: map[string]string{"zone": fmt.Sprint(i % 2)}},
		}}
		m.report = m.measure()
		w.members = append(w.members, m)
		w.clock.Beat(m.cluster.Name, w.now)
	}
	return w
}

// misfit is the image of a template that no node can take.
const misfit = "badfit"

func templateOf(image string) workloads.InstanceSpec {
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: image}}}
	if image == misfit {
		pod.NodeSelector = map[string]string{"pool": "typo"}
	}
	return workloads.InstanceSpec{Components: []workloads.Component{{Name: "m", Template: corev1.PodTemplateSpec{Spec: pod}}}}
}

func imageOf(spec *workloads.InstanceSpec) string {
	image := spec.Components[0].Template.Spec.Containers[0].Image
	return image[strings.LastIndex(image, "/")+1:]
}

// edit is a user's change to the set's spec.
func (w *world) edit(change func(*workloads.InstanceSetSpec)) {
	change(&w.set.Spec)
	w.set.Generation++
	w.dirty = true
}

func (w *world) setImage(image string) {
	w.logf("user sets the image to %s", image)
	w.judge.rolling = true
	w.judge.disturbed = w.judge.disturbed || image == misfit // Stuck replicas may move.
	w.edit(func(spec *workloads.InstanceSetSpec) { spec.InstanceTemplate = templateOf(image) })
}

func (w *world) sitsOut() bool { return w.lag > 0 && w.rand.Float64() < w.lag }

// step lets one tick pass, with the hub and the members acting in a random order.
func (w *world) step() {
	w.now = w.now.Add(tick)
	first := w.rand.IntN(len(w.members) + 1)
	for i := range len(w.members) + 1 {
		if turn := (first + i) % (len(w.members) + 1); turn < len(w.members) {
			w.members[turn].step()
		} else {
			w.stepHub()
		}
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		w.step()
	}
}

// runUntil fails the run if done does not come true within limit.
func (w *world) runUntil(what string, limit time.Duration, done func() bool) {
	for end := w.now.Add(limit); !done(); w.step() {
		if w.now.After(end) {
			w.fail("no convergence: waited %s for %s; the hub says %s; the members run %v", limit, what, w.says(), w.split())
		}
	}
}

// settle waits until the hub says Ready, and nothing is in flight.
func (w *world) settle() {
	w.runUntil("the set to be Ready", 12*time.Hour, w.settled)
}

func (w *world) settled() bool {
	for _, m := range w.members {
		if m.reachable() && !m.idle() {
			return false
		}
	}
	return !w.dirty && w.set.Status.ObservedGeneration == w.set.Generation && meta.IsStatusConditionTrue(w.set.Status.Conditions, workloads.ConditionReady)
}

func (w *world) ready() metav1.Condition {
	if c := meta.FindStatusCondition(w.set.Status.Conditions, workloads.ConditionReady); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (w *world) says() string { return w.ready().Reason + ": " + w.ready().Message }

// split is how many Instances each member really has.
func (w *world) split() []int {
	split := make([]int, len(w.members))
	for i, m := range w.members {
		split[i] = len(m.instances)
	}
	return split
}

func (w *world) available() (n int32) {
	for _, m := range w.members {
		n += m.available()
	}
	return n
}

// running counts the fleet's Instances by image.
func (w *world) running() map[string]int {
	images := map[string]int{}
	for _, m := range w.members {
		for _, in := range m.instances {
			images[m.images[in.Revision]]++
		}
	}
	return images
}
