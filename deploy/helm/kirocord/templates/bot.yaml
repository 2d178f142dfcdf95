{{- $bot := dict "root" . "role" "bot" "own" .Values.bot -}}
{{- include "kirocord.serviceAccount" $bot -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "kirocord.metadata" $bot | nindent 2 }}
data:
  kirocord.toml: | {{- include "kirocord.bot.config" . | nindent 4 }}
  {{- with .Values.aliases }}
  aliases.toml: {{ toJson . }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kirocord.metadata" $bot | nindent 2 }}
spec:
  clusterIP: None
  # It is unready while no host is reachable, and must still get commands and be scraped.
  publishNotReadyAddresses: true
  selector: {{- include "kirocord.labels" $bot | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Two bots would answer every message twice. A Deployment, even with Recreate, replaces a deleted
# or evicted pod while that is still running; a StatefulSet waits until it is gone.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "kirocord.metadata" $bot | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "kirocord.name" . }}-bot
  # With OrderedReady, a pod that never got ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "kirocord.labels" $bot | nindent 6 }}
  template:
    metadata: {{- include "kirocord.podMetadata" $bot | nindent 6 }}
    spec: {{- include "kirocord.pod" $bot | nindent 6 }}
      containers:
        - name: bot
          {{- include "kirocord.container" $bot | nindent 10 }}
          args: [kirocord, run, --config, /etc/kirocord/kirocord.toml]
          env:
            - name: DISCORD_BOT_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secrets.discord }}, key: DISCORD_BOT_TOKEN}
            - name: KIROCORD_HOST_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secrets.host }}, key: KIROCORD_HOST_TOKEN}
            {{- range .Values.bot.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "kirocord.liveness" . | nindent 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
  volumeClaimTemplates:
    - {{- include "kirocord.claim" $bot | nindent 6 }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "kirocord.metadata" $bot | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kirocord.labels" $bot | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
