package dependency

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/tracking"
)

// Portable returns the part of an object that means the same in every cluster. It shares memory with the object.
func Portable(object client.Object) client.Object {
	meta := metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(),
		Labels: tracking.Strip(object.GetLabels()), Annotations: tracking.Strip(object.GetAnnotations()),
	}
	switch o := object.(type) {
	case *corev1.ConfigMap:
		return &corev1.ConfigMap{ObjectMeta: meta, Immutable: o.Immutable, Data: o.Data, BinaryData: o.BinaryData}
	case *corev1.Secret:
		return &corev1.Secret{ObjectMeta: meta, Immutable: o.Immutable, Type: o.Type, Data: o.Data}
	case *corev1.ServiceAccount:
		// Its list of secrets names the cluster's own tokens.
		return &corev1.ServiceAccount{ObjectMeta: meta, ImagePullSecrets: o.ImagePullSecrets, AutomountServiceAccountToken: o.AutomountServiceAccountToken}
	case *corev1.Service:
		if set := o.Labels[federation.FollowLabel]; set != "" {
			metav1.SetMetaDataLabel(&meta, federation.FollowLabel, set)
		}
		// Load balancers keep their status in these.
		for _, key := range []string{"cloud.google.com/neg-status", "metallb.io/ip-allocated-from-pool", "metallb.universe.tf/ip-allocated-from-pool"} {
			delete(meta.Annotations, key)
		}
		return &corev1.Service{ObjectMeta: meta, Spec: portableService(&o.Spec)}
	}
	return nil
}

func portableService(from *corev1.ServiceSpec) corev1.ServiceSpec {
	spec := *from.DeepCopy()
	if spec.ClusterIP != corev1.ClusterIPNone {
		spec.ClusterIP = ""
	}
	// Only a preference holds in every cluster, and it is never a default.
	if ptr.Deref(spec.IPFamilyPolicy, "") != corev1.IPFamilyPolicyPreferDualStack {
		spec.IPFamilyPolicy = nil
	}
	spec.ClusterIPs, spec.IPFamilies, spec.ExternalIPs = nil, nil, nil
	spec.LoadBalancerIP, spec.HealthCheckNodePort = "", 0
	for i := range spec.Ports {
		spec.Ports[i].NodePort = 0
	}
	return spec
}

// Forbidden says why an object never travels, or returns "".
func Forbidden(object client.Object) string {
	secret, ok := object.(*corev1.Secret)
	if !ok {
		return ""
	}
	_, ofCluster := secret.Labels["cluster.x-k8s.io/cluster-name"]
	_, enrols := secret.Labels["fedset.io/enroll"]
	switch {
	case secret.Type == corev1.SecretTypeServiceAccountToken, secret.Annotations[corev1.ServiceAccountNameKey] != "":
		return "it is a service-account token"
	case ofCluster, strings.Contains(string(secret.Type), "cluster.x-k8s.io/"):
		return "it belongs to Cluster API"
	case enrols, secret.Type == corev1.SecretTypeBootstrapToken, secret.Type == CarrierType:
		return "it is a cluster's credential"
	}
	return ""
}

// Redact returns an API server's refusal of a Secret without its words, in which
// validation or a webhook may quote the data. The code, reason and fields stay.
func Redact(err error) error {
	var refusal apierrors.APIStatus
	if !errors.As(err, &refusal) {
		return err
	}
	status := refusal.Status()
	message := fmt.Sprintf("status %d %s", status.Code, status.Reason)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" {
				message += ", field " + cause.Field
			}
		}
	}
	if strings.Contains(status.Message, "exceeded quota") {
		message += ", over a quota"
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: status.Status, Code: status.Code, Reason: status.Reason, Message: message}}
}
