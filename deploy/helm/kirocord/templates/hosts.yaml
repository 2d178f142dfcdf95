{{- $host := dict "root" . "role" "host" "own" .Values.hosts -}}
{{- $named := list .Values.hosts.envFromSecrets .Values.hosts.extraEnv .Values.hosts.extraVolumes -}}
{{- if contains (toJson .Values.secrets.discord) (toJson $named) -}}
  {{- fail (printf "Naming %s under hosts would give the Discord token to the agents. Use a Secret of their own." .Values.secrets.discord) -}}
{{- end -}}
{{- if or (lt (int .Values.hosts.replicas) 1) (lt (int .Values.hosts.maxSessions) 1) -}}
  {{- /* With no urls, the bot would start agents in its own pod, beside the Discord token. */ -}}
  {{- fail "hosts.replicas and hosts.maxSessions must be at least 1." -}}
{{- end -}}
{{- include "kirocord.serviceAccount" $host -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kirocord.metadata" $host | nindent 2 }}
data:
  kirocord.toml: | {{- include "kirocord.host.config" . | nindent 4 }}
---
# Headless, so that each host has a name of its own: a thread returns to the host with its session.
apiVersion: v1
kind: Service
metadata: {{- include "kirocord.metadata" $host | nindent 2 }}
spec:
  clusterIP: None
  # DNS may cache "no such name" for longer than a host takes to start.
  publishNotReadyAddresses: true
  selector: {{- include "kirocord.labels" $host | nindent 4 }}
  ports:
    - {name: http, port: 8765, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "kirocord.metadata" $host | nindent 2 }}
spec:
  replicas: {{ int .Values.hosts.replicas }}
  serviceName: {{ include "kirocord.name" . }}-host
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "kirocord.labels" $host | nindent 6 }}
  template:
    metadata: {{- include "kirocord.podMetadata" $host | nindent 6 }}
    spec: {{- include "kirocord.pod" $host | nindent 6 }}
      initContainers:
        # Made by this user, because git refuses a repository in a folder that root owns.
        - name: workspace
          {{- include "kirocord.container" $host | nindent 10 }}
          args: [mkdir, -p, /home/kirocord/workspace]
      containers:
        - name: host
          {{- include "kirocord.container" $host | nindent 10 }}
          args: [kirocord, host, --config, /etc/kirocord/kirocord.toml]
          env:
            - name: KIROCORD_HOST_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secrets.host }}, key: KIROCORD_HOST_TOKEN}
            {{- range .Values.hosts.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8765}
          {{- include "kirocord.liveness" . | nindent 10 }}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
  volumeClaimTemplates:
    - {{- include "kirocord.claim" $host | nindent 6 }}
{{- if not (kindIs "invalid" .Values.hosts.maxUnavailable) }}
---
# The one bot has none: its budget could only block every drain, and a restart loses no message.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kirocord.metadata" $host | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.hosts.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kirocord.labels" $host | nindent 6 }}
{{- end }}
