{{- $deployment := .Files.Get (printf "files/%s/deployment.yaml" .Values.role) | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $container "image" (printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion)) }}
{{- if and (eq .Values.role "hub") .Values.enroll.namespaces }}
{{- $server := required "enroll.namespaces needs enroll.hubServer: the URL of the hub as members reach it" .Values.enroll.hubServer }}
{{- $enroll := list (print "--enroll-namespaces=" (join "," .Values.enroll.namespaces)) (print "--agent-image=" $container.image) (print "--hub-server=" $server) }}
{{- $_ = set $container "args" (concat $container.args $enroll) }}
{{- end }}
{{- $_ = set $container "args" (concat $container.args .Values.extraArgs) }}
{{- with .Values.image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end }}
{{- with .Values.image.pullSecret }}{{ $_ = set $pod "imagePullSecrets" (list (dict "name" .)) }}{{ end }}
{{- with .Values.resources }}{{ $_ = set $container "resources" . }}{{ end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}{{ $_ = set $pod $key . }}{{ end }}
{{- end }}
{{ toYaml $deployment }}
