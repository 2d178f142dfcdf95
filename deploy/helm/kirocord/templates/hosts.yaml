{{- $host := dict "root" . "role" "host" "own" .Values.hosts -}}
{{- if has .Values.secrets.discord .Values.hosts.envFromSecrets -}}
  {{- fail "hosts.envFromSecrets would give the Discord token to the agents. Use a Secret of its own." -}}
{{- end -}}
{{- if or (lt (int .Values.hosts.replicas) 1) (lt (int .Values.hosts.maxSessions) 1) -}}
  {{- /* With no urls, the bot would start agents in its own pod, beside the Discord token. */ -}}
  {{- fail "hosts.replicas and hosts.maxSessions must be at least 1." -}}
{{- end -}}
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
  # The bot waits only 10 s for a host, and DNS may cache "no such name" for longer.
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
          ports:
            - {name: http, containerPort: 8765}
          {{- include "kirocord.liveness" . | nindent 10 }}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
  volumeClaimTemplates:
    - {{- include "kirocord.claim" $host | nindent 6 }}
