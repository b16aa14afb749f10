import socket
import subprocess

from tests.support.dialects import provider_config


def config_for(provider, server=""):
    prices = '[models."openai-chat/m"]\ninput_per_million = 1.0\noutput_per_million = 4.0\n'
    return f"{provider_config(provider.url)}{prices}[server]\n{server}\n"


def refuses(port):
    try:
        socket.create_connection(("127.0.0.1", port), 10).close()
    except ConnectionRefusedError:
        return True
    return False


def certificate(folder, name="cert"):
    """Self-signed, for loopback and for a name that only a proxy knows."""
    chain, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:provider.invalid"
    subprocess.run(
        ["openssl", *options.split(), names, "-subj", f"/CN={name}", "-out", chain, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return chain, key
