package instance_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
)

func TestAnImageChangeEndsWithNewContainersInTheSamePods(t *testing.T) {
	t.Parallel()
	for name, images := range map[string][2]string{
		"another image":           {"server:1", "server:2"},
		"another tag of a digest": {"server:1", "server:1-again"},
		"the implied tag":         {"nginx", "nginx:latest"},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			before := f.start(image(images[0]))
			f.update(image(images[1]))
			assert.Equal(t, before, f.waitReady())
			assert.Equal(t, images[1], imageOf(f.pod(t, worker1)))
			assert.Equal(t, []int{0, 1}, []int{restartsOf(f.pod(t, leader)), restartsOf(f.pod(t, worker1))})
		})
	}
}

func TestASidecarsImageChangesInPlace(t *testing.T) {
	f := parallel(t)
	sidecar := func(image string) edit {
		return workers(func(t *corev1.PodTemplateSpec) {
			t.Spec.InitContainers = []corev1.Container{{Name: "proxy", Image: image, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		})
	}
	before := f.start(sidecar("proxy:1"), restartTogether)
	f.update(sidecar("proxy:2"))
	assert.Equal(t, before, f.waitReady())
	assert.Contains(t, f.pod(t, worker0).Status.InitContainerStatuses[0].Image, "proxy:2")
}

func TestTheGracePeriodSurvivesAnAgentRestartAndAFurtherEdit(t *testing.T) {
	f := parallel(t)
	const grace = 8 * time.Second
	before := f.start(annotate(workloads.GracePeriodAnnotation, "8"))
	wasReady := f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionTrue, "")
	f.update(image("server:2"))
	f.waitPodsReady(false, leader, worker0, worker1)
	unready := podCondition(f.pod(t, worker0), corev1.PodReady).LastTransitionTime
	f.restartAgent()
	f.update(label("tier", "gold"))

	assert.Equal(t, before, f.waitReady())
	pod := f.pod(t, worker0)
	assert.Equal(t, []string{"server:2", "gold"}, []string{imageOf(pod), pod.Labels["tier"]})
	assert.GreaterOrEqual(t, pod.Status.ContainerStatuses[0].State.Running.StartedAt.Sub(unready.Time), grace)
	isReady := f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionTrue, "")
	assert.GreaterOrEqual(t, isReady.LastTransitionTime.Sub(wasReady.LastTransitionTime.Time), grace)
}

func TestAnInstanceIsNotUpdatedUntilTheKubeletReacts(t *testing.T) {
	f := alone(t)
	f.start()
	// The hold lets the kubelet take the Pods out of service before it stops.
	f.update(annotate(workloads.HoldUnreadyAnnotation, "true"))
	f.waitPodsReady(false, leader, worker0, worker1)
	cluster.Kubelet.Pause()
	resume := sync.OnceFunc(cluster.Kubelet.Resume)
	defer resume()
	f.update(image("server:2"), annotate(workloads.HoldUnreadyAnnotation, "false"))

	// The leader has nothing to wait for, so this count shows a status from after the patches.
	f.eventually(func(c *assert.CollectT) {
		in := f.instance(c)
		assert.Equal(c, "server:2", imageOf(f.pod(c, worker1)))
		assert.True(c, in.Status.ObservedGeneration == in.Generation && in.Status.ComponentStatuses[0].UpdatedReplicas == 1)
	})
	status := f.instance(t).Status
	assert.Zero(t, status.ComponentStatuses[1].UpdatedReplicas)
	assert.True(t, meta.IsStatusConditionFalse(status.Conditions, workloads.ConditionInstanceReady))
	assert.True(t, meta.IsStatusConditionFalse(status.Conditions, workloads.ConditionInPlaceUpdateReady))
	resume()
	f.waitReady()
}

// unreliable delays what watches deliver, and makes every other Pod patch conflict.
type unreliable struct {
	http.RoundTripper
	f       *fixture
	patches atomic.Int32
}

type slowBody struct{ io.ReadCloser }

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	time.Sleep(30 * time.Millisecond)
	return n, err
}

func (u *unreliable) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPatch && path.Base(path.Dir(req.URL.Path)) == "pods" {
		if n := u.patches.Add(1); n%2 == 1 {
			touch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":"%d"}}}`, n))
			if err := cluster.Client.Patch(req.Context(), &corev1.Pod{ObjectMeta: u.f.named(path.Base(req.URL.Path))}, touch); err != nil {
				return nil, err
			}
		}
	}
	resp, err := u.RoundTripper.RoundTrip(req)
	if err == nil && req.URL.Query().Has("watch") {
		resp.Body = slowBody{resp.Body}
	}
	return resp, err
}

// The fixture checks the rule itself, on every version of every Pod.
func TestTheImageNeverChangesOnAReadyPodDespiteConflictsAndAStaleCache(t *testing.T) {
	f := parallel(t)
	f.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &unreliable{RoundTripper: next, f: f} })
	f.restartAgent()
	before := f.start(restartTogether)
	for i := 2; i <= 4; i++ {
		f.update(image(fmt.Sprint("server:", i)))
		assert.Equal(t, before, f.waitReady())
		assert.Equal(t, i-1, restartsOf(f.pod(t, worker0)))
	}
	assert.Positive(t, f.agentWrites(t).Count(sandbox.WriteFilter{Resource: "pods", Code: http.StatusConflict}))
}

func TestANewerSpecTakesOverFromABadImage(t *testing.T) {
	t.Parallel()
	for bad, reason := range map[string]string{"server:missing": "ImagePullBackOff", "server:crash": "CrashLoopBackOff"} {
		t.Run(bad, func(t *testing.T) {
			f := parallel(t)
			before := f.start(restartTogether)
			f.update(image(bad))
			assert.Contains(t, f.waitFor(workloads.ConditionAllPodsReady, metav1.ConditionFalse, reason).Message, "chat-worker-")
			f.waitFor(workloads.ConditionInPlaceUpdateReady, metav1.ConditionFalse, "")
			f.update(image("server:1"))
			assert.Equal(t, before, f.waitReady())
		})
	}
}

func TestAChangeOfMetadataTakesNoPodOutOfServiceAndKeepsWhatOthersWrote(t *testing.T) {
	f := parallel(t)
	before := f.start(label("old", "yes"), label("kept", "template"), annotate(workloads.GracePeriodAnnotation, "600"))
	wasReady := f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionTrue, "")
	f.patchPod(worker0, `{"metadata":{"labels":{"kept":"rewritten","foreign":"yes"}}}`)
	f.update(label("new", "yes"), workers(func(t *corev1.PodTemplateSpec) { delete(t.Labels, "old") }),
		func(in *workloads.Instance) { in.Labels = map[string]string{"marker": "yes"} })

	assert.Equal(t, before, f.waitReady())
	labels := f.pod(t, worker0).Labels
	assert.Subset(t, labels, map[string]string{"new": "yes", "kept": "rewritten", "foreign": "yes"})
	assert.NotContains(t, labels, "old")
	assert.Equal(t, wasReady.LastTransitionTime, f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionTrue, "").LastTransitionTime)
	f.assertNoPodLeftService()
}
