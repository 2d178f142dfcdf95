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

{{/*
A kirocord.toml from the sections "fixed" by the chart, those "given" for this role, and those
"shared" by both roles, which the given ones override.
*/}}
{{- define "kirocord.toml" -}}
{{- $given := mergeOverwrite (deepCopy .shared) (deepCopy .given) -}}
{{- range $section, $keys := .fixed -}}
  {{- range $key, $_ := $keys -}}
    {{- if hasKey (get $given $section | default dict) $key -}}
      {{- fail (printf "The chart sets [%s] %s. Remove it from your values." $section $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $section, $keys := merge $given .fixed }}
[{{ $section }}]
{{- range $key, $value := $keys }}
{{ if regexMatch "^[\\w-]+$" $key }}{{ $key }}{{ else }}{{ toJson $key }}{{ end }} = {{ include "kirocord.tomlValue" $value }}
{{- end }}
{{- end -}}
{{- end -}}

{{- define "kirocord.botKeys" -}}
{{- omit (. | default dict) "command" "args" "env" "inherit_env" "sandbox" "sandbox_readable" "sandbox_writable" "working_dir" "isolation" "setup" | toJson -}}
{{- end -}}

{{- define "kirocord.bot.config" -}}
{{- $hosts := printf "%s-host" (include "kirocord.name" .) -}}
{{- $urls := list -}}
{{- range until (int .Values.hosts.replicas) -}}
  {{- $urls = append $urls (printf "ws://%s-%d.%s:8765/acp" $hosts . $hosts) -}}
{{- end -}}
{{- /* How an agent is started, and where, is for the hosts alone to know. */ -}}
{{- $shared := dict "agent" (include "kirocord.botKeys" .Values.agent | fromJson) "agents" dict "projects" dict -}}
{{- range $name, $keys := .Values.agents -}}
  {{- $own := list -}}
  {{- range $urls }}{{ $own = append $own (printf "%s/%s" . $name) }}{{ end -}}
  {{- $remote := dict "urls" $own "token" "${KIROCORD_HOST_TOKEN}" -}}
  {{- $_ := set $shared.agents $name (merge $remote (include "kirocord.botKeys" $keys | fromJson)) -}}
{{- end -}}
{{- range $name, $keys := .Values.projects -}}
  {{- $_ := set $shared.projects $name (include "kirocord.botKeys" $keys | fromJson) -}}
{{- end -}}
{{- $fixed := dict
  "discord" (dict "bot_token" "${DISCORD_BOT_TOKEN}")
  "agent" (dict "urls" $urls "token" "${KIROCORD_HOST_TOKEN}")
  "pool" (dict "max_sessions" (mul .Values.hosts.replicas .Values.hosts.maxSessions))
  "state" (dict "dir" "~/state")
  "http" (dict "listen" "0.0.0.0:8080")
-}}
{{- include "kirocord.toml" (dict "shared" $shared "given" .Values.bot.config "fixed" $fixed) | trim -}}
{{- end -}}

{{- define "kirocord.host.config" -}}
{{- $shared := dict "agent" .Values.agent "agents" .Values.agents "projects" dict -}}
{{- range $name, $keys := .Values.projects -}}
  {{- $folder := ternary dict (dict "working_dir" (printf "~/projects/%s" $name)) (eq $name "default") -}}
  {{- $_ := set $shared.projects $name (merge (deepCopy ($keys | default dict)) $folder) -}}
{{- end -}}
{{- $fixed := dict
  "agent" (dict "working_dir" "~/workspace")
  "pool" (dict "max_sessions" .Values.hosts.maxSessions)
  "host" (dict "listen" "0.0.0.0:8765" "token" "${KIROCORD_HOST_TOKEN}")
-}}
{{- include "kirocord.toml" (dict "shared" $shared "given" .Values.hosts.config "fixed" $fixed) | trim -}}
{{- end -}}
