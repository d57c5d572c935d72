package instance_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const mirror = "mirror.example/"

// injectAndMirror puts a sidecar first, so that no container keeps its index, and moves images to a mirror.
func injectAndMirror(_ context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if req.OldObject.Raw == nil {
		pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, corev1.Container{Name: "mesh", Image: "mesh:1"})
	}
	for i, c := range pod.Spec.Containers {
		pod.Spec.Containers[i].Image = mirror + strings.TrimPrefix(c.Image, mirror)
	}
	mutated, err := json.Marshal(&pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, mutated)
}

// mutatePods applies injectAndMirror to these operations on the namespace's Pods.
func (f *fixture) mutatePods(operations ...registration.OperationType) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(injectAndMirror)})
	f.Cleanup(server.Close)
	hook := &registration.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}, Webhooks: []registration.MutatingWebhook{{
		Name: "mesh.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registration.SideEffectClassNone),
		ClientConfig: registration.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: f.namespace}},
		Rules: []registration.RuleWithOperations{{
			Operations: operations, Rule: registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}}
	require.NoError(f, cluster.Client.Create(f.ctx, hook))
	f.Cleanup(func() { assert.NoError(f, cluster.Client.Delete(context.WithoutCancel(f.ctx), hook)) })
	f.eventually(func(c *assert.CollectT) {
		probe := f.probePod()
		require.NoError(c, cluster.Client.Create(f.ctx, probe, client.DryRunAll))
		assert.Len(c, probe.Spec.Containers, 2)
	})
}

func TestAnInjectedSidecarAndARewrittenImageSurviveAnInPlaceUpdate(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		operations []registration.OperationType
		updated    string
	}{
		"on creation":    {[]registration.OperationType{registration.Create}, "server:2"},
		"on every write": {[]registration.OperationType{registration.Create, registration.Update}, mirror + "server:2"},
	} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			f.mutatePods(tc.operations...)
			before := f.start(restartTogether)
			f.update(image("server:2"))
			assert.Equal(t, before, f.waitReady())

			type state struct {
				image    string
				restarts int32
			}
			for name, main := range map[string]state{leader: {mirror + "server:1", 0}, worker0: {tc.updated, 1}} {
				pod, got := f.pod(t, name), map[string]state{}
				for _, c := range pod.Spec.Containers {
					got[c.Name] = state{image: c.Image}
				}
				for _, status := range pod.Status.ContainerStatuses {
					got[status.Name] = state{got[status.Name].image, status.RestartCount}
				}
				assert.Equal(t, map[string]state{"mesh": {mirror + "mesh:1", 0}, "main": main}, got, name)
			}
		})
	}
}
