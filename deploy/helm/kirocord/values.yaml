# See docs/deploy/kubernetes.md.

image:
  # Required: where you pushed the image that you built from deploy/docker/Dockerfile.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The names of Secrets that you create. No token passes through Helm.
secrets:
  # With the key DISCORD_BOT_TOKEN. Only the bot gets it.
  discord: kirocord-discord
  # With the key KIROCORD_HOST_TOKEN, which the bot shows to the hosts.
  host: kirocord-host

# The text of aliases.toml: --set-file aliases=aliases.toml. Empty: the shipped aliases.
# A change applies without a restart.
aliases: ""

# [agent], and each [agents.NAME] and [projects.NAME] of kirocord.toml. The chart gives the bot and
# the hosts the keys that each needs. The image must have every agent: see MORE_AGENTS.
#   agent: {preset: kiro}
#   agents:
#     claude: {preset: claude}
#   projects:
#     api: {setup: npm ci, channels: ["123456789012345678"]}
agent:
  # Long enough for a host to restart, so that its threads stay with their files.
  host_wait_seconds: 600
agents: {}
# Each is in /home/kirocord/projects/NAME on every host, unless it has a working_dir.
projects: {}

bot:
  # The rest of kirocord.toml, by section. Put ids in quotes. The chart sets [agent] urls and token,
  # [pool] max_sessions, [state] dir and [http] listen.
  #   discord:
  #     allowed_roles: ["123456789012345678"]
  #   models:
  #     default: sonnet
  config: {}
  # Secrets whose keys all become environment variables.
  envFromSecrets: []
  # As in a container's env and volumeMounts, and a pod's volumes.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    # Empty: the chart creates one, with these annotations.
    name: ""
    annotations: {}
  storage:
    size: 1Gi
    # Empty: the cluster's default. SQLite needs a block device, not NFS.
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

hosts:
  replicas: 2
  # Agent processes on each host. Change resources with it: see docs/performance.md.
  maxSessions: 6
  # The rest of the hosts' kirocord.toml, by section.
  # The chart sets [agent] working_dir, [pool] max_sessions and [host].
  config: {}
  # For KIRO_API_KEY, say, and GH_TOKEN for `ship`. An agent gets only what it inherits.
  envFromSecrets: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # The agents can use whatever cloud role its annotations give it.
  serviceAccount:
    name: ""
    annotations: {}
  # How many hosts a node drain may stop at once. null: no disruption budget.
  maxUnavailable: 1
  storage:
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: 500m, memory: 4Gi}
    limits: {memory: 4Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# For the Prometheus Operator. Prometheus must also be in networkPolicy.botIngressFrom.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the bot's /metrics and /interactions.
  botIngressFrom: []
  # Hosts may reach DNS, and every address but these.
  privateRanges:
    ipv4: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
    ipv6: ["fc00::/7", "fe80::/10"]
  # Further egress rules for the hosts, such as one for your own git server.
  hostEgress: []
