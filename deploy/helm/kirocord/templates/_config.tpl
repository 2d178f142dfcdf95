{{/* One TOML value. toToml would write every whole number as a float. */}}
{{- define "kirocord.tomlValue" -}}
{{- if kindIs "map" . -}}
  {{- $pairs := list -}}
  {{- range $key, $value := . -}}
    {{- $pairs = append $pairs (printf "%s = %s" (toJson $key) (include "kirocord.tomlValue" $value)) -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $pairs) -}}
{{- else if kindIs "slice" . -}}
  {{- $items := list -}}
  {{- range . -}}
    {{- $items = append $items (include "kirocord.tomlValue" .) -}}
  {{- end -}}
  {{- printf "[%s]" (join ", " $items) -}}
{{- else if and (kindIs "float64" .) (gt (float64 .) 1e15) -}}
  {{- fail (printf "Put ids in quotes: Helm has rounded one to %.0f, which is another id." .) -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end -}}

{{/* A kirocord.toml from the sections "given" by the operator and those "fixed" by the chart. */}}
{{- define "kirocord.toml" -}}
{{- range $section, $keys := .fixed -}}
  {{- range $key, $_ := $keys -}}
    {{- if hasKey (get $.given $section | default dict) $key -}}
      {{- fail (printf "The chart sets [%s] %s. Remove it from config." $section $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $section, $keys := merge (deepCopy .given) .fixed }}
[{{ $section }}]
{{- range $key, $value := $keys }}
{{ $key }} = {{ include "kirocord.tomlValue" $value }}
{{- end }}
{{- end -}}
{{- end -}}

{{- define "kirocord.bot.config" -}}
{{- $hosts := printf "%s-host" (include "kirocord.name" .) -}}
{{- $urls := list -}}
{{- range until (int .Values.hosts.replicas) -}}
  {{- $urls = append $urls (printf "ws://%s-%d.%s:8765/acp" $hosts . $hosts) -}}
{{- end -}}
{{- $fixed := dict
  "discord" (dict "bot_token" "${DISCORD_BOT_TOKEN}")
  "agent" (dict "urls" $urls "token" "${KIROCORD_HOST_TOKEN}")
  "pool" (dict "max_sessions" (mul .Values.hosts.replicas .Values.hosts.maxSessions))
  "state" (dict "dir" "~/state")
  "http" (dict "listen" "0.0.0.0:8080")
-}}
{{- include "kirocord.toml" (dict "given" .Values.bot.config "fixed" $fixed) | trim -}}
{{- end -}}

{{- define "kirocord.host.config" -}}
{{- $fixed := dict
  "agent" (dict "working_dir" "~/workspace")
  "pool" (dict "max_sessions" .Values.hosts.maxSessions)
  "host" (dict "listen" "0.0.0.0:8765" "token" "${KIROCORD_HOST_TOKEN}")
-}}
{{- include "kirocord.toml" (dict "given" .Values.hosts.config "fixed" $fixed) | trim -}}
{{- end -}}
