import pytest

from deploy.shipped import CHART, CONFIG_FOLDER, HOST_TOKEN, helm, pods, render
from standins.discord.payloads import GENERAL, MEMBER, TOKEN

pytestmark = pytest.mark.target


def template_of(objects, role):
    return objects["StatefulSet", f"kirocord-{role}"]["spec"]["template"]


def test_helm_finds_nothing_wrong_with_the_chart():
    done = helm("lint", "--strict", CHART, values={})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("replicas", [1, 3])
def test_one_bot_knows_every_host_and_has_room_for_all_their_sessions(tmp_path, replicas):
    objects = render(hosts={"replicas": replicas, "maxSessions": 4})
    (bot,), hosts = pods(objects, "bot"), pods(objects, "host")
    config, host = bot.load(tmp_path), hosts[0].load(tmp_path)
    port = host.host.listen.port
    assert config.agent.urls == tuple(f"ws://{each.address}:{port}/acp" for each in hosts)
    assert (config.pool.max_sessions, host.pool.max_sessions) == (4 * replicas, 4)
    assert config.agent.token == host.host.token == HOST_TOKEN


def test_settings_arrive_as_they_were_written(tmp_path):
    settings = {
        "discord": {"allowed_users": [MEMBER], "allow_dm": True, "prefix": '"<\\'},
        "models": {"channel_defaults": {int(GENERAL): "haiku"}, "restrict": {"*4.6": [MEMBER]}},
        "pool": {"spare_sessions": 0, "idle_minutes": 0.5},
    }
    agent = {"agent": {"env": {"PORT": 3000, "NOTE": "two\nlines é"}}}
    objects = render(bot={"config": settings}, hosts={"config": agent})
    bot, host = (pods(objects, role)[0].load(tmp_path) for role in ("bot", "host"))
    assert bot.discord.allowed_users == (MEMBER,)
    assert (bot.discord.allow_dm, bot.discord.prefix) == (True, '"<\\')
    assert bot.models.channel_defaults == {GENERAL: "haiku"}
    assert bot.models.restrict == {"*4.6": (MEMBER,)}
    assert (bot.pool.spare_sessions, bot.pool.idle_minutes) == (0, 0.5)
    assert host.agent.env == {"PORT": "3000", "NOTE": "two\nlines é"}


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        ({"bot": {"config": {"discord": {"owners": [int(MEMBER)]}}}}, "Put ids in quotes"),
        ({"bot": {"config": {"models": {"restrict": {"*": int(MEMBER)}}}}}, "Put ids in quotes"),
        ({"bot": {"config": {"agent": {"urls": []}}}}, "The chart sets [agent] urls"),
        ({"bot": {"config": {"discord": {"bot_token": "x"}}}}, "sets [discord] bot_token"),
        ({"hosts": {"envFromSecrets": ["kirocord-discord"]}}, "give the Discord token"),
        ({"hosts": {"extraVolumes": [{"secret": {"secretName": "kirocord-discord"}}]}}, "Discord"),
        ({"agent": {"working_dir": "/srv"}}, "The chart sets [agent] working_dir"),
        ({"projects": {"api": {"channels": [int(GENERAL)]}}}, "Put ids in quotes"),
        ({"hosts": {"replicas": 0}}, "at least 1"),
        ({"image": {}}, "Set image.repository"),
    ],
)
def test_values_that_would_do_harm_are_refused(values, remedy):
    done = helm("template", "kirocord", CHART, values=values)
    assert done.returncode != 0
    assert remedy in done.stderr


def test_the_discord_token_reaches_the_bot_and_no_host():
    objects = render(hosts={"envFromSecrets": ["kiro"]})
    assert pods(objects, "bot")[0].env["DISCORD_BOT_TOKEN"] == TOKEN
    assert pods(objects, "host")[0].env.keys() == {"KIROCORD_HOST_TOKEN", "KIRO_API_KEY"}
    host = template_of(objects, "host")
    assert "discord" not in str(host).lower()
    assert host["spec"]["automountServiceAccountToken"] is False


def test_new_aliases_restart_nothing_and_new_settings_restart_only_the_bot():
    before, aliased = render(), render(aliases='[aliases]\nfast = "*haiku*"\n')
    configured = render(bot={"config": {"discord": {"allow_dm": True}}})
    assert [key for key in before if before[key] != aliased[key]] == [("ConfigMap", "kirocord-bot")]
    assert template_of(before, "bot") != template_of(configured, "bot")
    assert template_of(before, "host") == template_of(configured, "host")
    mounts = template_of(aliased, "bot")["spec"]["containers"][0]["volumeMounts"]
    (mount,) = (each for each in mounts if each["mountPath"].startswith(CONFIG_FOLDER))
    assert "subPath" not in mount


def test_probes_and_policies_name_the_ports_that_are_listened_on(tmp_path):
    objects = render(networkPolicy={"botIngressFrom": [{"podSelector": {}}]})
    bot, host = (pods(objects, role)[0].load(tmp_path) for role in ("bot", "host"))
    for role, listen in {"bot": bot.http.listen, "host": host.host.listen}.items():
        (container,) = template_of(objects, role)["spec"]["containers"]
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        probes = (container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness"))
        assert {ports[each["httpGet"]["port"]] for each in probes} == {listen.port}
        (rule,) = objects["NetworkPolicy", f"kirocord-{role}"]["spec"]["ingress"]
        assert rule["ports"] == [{"port": listen.port}]


def test_only_the_bot_may_connect_to_a_host_and_nothing_to_the_bot():
    objects = render()
    bot, host = (objects["NetworkPolicy", f"kirocord-{role}"]["spec"] for role in ("bot", "host"))
    for role, policy in {"bot": bot, "host": host}.items():
        labels = template_of(objects, role)["metadata"]["labels"]
        assert policy["podSelector"] == {"matchLabels": labels}
        assert "Ingress" in policy["policyTypes"]
    assert [rule["from"] for rule in host["ingress"]] == [[{"podSelector": bot["podSelector"]}]]
    assert "ingress" not in bot


def test_agents_and_projects_reach_the_bot_and_the_hosts_with_the_keys_that_each_needs(tmp_path):
    objects = render(
        agent={"preset": "kiro", "isolation": "worktree"},
        agents={"claude-4.x": {"preset": "claude", "env": {"KEY": "${KIRO_API_KEY}"}}},
        projects={"api": {"setup": "npm ci", "channels": [GENERAL]}, "web": {}},
        bot={"config": {"agent": {"host_wait_seconds": 0}}},
        hosts={"envFromSecrets": ["kiro"]},
    )
    bot, host = (pods(objects, role)[0].load(tmp_path) for role in ("bot", "host"))
    assert bot.agents["claude-4.x"].urls == tuple(f"{url}/claude-4.x" for url in bot.agent.urls)
    assert (bot.agents["claude-4.x"].token, bot.agent.host_wait_seconds) == (HOST_TOKEN, 0)
    assert (bot.projects["api"].channels, bot.projects["api"].setup) == ((GENERAL,), "")
    assert host.agents["claude-4.x"].env == {"KEY": "a-key-for-kiro"}
    assert (host.agent.isolation, host.projects["api"].setup) == ("worktree", "npm ci")
    assert host.projects["web"].working_dir == "~/projects/web"
    assert pods(render(), "bot")[0].load(tmp_path).agent.host_wait_seconds == 600


def test_the_extras_go_to_their_own_role():
    extras = {
        "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy"}],
        "extraVolumes": [{"name": "cache", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "cache", "mountPath": "/cache"}],
        "serviceAccount": {"annotations": {"role": "builder"}},
    }
    objects = render(hosts=extras, bot={"serviceAccount": {"name": "mine"}})
    bot, host = (template_of(objects, role)["spec"] for role in ("bot", "host"))
    assert pods(objects, "host")[0].env["HTTPS_PROXY"] == "http://proxy"
    assert host["volumes"][-1:] == extras["extraVolumes"]
    assert host["containers"][0]["volumeMounts"][-1:] == extras["extraVolumeMounts"]
    assert "cache" not in str(bot) and "proxy" not in str(bot)
    (account,) = (each["metadata"] for key, each in objects.items() if key[0] == "ServiceAccount")
    assert (account["name"], account["annotations"]) == ("kirocord-host", {"role": "builder"})
    assert (bot["serviceAccountName"], host["serviceAccountName"]) == ("mine", "kirocord-host")


def test_the_budget_covers_the_hosts_and_the_monitor_finds_the_bot():
    usual = render()
    budget = usual["PodDisruptionBudget", "kirocord-host"]["spec"]
    assert budget["selector"]["matchLabels"] == template_of(usual, "host")["metadata"]["labels"]
    monitoring = {"enabled": True, "labels": {"release": "prometheus"}}
    other = render(hosts={"maxUnavailable": None}, serviceMonitor=monitoring)
    assert {kind for kind, _ in usual.keys() ^ other} == {"PodDisruptionBudget", "ServiceMonitor"}
    monitor, service = (other[kind, "kirocord-bot"] for kind in ("ServiceMonitor", "Service"))
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
