# RBAC cannot limit the hub's writes of Secrets to the members' own namespaces, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fedset-hub
  labels:
    app.kubernetes.io/part-of: fedset
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE, DELETE]
      resources: [secrets]
  matchConditions:
  - name: by-the-hub
    expression: request.userInfo.username == 'system:serviceaccount:fedset-system:fedset-hub'
  validations:
  - expression: request.namespace.startsWith('fedset-cluster-') && (object == null || object.type == 'fedset.io/dependency')
    reason: Forbidden
    message: the hub may write only Secrets of the type fedset.io/dependency, in the namespaces fedset-cluster-NAME
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fedset-hub
  labels:
    app.kubernetes.io/part-of: fedset
spec:
  policyName: fedset-hub
  validationActions: [Deny]
