"""Which files hold secrets: by their names in a project, and by their places in a home folder."""

import re
from fnmatch import translate

_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *("*.pem", "*.key", "*.ppk", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx"),
    *("credentials", ".credentials", "*credentials.json", "credentials.toml", "credentials.y*ml"),
    *("secrets.json", "secrets.toml", "secrets.y*ml", "client_secret*.json"),
    *("service?account*.json", "*.tfstate", "kubeconfig"),
    *(".netrc", "_netrc", ".git-credentials", ".pgpass", ".htpasswd", ".pypirc", ".npmrc"),
)
_EXAMPLES = ("*.example", "*.sample", "*.template", "*.dist", "example.env", "sample.env")
_SECRET = re.compile("|".join(map(translate, _NAMES)), re.IGNORECASE)
_EXAMPLE = re.compile("|".join(map(translate, _EXAMPLES)), re.IGNORECASE)

_IN_HOME = (
    *(".ssh", ".gnupg", ".password-store", ".netrc", ".git-credentials"),
    *(".aws", ".azure", ".kube", ".oci", ".docker/config.json", ".vault-token"),
    *(".terraform.d/credentials.tfrc.json", ".pypirc", ".cargo/credentials.toml"),
    *(".pgpass", ".my.cnf", ".history", ".sh_history", ".ash_history"),
    *(".bash_history", ".zsh_history", ".zhistory", ".histfile", ".python_history"),
    *(".node_repl_history", ".psql_history", ".mysql_history", ".sqlite_history"),
)
_IN_CONFIG = ("git/credentials", "gh", "glab-cli", "gcloud", "doctl", "rclone", "sops")
_IN_DATA = ("fish/fish_history", "atuin", "keyrings")

# The user's own secrets, as templates of paths. One with an unset variable is left out.
PERSONAL_SECRETS = (
    *(f"$HOME/{each}" for each in _IN_HOME),
    *(f"$XDG_CONFIG_HOME/{each}" for each in _IN_CONFIG),
    *(f"$XDG_DATA_HOME/{each}" for each in _IN_DATA),
    *("$GNUPGHOME", "$GH_CONFIG_DIR", "$CLOUDSDK_CONFIG", "$AWS_SHARED_CREDENTIALS_FILE"),
    *("$KUBECONFIG", "$NETRC", "$HISTFILE"),
)


def is_named_like_a_secret(path: str) -> bool:
    """Whether a file has the name of an `.env`, a private key or stored credentials."""
    name = path.rpartition("/")[2]
    return bool(_SECRET.match(name)) and not _EXAMPLE.match(name)
