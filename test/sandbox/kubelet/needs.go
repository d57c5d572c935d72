package kubelet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	configMap = "configmap"
	secret    = "secret"
	// rootCA is mounted by every Pod. A real cluster publishes it in each namespace; the sandbox saves those writes.
	rootCA = "kube-root-ca.crt"
)

// need is a ConfigMap or Secret, or one key of it, without which something cannot start.
type need struct {
	kind, name, key string
}

type needs []need

func (n *needs) add(kind, name string, optional *bool, items ...corev1.KeyToPath) {
	if ptr.Deref(optional, false) || (kind == configMap && name == rootCA) {
		return
	}
	if len(items) == 0 {
		*n = append(*n, need{kind: kind, name: name})
	}
	for _, item := range items {
		*n = append(*n, need{kind: kind, name: name, key: item.Key})
	}
}

func volumeNeeds(pod *corev1.Pod) needs {
	var n needs
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.ConfigMap != nil:
			n.add(configMap, v.ConfigMap.Name, v.ConfigMap.Optional, v.ConfigMap.Items...)
		case v.Secret != nil:
			n.add(secret, v.Secret.SecretName, v.Secret.Optional, v.Secret.Items...)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if ref := source.ConfigMap; ref != nil {
					n.add(configMap, ref.Name, ref.Optional, ref.Items...)
				}
				if ref := source.Secret; ref != nil {
					n.add(secret, ref.Name, ref.Optional, ref.Items...)
				}
			}
		}
	}
	return n
}

func environmentNeeds(spec *corev1.Container) needs {
	var n needs
	for _, from := range spec.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			n.add(configMap, ref.Name, ref.Optional)
		}
		if ref := from.SecretRef; ref != nil {
			n.add(secret, ref.Name, ref.Optional)
		}
	}
	for _, variable := range spec.Env {
		if variable.ValueFrom == nil {
			continue
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			n.add(configMap, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			n.add(secret, ref.Name, ref.Optional, corev1.KeyToPath{Key: ref.Key})
		}
	}
	return n
}

// firstProblem describes the first need that is not met, if any.
func (k *Kubelet) firstProblem(ctx context.Context, namespace string, all needs) (string, error) {
	for _, n := range all {
		found, err := k.hasKey(ctx, namespace, n)
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("%s %q not found", n.kind, n.name), nil
		case err != nil:
			return "", err
		case n.key != "" && !found:
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", n.key, n.kind, namespace, n.name), nil
		}
	}
	return "", nil
}

func (k *Kubelet) hasKey(ctx context.Context, namespace string, n need) (bool, error) {
	if n.kind == secret {
		object, err := k.client.Secrets(namespace).Get(ctx, n.name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		_, found := object.Data[n.key]
		return found, nil
	}
	object, err := k.client.ConfigMaps(namespace).Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	_, text := object.Data[n.key]
	_, binary := object.BinaryData[n.key]
	return text || binary, nil
}
