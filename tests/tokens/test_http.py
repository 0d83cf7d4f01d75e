import datetime
import ipaddress
import socket
import ssl
import threading
import traceback

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from subactid_mcp.tokens.http import MAX_ANSWER_BYTES, JsonClient, Unavailable
from tests.tokens.support import INTROSPECT, KEYS, ScriptedPlane, outcome, raw, refusal, reply

OK = b"HTTP/1.1 200 OK\r\n"
YES = b'{"active": true}'
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
# Each would be a yes after two seconds, and no single read waits long.
TRICKLES = {
    "headers": raw(OK, b"X-Slow: " + b"x" * 100 + b"\r\n\r\n" + YES),
    "body": raw(OK + b"Content-Length: 116\r\n\r\n", b" " * 100 + YES),
    "after a whole yes": raw(OK + b"\r\n" + YES, b" " * 100),
    "chunk size": raw(CHUNKED, b"0" * 100 + b"10\r\n" + YES + b"\r\n0\r\n\r\n"),
}


def ask(scripted, timeout_ms=10_000):
    return JsonClient(scripted.issuer, timeout_ms).request("POST", scripted.issuer + INTROSPECT)


@pytest.mark.parametrize("trickle", TRICKLES.values(), ids=TRICKLES)
def test_the_deadline_ends_a_trickling_answer_and_its_connection(scripted, trickle):
    hung_up = threading.Event()

    def answer(request):
        try:
            trickle(request)
        except ConnectionError:
            hung_up.set()

    scripted.routes[INTROSPECT] = answer
    with pytest.raises(Unavailable, match="within 150 ms"):
        ask(scripted, 150)
    assert hung_up.wait(5)


def test_the_deadline_covers_name_resolution(scripted, monkeypatch):
    release, resolve = threading.Event(), socket.getaddrinfo
    resolved = []

    def stall(*args):
        release.wait(5)
        resolved.append(args)
        return resolve(*args)

    monkeypatch.setattr(socket, "getaddrinfo", stall)
    with pytest.raises(Unavailable, match="within 50 ms"):
        ask(scripted, 50)
    assert not resolved
    release.set()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(YES, 500), "HTTP 500"),
        (reply(YES, 302, {"Location": KEYS}), "redirects are not followed"),
        (reply(YES, 307, {"Location": KEYS}), "redirects are not followed"),
        (reply(b""), "not JSON"),
        (reply(b"<html>"), "not JSON"),
        (reply(b"\xff"), "not JSON"),
        (reply(b"[" * 100_000), "not JSON"),
        (reply(YES.ljust(MAX_ANSWER_BYTES + 1)), "over 1048576 bytes"),
        (raw(OK + b"\r\n" + YES.ljust(2 * MAX_ANSWER_BYTES)), "over 1048576 bytes"),
        (raw(OK + b"Content-Length: 99\r\n\r\n" + YES), "not valid HTTP"),
        (raw(CHUNKED + b"10\r\n" + YES + b"\r\n"), "not valid HTTP"),
        (raw(b"rubbish\r\n"), "not valid HTTP"),
        (raw(b""), "closed connection"),
    ],
)
def test_a_bad_answer_is_named_and_not_asked_for_again(scripted, answer, cause):
    scripted.routes[INTROSPECT] = answer
    with pytest.raises(Unavailable, match=cause):
        ask(scripted)
    assert len(scripted.seen) == 1


def test_an_answer_at_the_size_limit_is_read(scripted):
    scripted.routes[INTROSPECT] = reply(YES.ljust(MAX_ANSWER_BYTES))
    assert ask(scripted).document == {"active": True}


def test_a_connection_is_kept_and_its_loss_is_survived(scripted):
    verifier, token = scripted.verifier(), scripted.mint()
    caller = verifier.verify(token)
    verifier.introspect(token, caller)
    assert scripted.connections == 1
    scripted.server.drop_connections()
    verifier.introspect(token, caller)
    assert scripted.connections == 2
    # This time the server hangs up just as the request arrives.
    answers = iter([raw(b""), reply(YES)])
    scripted.routes[INTROSPECT] = lambda request: next(answers)(request)
    verifier.introspect(token, caller)
    assert scripted.connections == 3


def test_no_cookie_netrc_or_plain_proxy_is_used(scripted, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login name password word")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", scripted.issuer)
    monkeypatch.setenv("no_proxy", "")
    scripted.discover(headers={"Set-Cookie": "session=1; Path=/"})
    verifier, token = scripted.verifier(), scripted.mint()
    verifier.introspect(token, verifier.verify(token))
    path, headers, body = scripted.seen[-1]
    assert (path, body) == (INTROSPECT, f"token={token}".encode())
    assert headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert (headers["Cookie"], headers["Authorization"]) == (None, None)


@pytest.mark.parametrize("before", [b"", OK + b"\r\n", CHUNKED])
def test_a_token_that_is_echoed_back_reaches_no_log_or_traceback(scripted, caplog, before):
    scripted.routes[INTROSPECT] = lambda request: raw(before + request.body + b"\r\n")(request)
    verifier, token = scripted.verifier(), scripted.mint()
    refused = refusal(verifier.introspect, token, verifier.verify(token))
    assert "could not be introspected" in caplog.text
    shown = caplog.text + refused.description + "".join(traceback.format_exception(refused))
    assert token[:40] not in shown


@pytest.fixture
def over_tls(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "tls.pem").write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.pem")
    scripted = ScriptedPlane(tls=context)
    yield scripted
    scripted.stop()


def test_tls_is_verified_kept_alive_and_under_the_deadline(over_tls, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert outcome(over_tls.verifier(), over_tls.mint()) == "keys_unavailable"
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "tls.pem"))
    assert outcome(over_tls.verifier(), over_tls.mint()) == "allowed"
    assert over_tls.connections == 1
    over_tls.routes[INTROSPECT] = TRICKLES["headers"]
    with pytest.raises(Unavailable, match="within 150 ms"):
        ask(over_tls, 150)
