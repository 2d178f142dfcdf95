"""A real API server validates and stores the chart. With no node, no pod runs."""

import json
import secrets
import subprocess
from contextlib import ExitStack

import pytest

from deploy.shipped import CHART, call, helm, output
from standins.waiting import free_port, until

pytestmark = pytest.mark.target

PLACEMENT = {
    "storage": {"className": "fast"},
    "envFromSecrets": ["kiro"],
    "podAnnotations": {"team": "tools"},
    "nodeSelector": {"pool": "agents"},
    "tolerations": [{"key": "agents", "operator": "Exists"}],
}
EVERY_OPTION = {
    "image": {"repository": "kirocord", "tag": "1", "pullSecrets": ["pull"]},
    "aliases": '[aliases]\nfast = "*haiku*"\n',
    "bot": PLACEMENT,
    "hosts": PLACEMENT,
    "networkPolicy": {
        "botIngressFrom": [{"namespaceSelector": {"matchLabels": {"role": "monitoring"}}}],
        "hostEgress": [{"to": [{"ipBlock": {"cidr": "10.1.2.3/32"}}], "ports": [{"port": 22}]}],
    },
}


@pytest.fixture
async def kubeconfig(tmp_path):
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key, file = free_port(), secrets.token_hex(), tmp_path / "key", tmp_path / "kube"
    output("openssl", "genrsa", "-out", key, "2048")
    (tmp_path / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    etcd = {
        "data-dir": tmp_path / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    server = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": tmp_path,
        "token-auth-file": tmp_path / "tokens",
        "authorization-mode": "RBAC",
        "service-cluster-ip-range": "10.0.0.0/24",
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
    }
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": str(tmp_path / "apiserver.crt"),
    }
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    file.write_text(json.dumps(config))
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        for program, flags in {"etcd": etcd, "kube-apiserver": server}.items():
            argv = [program, *(f"--{name}={value}" for name, value in flags.items())]
            process = stack.enter_context(subprocess.Popen(argv, stdout=log, stderr=log))
            stack.callback(process.kill)
        await until(
            lambda: call("kubectl", "--kubeconfig", file, "get", "--raw=/readyz").stdout == "ok",
            lambda: (tmp_path / "log").read_text()[-3000:],
            90,
        )
        yield file


@pytest.mark.timeout(240)
@pytest.mark.parametrize("values", [{}, EVERY_OPTION], ids=["defaults", "every option"])
async def test_the_api_server_takes_an_install_an_upgrade_and_its_pods_as_restricted(
    kubeconfig, values
):
    kubectl = ("kubectl", "--kubeconfig", kubeconfig, "--namespace", "bots")
    output(*kubectl, "create", "namespace", "bots")
    output(*kubectl, "label", "namespace", "bots", "pod-security.kubernetes.io/enforce=restricted")
    output(*kubectl, "create", "serviceaccount", "default")

    def install(*options):
        arguments = ("upgrade", "--install", "kirocord", CHART, "--namespace", "bots", *options)
        done = helm(*arguments, values=values, kubeconfig=kubeconfig)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(output(*kubectl, "get", "statefulsets", "--output=json"))["items"]

    def admit(spec):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
        return call(*kubectl, "create", "--dry-run=server", "--filename=-", input=json.dumps(pod))

    assert [each["spec"]["replicas"] for each in install()] == [1, 2]
    upgraded = install("--set=hosts.replicas=3,image.tag=next")
    assert [each["spec"]["replicas"] for each in upgraded] == [1, 3]
    for each in upgraded:
        spec = each["spec"]["template"]["spec"]
        for claim in each["spec"]["volumeClaimTemplates"]:
            name = claim["metadata"]["name"]
            spec["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
        assert admit(spec).stderr == ""
        assert "violates PodSecurity" in admit(spec | {"securityContext": {}}).stderr
