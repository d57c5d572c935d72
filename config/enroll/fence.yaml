# Holds the writes that rbac.yaml allows to the members' own namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE, DELETE]
      resources: [namespaces, serviceaccounts, serviceaccounts/token]
    - apiGroups: [rbac.authorization.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [rolebindings]
    - apiGroups: [coordination.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [leases]
  matchConditions:
  - name: by-the-hub
    expression: request.userInfo.username == 'system:serviceaccount:fedset-system:fedset-hub'
  - name: not-leader-election
    expression: "!(request.resource.resource == 'leases' && request.namespace == 'fedset-system')"
  validations:
  - expression: "(request.resource.resource == 'namespaces' ? request.name : request.namespace).startsWith('fedset-cluster-')"
    reason: Forbidden
    message: the hub may write this kind only in the namespaces fedset-cluster-NAME
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
spec:
  policyName: fedset-enroll
  validationActions: [Deny]
