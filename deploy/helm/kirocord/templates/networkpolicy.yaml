{{- if .Values.networkPolicy.enabled -}}
{{- $bot := dict "root" . "role" "bot" -}}
{{- $host := dict "root" . "role" "host" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kirocord.metadata" $bot | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kirocord.labels" $bot | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.botIngressFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: 8080}]
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kirocord.metadata" $host | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kirocord.labels" $host | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "kirocord.labels" $bot | nindent 14 }}
      ports: [{port: 8765}]
  egress:
    # To any address, because a node's own DNS cache is not a pod.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: {{ toJson .Values.networkPolicy.privateRanges.ipv4 }}}
        - ipBlock: {cidr: "::/0", except: {{ toJson .Values.networkPolicy.privateRanges.ipv6 }}}
    {{- range .Values.networkPolicy.hostEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
