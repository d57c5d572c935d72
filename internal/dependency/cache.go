package dependency

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fedset/fedset/internal/informer"
)

// ManagedByLabel has the value ManagedBy on what an agent made.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "fedset"
)

// NewCache adds to the manager a cache for the metadata of dependencies. It keeps
// only fedset's own keys: a last-applied annotation, for one, holds a Secret's data.
func NewCache(mgr manager.Manager) (cache.Cache, error) {
	c, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		ReaderFailOnMissingInformer: true, DefaultTransform: trim, NewInformer: informer.New,
	})
	if err != nil {
		return nil, fmt.Errorf("creating the cache of dependencies: %w", err)
	}
	return c, mgr.Add(c)
}

func trim(in any) (any, error) {
	if o, ok := in.(*metav1.PartialObjectMetadata); ok {
		o.ObjectMeta = metav1.ObjectMeta{
			Namespace: o.Namespace, Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion,
			Labels: ownKeys(o.Labels), Annotations: ownKeys(o.Annotations),
		}
	}
	return in, nil
}

func ownKeys(all map[string]string) (own map[string]string) {
	for key, value := range all {
		if strings.HasPrefix(key, "fedset.io/") && key != manifestAnnotation || key == ManagedByLabel && value == ManagedBy {
			if own == nil {
				own = map[string]string{}
			}
			own[key] = value
		}
	}
	return own
}
