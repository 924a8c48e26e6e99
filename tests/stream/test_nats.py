"""nats:// against a real server."""

import base64
import binascii
import collections
import json
import os
import pathlib
import shutil
import signal
import time

import pytest

from support.live import wait_until
from support.product import UNSPOOL, info, jsonl, run, tool, unspool
from support.streams import finish, numbers, span

STORED = ("--since", "all", "--until", "now")


def publish(stage, server, *steps, host="made-up"):
    source = stage.source(f"host={host}", server.url)
    source.do(*steps)
    source.end()


def wait_until_stored(server, source):
    """Sends a probe, which is the last of its batch, and waits for the server to have it."""
    def probes():
        subjects = server.stream()["state"].get("subjects") or {}
        return subjects.get("profiles.made-up.probes", 0)

    source.do("settle")
    before = probes()
    source.do("probes 1", "flush")
    wait_until(lambda: probes() > before)


def hosts(path):
    return collections.Counter(sample["host"] for sample in jsonl(path))


def test_the_library_is_not_loaded_at_start():
    libraries = run("ldd", UNSPOOL).stdout
    assert "libc.so" in libraries and "libnats" not in libraries


def test_subjects_hosts_streams_and_times(stage):
    server = stage.server()
    publish(stage, server, "samples 100", "probes 50", host="east.example")
    time.sleep(1.05)
    between = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    publish(stage, server, "samples 200", host="west")
    assert {subject.split(".", 1)[1] for subject in server.stream()["state"]["subjects"]} == {
        "east_example.probes",
        *(f"{host}.{stream}" for host in ("east_example", "west")
          for stream in ("catalog", "symbols", "samples", "end")),
    }
    assert "error" not in server.request("profiles.west.samples", "a stranger's message")
    for arguments, expected in [
        (["--since", "1h"], {"east.example": 150, "west": 200}),
        (["--since", between], {"west": 200}),
        ([*STORED, "--from", "east.example"], {"east.example": 150}),
        ([*STORED, "--from", "west", "--from", "north"], {"west": 200}),
        ([*STORED, "--streams", "probes"], {"east.example": 50}),
    ]:
        unspool("subscribe", server.url, *arguments, "-o", "copy")
        assert hosts("copy") == expected
    unspool("subscribe", server.url, "--until", "now", "-o", "copy")
    assert info("copy")["samples"] == 0


def test_a_late_joiner_gets_names_and_unfinished_segments(stage):
    server = stage.server()
    source = stage.source("file", server.url)
    source.do("samples 149", "rotate", "settle", "samples 100")
    wait_until_stored(server, source)
    subscriber = stage.subscribe(server.url, "copy")
    source.do("samples 50")
    source.end()
    finish(subscriber)
    received = numbers("copy")
    assert received == span(received[0], 300) and 149 < received[0] <= 251
    assert info("copy")["lost"] == 0


@pytest.mark.parametrize("limited", ["server", "stream"])
def test_chunks_are_split_to_fit(stage, limited):
    server = stage.server("max_payload: 4096" if limited == "server" else "")
    config = {"name": "OURS", "subjects": ["profiles.>"]}
    config["max_msg_size"] = 3000 if limited == "stream" else -1
    assert "error" not in server.request("$JS.API.STREAM.CREATE.OURS", json.dumps(config))
    publish(stage, server, "samples 10000")
    assert server.stream("OURS")["state"]["messages"] > 12
    unspool("subscribe", server.url, *STORED, "-o", "copy")
    assert numbers("copy") == span(1, 10000)


def test_three_publishers_through_a_killed_server(stage):
    server = stage.server("max_payload: 8192")
    subscriber = stage.subscribe(server.url, "copy")
    sources = {host: stage.source(f"host={host}", host, server.url) for host in "abc"}

    def produce():
        for index, source in enumerate(sources.values()):
            source.do(f"samples {1000 + index}", "flush", "probes 1000", "settle")

    for _ in range(2):
        produce()
        server.kill()
        produce()
        wait_until(lambda: sources["a"].status()[server.url].state == "retrying")
        server.start()
    produce()
    for source in sources.values():
        source.end()
    finish(subscriber)
    assert hosts("copy") == {host: info(host)["samples"] for host in "abc"}
    assert info("copy")["lost"] == 0 and info("a")["samples"] == 10000
    assert "will keep trying" in sources["a"].notices[0]


def test_a_long_outage_is_a_counted_gap(stage):
    server = stage.server()
    source = stage.source("backlog=16K", "file", server.url)
    server.kill()
    source.do("samples 100", "flush")
    wait_until(lambda: source.status()[server.url].state == "retrying")
    source.do(*["samples 1000", "settle"] * 10)
    assert source.status()[server.url].backlog < 32 << 10
    server.start()
    wait_until(lambda: source.status()[server.url].backlog == 0)
    source.do("samples 100")
    source.end()
    unspool("subscribe", server.url, *STORED, "-o", "copy")
    received = numbers("copy")
    assert received[-100:] == span(10101, 10200)
    assert 0 < info("copy")["lost"] == 10200 - len(received)


@pytest.mark.parametrize("loss", ["purged", "store deleted"])
def test_what_the_server_lost_is_counted(stage, loss):
    server = stage.server()
    subscriber = stage.subscribe(server.url, "copy")
    source = stage.source("file", server.url)
    source.do("samples 49")
    wait_until_stored(server, source)
    wait_until(lambda: info("copy", status=None)["samples"] == 50)
    subscriber.send_signal(signal.SIGSTOP)
    server.kill()
    server.start()
    source.do("samples 19")
    wait_until_stored(server, source)
    if loss == "purged":
        assert server.request("$JS.API.STREAM.PURGE.unspool_profiles")["success"]
    else:
        server.kill()
        shutil.rmtree("store")
        server.start()
    source.do("rotate", "samples 30")
    source.end()
    subscriber.send_signal(signal.SIGCONT)
    finish(subscriber)
    assert numbers("copy") == span(1, 50) + span(71, 100) and info("copy")["lost"] == 20


@pytest.mark.unsanitized
def test_a_server_that_stays_away_fails_only_its_destination(stage):
    server = stage.server()
    source = stage.source("file", server.url)
    server.kill()
    source.do("samples 100")
    assert "lacks 100 samples" in source.end(status=1)
    assert numbers("file") == span(1, 100)


def test_bad_addresses_and_servers(stage):
    def refusal(url):
        return run(tool("stream_source"), "file", url, status=1).stderr

    server = stage.server(jetstream=False)
    assert "start nats-server with -js" in refusal(server.url)
    for url in server.url + ".*", server.url + ".", server.url.rsplit("/", 1)[0], "nats:///x":
        assert "is not nats://HOST[:PORT]/SUBJECT" in refusal(url)
    server.kill()
    assert "check that a NATS server runs there" in refusal(server.url)
    assert not os.path.exists("file")


def round_trip(stage, url, *flags):
    source = stage.source("file")
    source.do("samples 100")
    source.end()
    said = unspool("merge", "file", "-o", url, *flags).stderr
    said += unspool("subscribe", url, *STORED, *flags, "-o", "copy").stderr
    assert numbers("copy") == span(1, 100)
    return said


def test_a_password_is_used_and_never_shown(stage):
    server = stage.server("authorization { user: me, password: sesame }")
    assert "sesame" not in round_trip(stage, server.url.replace("//", "//me:sesame@"))
    said = unspool("subscribe", server.url.replace("//", "//me:barley@"), status=1).stderr
    assert "password" in said and "barley" not in said


def make_certificate(name, host):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", f"/CN={name}", "-addext", f"subjectAltName={host}",
        "-keyout", f"{name}.key", "-out", f"{name}.pem")


@pytest.mark.parametrize("host", ["DNS:localhost", "IP:127.0.0.1"])
def test_tls_checks_both_sides(stage, host):
    make_certificate("server", host)
    make_certificate("client", "DNS:client")
    server = stage.server(
        'tls { cert_file: "server.pem", key_file: "server.key", ca_file: "client.pem", '
        "verify: true, timeout: 30 }"
    )
    urls = [server.url.replace("127.0.0.1", "localhost"), server.url]
    url, misnamed = urls if "DNS" in host else reversed(urls)
    trust, own = ["--nats-ca", "server.pem"], ["--nats-cert=client.pem", "--nats-key=client.key"]
    round_trip(stage, url, *trust, *own)
    for arguments in [url], [url, *own], [url, *trust], [misnamed, *trust, *own]:
        said = unspool("subscribe", *arguments, "--until", "now", status=1).stderr
        assert "cannot connect" in said


def test_tls_is_not_given_up_silently(stage):
    url = stage.server().url
    assert "cannot connect" in unspool("subscribe", url, "--nats-tls", status=1).stderr


class Key:
    """An NKey: an Ed25519 key, spelled with a kind and a checksum."""

    def __init__(self, letter):
        self.path, kind = f"{letter}.key", (ord(letter) - ord("A")) << 3
        run("openssl", "genpkey", "-algorithm", "ed25519", "-out", self.path)
        export = ["openssl", "pkey", "-in", self.path, "-outform", "DER"]
        secret = run(*export, text=False).stdout[-32:]
        public = run(*export, "-pubout", text=False).stdout[-32:]
        self.public = self.spell(bytes([kind]) + public)
        self.seed = self.spell(bytes([18 << 3 | kind >> 5, (kind & 31) << 3]) + secret)

    @staticmethod
    def spell(data):
        checksum = binascii.crc_hqx(data, 0).to_bytes(2, "little")
        return base64.b32encode(data + checksum).decode().rstrip("=")

    def vouch_for(self, subject, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data).decode().rstrip("=")

        body = {"iss": self.public, "sub": subject.public, "nats": {"version": 2, **claims}}
        parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body
        text = ".".join(encode(json.dumps(part).encode()) for part in parts)
        pathlib.Path("claims").write_text(text)
        sign = ["openssl", "pkeyutl", "-sign", "-inkey", self.path, "-rawin", "-in", "claims"]
        return text + "." + encode(run(*sign, text=False).stdout)


def test_a_credentials_file(stage):
    operator, system, account, user = map(Key, "OAAU")
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = {**unlimited, **dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)}
    server = stage.server(f"""
        operator: "{operator.vouch_for(operator, type="operator")}"
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload {{
            {system.public}: "{operator.vouch_for(system, type="account")}"
            {account.public}: "{operator.vouch_for(account, type="account", limits=limits)}"
        }}
    """)
    sections = {
        "NATS USER JWT": account.vouch_for(user, type="user", **unlimited),
        "USER NKEY SEED": user.seed,
    }
    pathlib.Path("user.creds").write_text("".join(
        f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n"
        for name, text in sections.items()
    ))
    round_trip(stage, server.url, "--nats-creds", "user.creds")
    assert "--nats-creds" in unspool("subscribe", server.url, status=1).stderr
    said = unspool("subscribe", server.url, "--nats-creds", "absent", status=1).stderr
    assert "cannot read --nats-creds absent" in said
