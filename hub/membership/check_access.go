package membership

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/config"
)

// access asks the API server whether the controller may do all that its roles say.
func (k checker) access(ctx context.Context, m *config.Manifests, reinstall string) {
	namespace, account := m.Deployment.Namespace, m.Deployment.Spec.Template.Spec.ServiceAccountName
	subject := "RBAC of " + account
	var needs []authorizationv1.ResourceAttributes
	for _, object := range m.Access {
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			if role.Name == account {
				needs = append(needs, requests("", role.Rules)...)
			}
		case *rbacv1.Role:
			needs = append(needs, requests(role.Namespace, role.Rules)...)
		}
	}
	var denied []string
	for _, need := range needs {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + namespace + ":" + account,
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, "system:authenticated"},
			ResourceAttributes: &need,
		}}
		if err := k.client.Create(ctx, review); err != nil {
			k.cannot(subject, err)
			return
		}
		if !review.Status.Allowed {
			denied = append(denied, strings.TrimSuffix(need.Verb+" "+need.Resource+"/"+need.Subresource, "/"))
		}
	}
	if len(denied) > 0 {
		k.fail(subject, fmt.Sprintf("lacks %d of %d rights, such as: %s", len(denied), len(needs), strings.Join(denied[:min(len(denied), 3)], ", ")), reinstall)
		return
	}
	// A review needs no account to exist, and says nothing of the members' role.
	for _, object := range m.Access {
		var have client.Object
		switch _, isAccount := object.(*corev1.ServiceAccount); {
		case isAccount:
			have = &corev1.ServiceAccount{}
		case object.GetName() == config.MemberRole:
			have = &rbacv1.ClusterRole{}
		default:
			continue
		}
		if found, err := find(ctx, k.client, client.ObjectKeyFromObject(object), have); err != nil {
			k.cannot(subject, err)
			return
		} else if !found {
			k.fail(subject, reflect.TypeOf(have).Elem().Name()+" "+displayName(object)+" is missing", reinstall)
			return
		}
	}
	k.pass(subject, fmt.Sprintf("has all %d rights", len(needs)))
}

// requests lists each request that rules allow.
func requests(namespace string, rules []rbacv1.PolicyRule) (all []authorizationv1.ResourceAttributes) {
	for _, rule := range rules {
		objects := rule.ResourceNames
		if len(objects) == 0 {
			objects = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, path := range rule.Resources {
				resource, subresource, _ := strings.Cut(path, "/")
				for _, verb := range rule.Verbs {
					for _, name := range objects {
						all = append(all, authorizationv1.ResourceAttributes{
							Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name,
						})
					}
				}
			}
		}
	}
	return all
}
