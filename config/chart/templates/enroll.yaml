{{- if and (eq .Values.role "hub") .Values.enroll.namespaces }}
{{ .Files.Get "files/enroll/fence.yaml" }}
---
{{ .Files.Get "files/enroll/rbac.yaml" }}
{{- range .Values.enroll.namespaces }}
---
{{ $.Files.Get "files/enroll/source-role.yaml" | replace "\nmetadata:\n" (printf "\nmetadata:\n  namespace: %q\n" .) }}
{{- end }}
{{- end }}
