{{- if ne .Release.Namespace "fedset-system" }}
{{- fail "fedset runs in the namespace fedset-system: pass --namespace fedset-system --create-namespace" }}
{{- end }}
{{ .Files.Get (printf "files/%s/rbac.yaml" .Values.role) }}
{{- if eq .Values.role "hub" }}
---
{{ .Files.Get "files/hub/member-role.yaml" }}
---
{{ .Files.Get "files/hub/fence.yaml" }}
{{- end }}
