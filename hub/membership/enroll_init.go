package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/credential"
)

// InitEnrolling is Init for a hub that may enrol. Settings that were not given are
// kept from the Deployment, and rights that are no longer needed are taken away.
func InitEnrolling(ctx context.Context, hub client.Client, opts Options, enroll config.Enroll) error {
	m, err := config.HubManifests()
	if err != nil {
		return err
	}
	if !opts.NoDeploy {
		if enroll, err = keepEnrolment(ctx, hub, m.Deployment, enroll); err != nil {
			return err
		}
	}
	if enroll.EnrollNamespaces == nil {
		return Init(ctx, hub, opts)
	}
	if err := prepare(ctx, hub, m, opts); err != nil {
		return err
	}
	if err := addEnrolment(m, enroll); err != nil {
		return err
	}
	for _, namespace := range enroll.EnrollNamespaces {
		if err := hub.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); err != nil {
			return fmt.Errorf("--enroll-namespaces must name namespaces that exist: %w", err)
		}
	}
	if err := install(ctx, hub, m, opts); err != nil {
		return err
	}
	if err := deploy(ctx, hub, m, opts); err != nil {
		return err
	}
	return pruneEnrolment(ctx, hub, enroll.EnrollNamespaces)
}

// InitEnrollingYAML returns the objects that InitEnrolling installs in an empty cluster.
func InitEnrollingYAML(opts Options, enroll config.Enroll) ([]byte, error) {
	if len(enroll.EnrollNamespaces) == 0 {
		return InitYAML(opts)
	}
	m, err := config.HubManifests()
	if err != nil {
		return nil, err
	}
	opts.customize(m)
	if err := addEnrolment(m, enroll); err != nil {
		return nil, err
	}
	return render(m.Objects())
}

func keepEnrolment(ctx context.Context, hub client.Reader, want *appsv1.Deployment, given config.Enroll) (config.Enroll, error) {
	var have appsv1.Deployment
	found, err := find(ctx, hub, client.ObjectKeyFromObject(want), &have)
	if err != nil || !found {
		return given, err
	}
	containers := have.Spec.Template.Spec.Containers
	container := containers[max(slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == want.Spec.Template.Spec.Containers[0].Name }), 0)]
	old, err := config.ParseEnroll(container.Args)
	if err != nil {
		return given, fmt.Errorf("reading the arguments of the Deployment %s: %w", displayName(want), err)
	}
	if given.EnrollNamespaces == nil {
		given.EnrollNamespaces = old.EnrollNamespaces
	}
	if given.HubCA == nil {
		given.HubCA = old.HubCA
	}
	// Agents that had the hub's image go on following it.
	if old.AgentImage != container.Image {
		given.AgentImage = cmp.Or(given.AgentImage, old.AgentImage)
	}
	given.HubServer, given.PodSecurity = cmp.Or(given.HubServer, old.HubServer), cmp.Or(given.PodSecurity, old.PodSecurity)
	given.MaxAgentUpgrades = cmp.Or(given.MaxAgentUpgrades, old.MaxAgentUpgrades)
	return given, nil
}

func addEnrolment(m *config.Manifests, enroll config.Enroll) error {
	if len(enroll.EnrollNamespaces) == 0 {
		return nil
	}
	access, err := config.EnrollAccess(enroll.EnrollNamespaces)
	if err != nil {
		return err
	}
	m.Access = append(m.Access, access...)
	if m.Deployment == nil {
		return nil
	}
	if enroll.HubServer == "" {
		return errors.New("--enroll-namespaces needs --hub-server: the URL of the hub as members reach it")
	}
	if err := credential.ValidateServer(enroll.HubServer); err != nil {
		return fmt.Errorf("--hub-server %w", err)
	}
	container := &m.Deployment.Spec.Template.Spec.Containers[0]
	enroll.AgentImage = cmp.Or(enroll.AgentImage, container.Image)
	container.Args = append(container.Args, enroll.Args()...)
	return nil
}

// pruneEnrolment takes away the rights of enrolment in all but these namespaces or, with none, altogether.
func pruneEnrolment(ctx context.Context, hub client.Client, keep []string) error {
	var roles rbacv1.RoleList
	if err := hub.List(ctx, &roles, client.MatchingFields{"metadata.name": config.EnrollName}, client.MatchingLabels{config.PartOfLabel: config.PartOf}); err != nil {
		return fmt.Errorf("listing the Roles %s: %w", config.EnrollName, err)
	}
	var dropped []string
	for i := range roles.Items {
		if namespace := roles.Items[i].Namespace; !slices.Contains(keep, namespace) {
			dropped = append(dropped, namespace)
		}
	}
	access, err := config.EnrollAccess(dropped)
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(access) {
		if len(keep) > 0 && object.GetNamespace() == "" {
			continue
		}
		if err := hub.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting %T %s: %w", object, displayName(object), err)
		}
	}
	return nil
}
