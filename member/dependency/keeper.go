// Package dependency keeps a member's copies of the objects that follow its sets.
//
// Each copy names one set as its holder. Only an order of that set can end the copy,
// and if anything else in the namespace still names it, it passes to that instead.
package dependency

import (
	"context"
	"errors"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fedset/fedset/internal/dependency"
)

const byHolder = "dependency.holder"

// Keeper writes the copies. Calls for different sets may overlap.
type Keeper struct {
	// Metadata holds the metadata of every object of a kind that can follow a set.
	Metadata cache.Cache

	client    client.Client
	live      client.Reader
	templates dependency.Templates
	// checked holds, by dependency, the versions of copy and carrier that last agreed.
	checked *lru.Cache

	mu sync.Mutex
	// needs and neededBy are inverses. They hold what each set's order named when last seen.
	needs    map[types.NamespacedName]dependency.Refs
	neededBy map[dependency.Ref]sets.Set[string]
}

// NewKeeper returns a Keeper for the manager's cluster.
func NewKeeper(mgr manager.Manager) (*Keeper, error) {
	metadata, err := dependency.NewCache(mgr)
	if err != nil {
		return nil, err
	}
	for _, kind := range dependency.Kinds() {
		err = errors.Join(err, metadata.IndexField(context.Background(), kind.Metadata(), byHolder, func(o client.Object) []string {
			if holder := holderOf(o); holder != "" {
				return []string{holder}
			}
			return nil
		}))
	}
	if err != nil {
		return nil, fmt.Errorf("indexing dependencies: %w", err)
	}
	return &Keeper{
		Metadata: metadata, client: mgr.GetClient(), live: mgr.GetAPIReader(), templates: dependency.NewTemplates(), checked: lru.New(65536),
		needs: map[types.NamespacedName]dependency.Refs{}, neededBy: map[dependency.Ref]sets.Set[string]{},
	}, nil
}

// Concerned returns the sets that need a dependency, and the one that holds its copy.
func (k *Keeper) Concerned(ctx context.Context, ref dependency.Ref) (keys []types.NamespacedName) {
	concerned := k.needing(ref)
	if o, err := k.lookUp(ctx, ref); err == nil && o != nil && holderOf(o) != "" {
		concerned.Insert(holderOf(o))
	}
	for name := range concerned {
		keys = append(keys, types.NamespacedName{Namespace: ref.Namespace, Name: name})
	}
	return keys
}

// Forget drops what is remembered of a set. Its copies stay.
func (k *Keeper) Forget(set types.NamespacedName) { k.keepOnly(set, nil) }

// need must come before the reading of a copy or carrier, so that no change of it is missed.
func (k *Keeper) need(set types.NamespacedName, ref dependency.Ref) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.needs[set] == nil {
		k.needs[set] = dependency.Refs{}
	}
	if k.neededBy[ref] == nil {
		k.neededBy[ref] = sets.New[string]()
	}
	k.needs[set].Insert(ref)
	k.neededBy[ref].Insert(set.Name)
}

func (k *Keeper) keepOnly(set types.NamespacedName, refs dependency.Refs) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for ref := range k.needs[set].Difference(refs) {
		delete(k.needs[set], ref)
		if k.neededBy[ref].Delete(set.Name).Len() == 0 {
			delete(k.neededBy, ref)
		}
	}
	if len(k.needs[set]) == 0 {
		delete(k.needs, set)
	}
}

func (k *Keeper) needing(ref dependency.Ref) sets.Set[string] {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.neededBy[ref].Clone()
}

// lookUp returns nil if the cache has no such object.
func (k *Keeper) lookUp(ctx context.Context, ref dependency.Ref) (*metav1.PartialObjectMetadata, error) {
	o := ref.Kind.Metadata()
	if err := k.Metadata.Get(ctx, ref.Key(), o); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return o, nil
}

// held returns the copies that a set holds.
func (k *Keeper) held(ctx context.Context, set types.NamespacedName) (dependency.Refs, error) {
	refs := dependency.Refs{}
	for _, kind := range dependency.Kinds() {
		list := kind.MetadataList()
		if err := k.Metadata.List(ctx, list, client.InNamespace(set.Namespace), client.MatchingFields{byHolder: set.Name}); err != nil {
			return nil, err
		}
		for i := range list.Items {
			refs.Insert(kind.Of(&list.Items[i]))
		}
	}
	return refs, nil
}
