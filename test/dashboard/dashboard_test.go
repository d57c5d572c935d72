//go:build browser

package dashboard

import (
	"bufio"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/dashboard"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

// serve runs the command, and returns the address that it prints.
func serve(t *testing.T, hub *sandbox.Cluster) (*exec.Cmd, string) {
	t.Helper()
	path, err := sandbox.Binary()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), path, "dashboard", "--address=127.0.0.1:0", "-n", "llm")
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + hub.Kubeconfig}, os.Stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return cmd, strings.TrimSpace(url)
}

func TestThePageFollowsARollout(t *testing.T) {
	var opts sandbox.FleetOptions
	for name, nodes := range map[string]int{"eu-west": 3, "us-east": 4, "ap-south": 2} {
		opts.Members = append(opts.Members, sandbox.MemberOptions{Name: name, Cluster: sandbox.ClusterOptions{Nodes: slices.Repeat([]sandbox.Node{{GPUs: 8}}, nodes)}})
	}
	fleet := story.OwnFleet(t, opts)
	s := &story.Story{T: t, Fleet: fleet, Namespace: "llm"}
	require.NoError(t, fleet.Hub.CreateNamespace(t.Context(), s.Namespace))
	for _, m := range fleet.Members() {
		require.NoError(t, m.CreateNamespace(t.Context(), s.Namespace))
		s.Patch(m.Cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, `{"metadata":{"labels":{%q:"true"}}}`, federation.AcceptLabel)
	}
	create := func(name string, replicas int32, gpus, policy string) {
		s.Policy(name, policy)
		set := s.Set(name, replicas)
		set.Spec.InstanceTemplate.Components[0].Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{sandbox.GPU: resource.MustParse(gpus)}
		s.Create(set)
	}
	create("chat", 12, "2", `{rollout: {stages: [{name: canary, names: [eu-west]}, {name: rest, approval: Manual}]}}`)
	create("embed", 6, "1", `{clusters: [{names: [us-east], weight: 2}, {names: [eu-west]}]}`)
	create("rerank", 3, "1", `{clusters: [{names: [ap-south]}]}`)

	cmd, url := serve(t, fleet.Hub)
	b := open(t, url)
	const chat = `[data-key="llm/chat"]`
	b.shows("#summary", "21 of 21", "39 of 72")
	b.shows(chat, "Ready")
	b.click(chat + " button")
	b.eval(t, "window.kept = document.activeElement; 0")

	s.SetImage("chat", "server:v2")
	s.Patch(fleet.Hub, &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "ap-south"}}, `{"spec":{"unschedulable":true}}`)
	b.shows("#clusters", "Cordoned")
	s.Scale("rerank", 4)
	b.shows(chat, "4 of 12 updated", "✓ canary", "12 of 12 available")
	b.shows(".set", "llm/rerank", "1 unplaced")
	b.screenshot("rollout")

	s.Annotate("chat", federation.ApprovedAnnotation, "rest="+s.Get(t, fleet.Hub, "chat").Status.UpdateRevision)
	b.shows(chat, "✓ Ready")
	assert.Equal(t, map[string]int{"server:v2": 12}, s.Images(t, "chat"))
	assert.Equal(t, true, b.eval(t, "kept === document.activeElement && kept.ariaExpanded === 'true'"), "the row keeps its focus and stays open")

	taken, err := fleet.Hub.Fedset(t.Context(), "dashboard", "--address", strings.Trim(strings.TrimPrefix(url, "http:"), "/"))
	require.NoError(t, err)
	assert.Equal(t, 1, taken.ExitCode)
	assert.Contains(t, taken.Stderr, "choose another port with --address")

	require.NoError(t, fleet.Hub.StopAPIServer())
	b.shows("header", "Not live", "connection to the hub is lost")
	b.screenshot("lost")
	require.NoError(t, fleet.Hub.StartAPIServer(t.Context()))
	b.shows("#live", "● Live")
	s.Scale("embed", 7)
	b.shows(`[data-key="llm/embed"]`, "of 7 available")

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait())
	b.shows("header", "Not live", "connection to fedset dashboard is lost")
}

func TestALargeFleetWithMarkupInItsMessages(t *testing.T) {
	const markup = `<img src=x onerror="window.ran = true">`
	ready := []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}
	var fleet dashboard.Fleet
	var shares []workloads.ClusterStatus
	for i := range 200 {
		name := fmt.Sprintf("cluster-%03d", i)
		fleet.Clusters = append(fleet.Clusters, &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: federation.MemberClusterStatus{Conditions: ready}})
		shares = append(shares, workloads.ClusterStatus{Name: name, DesiredReplicas: 1, Replicas: 1, AvailableReplicas: 1, UpdatedReplicas: 1, Message: markup})
	}
	for i := range 2000 {
		n := int32(i%200 + 1)
		fleet.Sets = append(fleet.Sets, &workloads.InstanceSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "llm", Name: fmt.Sprintf("model-%04d", i)},
			Spec:       workloads.InstanceSetSpec{Replicas: &n},
			Status:     workloads.InstanceSetStatus{Conditions: ready, AvailableReplicas: n, Clusters: shares[:n]},
		})
	}
	fleet.Clusters[150].Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: "AgentSilent", Message: markup}}
	fleet.Sets[1999].Status.Conditions = []metav1.Condition{{Type: "Stalled", Status: metav1.ConditionTrue, Reason: "NoRoom", Message: markup}}
	fleet.Sets[1999].Status.Clusters = append(slices.Clone(shares[1:]), workloads.ClusterStatus{Name: "cluster-000", Replicas: 1})
	server := httptest.NewServer(dashboard.Handler(func() dashboard.Fleet { return fleet }))
	t.Cleanup(server.Close)

	b := open(t, server.URL)
	b.shows(".cluster", "cluster-150", markup)
	b.shows(".set", "model-1999", markup, "1 yet to leave")
	b.screenshot("large")
	b.click(".set button")
	b.shows(".details", markup)
	assert.Equal(t, true, b.eval(t, "document.images.length === 0 && !window.ran"))
	assert.Less(t, b.eval(t, "document.querySelectorAll('*').length"), 4000.0)

	b.click("#sets-pager button:last-child")
	b.shows("#sets-pager", "2,000 sets · page 2 of 80")
	b.click("#search")
	b.do("Input.insertText", object{"text": "model-1234"})
	b.shows("#sets-pager", "1 set")
	b.shows(".set", "llm/model-1234")
}
