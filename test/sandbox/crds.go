package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"
)

// InstallCRDs creates the CRDs in the given files, one in each, and waits until they are served. With no files, it
// takes those of config/crd.
func (c *Cluster) InstallCRDs(ctx context.Context, files ...string) error {
	if len(files) == 0 {
		root, err := RepoRoot()
		if err != nil {
			return err
		}
		if files, err = filepath.Glob(filepath.Join(root, "config", "crd", "*_*.yaml")); err != nil {
			return err
		}
	}
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(files))
	for i, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := yaml.Unmarshal(data, &crds[i]); err != nil {
			return fmt.Errorf("read %s: %w", file, err)
		}
		if err := c.Client.Create(ctx, &crds[i]); err != nil {
			return fmt.Errorf("install %s: %w", file, err)
		}
	}
	for i := range crds {
		if err := c.waitUntilServed(ctx, &crds[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) waitUntilServed(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	finder, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return poll(ctx, "CRD "+crd.Name, func(context.Context) (bool, error) {
		// Aggregated discovery, which clients read, is the last to learn of a CRD.
		_, lists, err := finder.ServerGroupsAndResources()
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == crd.Spec.Group+"/"+crd.Status.StoredVersions[0] &&
				slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural })
		}), nil
	})
}
