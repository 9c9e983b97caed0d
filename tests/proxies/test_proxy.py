"""`Proxy`, between curl in the sandbox and a service on loopback."""

import asyncio
import base64
import gzip
import hashlib
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flue_client.events import Note
from flue_client.proxies import Proxy
from flue_client.proxies.upstream import Mask
from flue_client.testing.http import Response

SECRET = "made-up/Secret+1234"


@pytest.fixture
def tracker(service):
    def tracker(policy="allow-read", **options):
        options.setdefault("headers", {"Authorization": f"Bearer {SECRET}"})
        return Proxy("tracker", f"{service.url}/v2", policy=policy, **options)

    return tracker


async def test_the_credential_is_added_outside_the_sandbox(service, tracker, proxied):
    async with proxied(tracker(env={"TRACKER_API": "{url}/items"})) as run:
        assert await run.curl("\"$TRACKER_API/?q=a%20b\" -H 'Authorization: Bearer mine'") == (
            200,
            '{"served": 1}',
        )
        assert SECRET not in await run.ok("env")
    (request,) = service.requests
    assert (request.path, request.query) == ("/v2/items/", {"q": "a b"})
    assert request.headers.get_all("Authorization") == [f"Bearer {SECRET}"]


async def test_a_refusal_is_a_403_that_names_request_and_rule(service, tracker, proxied):
    async with proxied(tracker()) as run:
        status, body = await run.curl("-X DELETE $TRACKER_URL/items/1")
    assert (status, service.requests) == (403, [])
    assert json.loads(body)["message"] == (
        "flue refused DELETE /items/1: no rule allows it. To allow it, add "
        '{"method": "DELETE", "path": "/items/1"} to the allow rules of the tracker proxy.'
    )
    assert [event.request for event in run.refused] == ["DELETE /items/1"]


async def test_the_path_that_is_judged_is_the_one_forwarded(service, tracker, proxied):
    expected = {
        "/open/../admin": 403,
        "/open/%2e%2e/admin": 403,
        "/open/a%2Fb": 403,
        "/open/..%2Fadmin": 400,
        "/open/..;/admin": 400,
        "/open/a%00": 400,
        "/open/%ff": 400,
        "/../../open//./%61": 200,
    }
    async with proxied(tracker({"base": "deny-all", "allow": [{"path": "/open/*"}]})) as run:
        assert {it: (await run.curl(f'"$TRACKER_URL{it}"'))[0] for it in expected} == expected
    assert [request.path for request in service.requests] == ["/v2/open/a"]


async def test_headers_cannot_reroute_a_request(service, tracker, proxied):
    names = ["X-HTTP-Method-Override", "X_HTTP_Method", "X-Original-URL", "X-Forwarded-Host"]
    async with proxied(tracker()) as run:
        await run.curl("$TRACKER_URL " + " ".join(f"-H '{it}: evil'" for it in [*names, "Host"]))
    assert "evil" not in str(service.requests[0].headers)


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_limit_holds_under_concurrent_requests(service, tracker, proxied, method):
    async with proxied(tracker({"allow": [{"method": method, "limit": 3}]})) as run:
        await run.ok(f'curl -s --parallel --parallel-immediate -X {method} "$TRACKER_URL/[1-30]"')
    assert (len(service.requests), len(run.refused)) == (3, 27)


async def test_a_body_check(service, tracker, proxied):
    rule = {"method": "POST", "body": lambda body: body["channel"] == "bots"}
    expected = {
        '{"channel": "all"}': 403,
        '{"channel": "all", "channel": "bots"}': 403,
        "channel=bots": 403,
        "[]": 403,
        '{"channel": "bots"}': 200,
    }
    async with proxied(tracker({"allow": [rule]})) as run:
        for body, status in expected.items():
            assert (await run.curl("$TRACKER_URL -d @-", stdin=body))[0] == status, body
    assert [it.headers["Content-Type"] for it in service.requests] == ["application/json"]


async def test_the_credential_never_follows_a_redirect(service, elsewhere, tracker, proxied):
    targets = {"/v2/out": f"{elsewhere.url}/", "/v2/in": "/v2/admin"}
    service.reply = lambda request: Response(307, headers={"Location": targets[request.path]})
    async with proxied(tracker({"deny": [{"path": "/admin"}]})) as run:
        status, head = await run.curl("-i $TRACKER_URL/out")
        assert (status, elsewhere.url in head) == (307, True)
        assert (await run.curl("-L $TRACKER_URL/in"))[0] == 403
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    "header",
    [
        f"Bearer {SECRET}",
        f"session={SECRET}; theme=dark",
        "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode(),
    ],
)
async def test_the_credential_never_appears_in_a_reply(service, tracker, proxied, header):
    replies = [
        Response(200, [f"a {SECRET[:7]}".encode(), f"{SECRET[7:]} z".encode()], {"X-Echo": SECRET}),
        Response(200, gzip.compress(f"a {SECRET} z".encode()), {"Content-Encoding": "gzip"}),
    ]
    service.reply = lambda request: replies.pop()
    async with proxied(tracker("allow-all", headers={"X-Auth": header})) as run:
        for method in ("POST", "GET"):
            _, reply = await run.curl(f"-i -X {method} $TRACKER_URL")
            assert reply.endswith(f"a {'*' * len(SECRET)} z")
            assert SECRET not in reply


@given(st.lists(st.sampled_from([b"abab", b"ab", b"a", b"b", b"c", b"-"])))
def test_a_secret_is_masked_however_the_stream_is_cut(pieces):
    async def masked():
        async def chunks():
            for piece in pieces:
                yield piece

        return b"".join([chunk async for chunk in Mask(["ababc"]).stream(chunks())])

    assert asyncio.run(masked()) == b"".join(pieces).replace(b"ababc", b"*****")


async def test_a_reply_streams(service, tracker, proxied):
    first_part_arrived = threading.Event()

    def parts():
        yield b"one\n"
        yield b"two\n" if first_part_arrived.wait(20) else b"late\n"

    def reply(request):
        if request.path == "/v2/seen":
            first_part_arrived.set()
        return Response(200, parts() if request.path == "/v2/events" else b"")

    service.reply = reply
    async with proxied(tracker()) as run:
        script = "curl -sN $TRACKER_URL/events | { read line; curl -s $TRACKER_URL/seen; cat; }"
        assert await run.ok(script) == "two"


async def test_a_large_upload_arrives_whole(service, tracker, proxied):
    script = (
        "head -c 5000000 /dev/urandom > /tmp/f; curl -so /dev/null -T - $TRACKER_URL/f < /tmp/f"
    )
    async with proxied(tracker("allow-all")) as run:
        digest = (await run.ok(f"{script}; sha256sum /tmp/f")).split()[0]
    assert hashlib.sha256(service.requests[0].body).hexdigest() == digest
    assert run.gate.writes[0].details == {"sha256": digest}


async def test_half_a_reply_does_not_pass_for_a_whole_one(service, tracker, proxied):
    def parts():
        yield b"half"
        raise ConnectionAbortedError

    service.reply = lambda request: Response(200, parts())
    async with proxied(tracker()) as run:
        assert "curl: (18)" in await run.fails("curl -fsS $TRACKER_URL")  # A partial transfer.


async def test_a_dry_run_reads_but_does_not_write(service, tracker, proxied):
    async with proxied(tracker("allow-all"), dry_run=True) as run:
        await run.curl("$TRACKER_URL/items")
        assert await run.curl("""$TRACKER_URL/items -d '{"a": 1}'""") == (200, "{}")
    assert [request.method for request in service.requests] == ["GET"]
    assert run.gate.writes[0].details == {"json": {"a": 1}}


async def test_a_resume_repeats_only_the_write_that_failed(service, tracker, proxied):
    service.reply = lambda request: Response(201 if "good" in request.path else 503, b"made")
    requests = ("-d 1 $TRACKER_URL/good", "-d 1 $TRACKER_URL/bad")
    earlier = None
    for _ in range(2):
        async with proxied(tracker("allow-all"), after=earlier) as earlier:
            assert [await earlier.curl(it) for it in requests] == [(201, "made"), (503, "made")]
    assert [request.path for request in service.requests] == ["/v2/good", "/v2/bad", "/v2/bad"]


async def test_a_caller_needs_the_key_of_the_run(service, tracker, proxied):
    async with proxied(tracker()) as run:
        assert (await run.curl("${TRACKER_URL%/*}/items"))[0] == 403
    assert service.requests == []


async def test_a_service_that_is_down_is_a_502(service, tracker, proxied):
    def hang_up(request):
        raise ConnectionAbortedError

    service.reply = hang_up
    async with proxied(tracker()) as run:
        status, body = await run.curl("$TRACKER_URL")
    assert (status, "could not be reached" in body) == (502, True)


async def test_a_malformed_request_is_not_logged(tracker, proxied, caplog, capfd):
    async with proxied(tracker()) as run:
        assert (await run.curl("-H 'Bad header: ##[error]' $TRACKER_URL"))[0] == 400
    assert (caplog.text, capfd.readouterr().err) == ("", "")


async def test_a_write_that_cannot_be_recorded_is_not_made(service, tracker, proxied):
    def journal(event):
        if not isinstance(event, Note):
            raise OSError("No space left on device")

    async with proxied(tracker("allow-all")) as run:
        with run.events.listening(journal):
            status, body = await run.curl("-d 1 $TRACKER_URL")
    assert (status, service.requests) == (500, [])
    assert "No space left" in body
    assert "No space left" in run.seen[-1].text
