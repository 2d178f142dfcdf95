{{/* What the bot and the hosts share. "role" is bot or host, and "own" that role's values. */}}

{{/* Short enough for a StatefulSet's name, which ends up in a label with a hash. */}}
{{- define "kirocord.name" -}}
{{- .Release.Name | trunc 47 | trimSuffix "-" -}}
{{- end -}}

{{- define "kirocord.labels" -}}
app.kubernetes.io/name: kirocord
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end -}}

{{- define "kirocord.metadata" -}}
name: {{ include "kirocord.name" .root }}-{{ .role }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "kirocord.labels" . | nindent 2 }}
{{- end -}}

{{/* The checksum restarts a pod when kirocord.toml changes. It leaves out aliases.toml. */}}
{{- define "kirocord.podMetadata" -}}
labels: {{- include "kirocord.labels" . | nindent 2 }}
annotations:
  checksum/config: {{ include (printf "kirocord.%s.config" .role) .root | sha256sum | quote }}
  {{- with .own.podAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

{{- define "kirocord.pod" -}}
serviceAccountName: {{ .own.serviceAccount.name | default (printf "%s-%s" (include "kirocord.name" .root) .role) | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 15
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Otherwise every start would open the store and the sign-in to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .own "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ include "kirocord.name" .root }}-{{ .role }}
  - name: tmp
    emptyDir: {}
  {{- range .own.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "kirocord.container" -}}
{{- $image := .root.Values.image -}}
{{- $repository := required "Set image.repository to where you pushed the image." $image.repository -}}
image: {{ printf "%s:%s" $repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .own.resources }}
{{- with .own.envFromSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
volumeMounts:
  # The whole folder: a subPath never sees a ConfigMap change.
  - {name: config, mountPath: /etc/kirocord, readOnly: true}
  - {name: home, mountPath: /home/kirocord}
  - {name: tmp, mountPath: /tmp}
  {{- range .own.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end -}}

{{- define "kirocord.serviceAccount" -}}
{{- if not .own.serviceAccount.name -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "kirocord.metadata" . | nindent 2 }}
  annotations: {{ toJson .own.serviceAccount.annotations }}
automountServiceAccountToken: false
---
{{ end -}}
{{- end -}}

{{- define "kirocord.liveness" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{- define "kirocord.claim" -}}
metadata:
  name: home
spec:
  accessModes: [ReadWriteOnce]
  {{- with .own.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .own.storage.size }}
{{- end -}}
