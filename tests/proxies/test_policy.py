import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flue_client import ConfigError
from flue_client.proxies import Policy, Proxy, Rule, anthropic, check_proxies, github
from flue_client.proxies.paths import matches, normalise, spell
from flue_client.proxies.policy import METHODS, UNREADABLE, ProxyRequest, Push

paths = st.lists(st.sampled_from(["a", "b", "ab", "a.b", "[a]"]), max_size=4).map(tuple)
patterns = st.lists(st.sampled_from(["a", "b", "a.b", "[a]", "a*", "*", "**"]), max_size=4)
requests = st.builds(ProxyRequest, st.sampled_from(METHODS), paths)
rules = st.lists(
    st.builds(Rule, st.sampled_from(["*", *METHODS]), patterns.map(lambda it: "/" + "/".join(it))),
    max_size=4,
)
levels = st.sampled_from(["allow-read", "allow-all", "deny-all"])
pieces = ["/", "//", ".", "..", "%2e", "%2F", "%25", "%5C", ";", "a", "é", " ", "?", "#", "%"]
raw_paths = st.lists(st.sampled_from(pieces), max_size=10).map("".join)


@given(patterns, paths)
def test_patterns_agree_with_a_regular_expression(pattern, path):
    expression = "".join(
        "(/[^/]+)*" if part == "**" else "/" + re.escape(part).replace(r"\*", "[^/]*")
        for part in pattern
    )
    text = "".join(f"/{segment}" for segment in path)
    assert matches(pattern, path) == bool(re.fullmatch(expression, text))


@given(raw_paths)
def test_the_forwarded_path_means_what_was_judged(raw):
    try:
        path = normalise(raw)
    except ValueError:
        return
    assert normalise(spell(path)) == path
    assert not {".", ".."} & set("/".join(path).split("/"))
    assert not set("?#;\\ ") & set(spell(path))


@given(levels, rules, rules, requests)
def test_deny_then_allow_then_base(base, allow, deny, request):
    def hits(rule):
        methods = ("*", request.method, "GET" if request.method == "HEAD" else "*")
        return rule.method in methods and matches(normalise(rule.path), request.path)

    reads = request.method in ("GET", "HEAD", "OPTIONS")
    by_base = base == "allow-all" or (base == "allow-read" and reads)
    expected = not any(map(hits, deny)) and (any(map(hits, allow)) or by_base)
    assert Policy(base, allow, deny).decide(request).allowed == expected


@given(st.sampled_from(METHODS), raw_paths)
def test_the_rule_that_a_refusal_names_allows_the_request(method, raw):
    try:
        request = ProxyRequest(method, normalise(raw))
    except ValueError:
        return
    assert Policy("deny-all", [eval(request.allowing_rule())]).decide(request).allowed


@given(
    levels, rules, st.sampled_from([Push("refs/heads/a", True), Push("refs/heads/a", False, True)])
)
def test_no_level_or_path_rule_deletes_a_branch_or_moves_the_default(base, allow, push):
    assert not Policy(base, allow).decide(ProxyRequest("POST", ("a",), push=push)).allowed


@pytest.mark.parametrize("path", ["/admin/users", "/ADMIN/users", "/admin%2Fusers", "/%61dmin"])
def test_a_deny_rule_holds_however_a_server_reads_the_path(path):
    assert (
        not Policy(deny=[{"path": "/admin/**"}])
        .decide(ProxyRequest("GET", normalise(path)))
        .allowed
    )


@pytest.mark.parametrize("body", [UNREADABLE, None, []])
def test_a_body_check_in_doubt_refuses(body):
    rule, request = Rule(body=lambda body: body["ok"]), ProxyRequest("POST", (), body)
    assert not Policy("deny-all", allow=[rule]).decide(request).allowed
    assert not Policy("allow-all", deny=[rule]).decide(request).allowed


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("allow-reads", "did you mean 'allow-read'"),
        ({"base": None}, "no policy level None"),
        ({"alow": []}, "did you mean 'allow'"),
        ({"allow": {"method": "GET"}}, "must be a list"),
        ({"allow": ["GET /"]}, "is a dict or a Rule"),
        ({"allow": [{"limits": 1}]}, "did you mean 'limit'"),
        ({"allow": [{"method": "PSOT"}]}, "did you mean 'POST'"),
        ({"allow": [{"method": []}]}, "is empty"),
        ({"allow": [{"path": "repos"}]}, "must start with /"),
        ({"allow": [{"limit": 0}]}, "from 1 up"),
        ({"allow": [{"limit": "1"}]}, "from 1 up"),
        ({"allow": [{"body": "text"}]}, "a dict or a function"),
        ({"allow": [{"delete": True}]}, "goes with `push`"),
        ({"allow": [{"push": "a", "method": "POST"}]}, "does not go with"),
        ({"deny": [{"limit": 1}]}, "only allow rules"),
        (["allow-read"], "is a dict or a Policy"),
    ],
)
def test_a_bad_policy_is_an_error_that_names_the_cause(policy, message):
    with pytest.raises(ConfigError, match=message):
        github(policy)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (github, "must be a list or a dict"),
        (lambda: [github], "holds a function"),
        (lambda: [github(), github()], "two proxies named 'github'"),
        (lambda: [anthropic(api_key="")], "is empty"),
        (lambda: [Proxy("a b", "https://example.com")], "needs a name"),
        (lambda: [Proxy("a", "example.com")], "needs a target"),
        (lambda: [Proxy("a", "https://example.com", {"X-Key": None})], "text for 'X-Key'"),
        (lambda: [Proxy("a", "https://example.com", {"X-Key": "a\nb"})], "one line"),
    ],
)
def test_a_bad_declaration_is_an_error_that_names_the_cause(declare, message):
    with pytest.raises(ConfigError, match=message):
        check_proxies(declare(), [])


def test_a_declaration_does_not_show_its_secret():
    secret = "made-up-Secret"
    declared = {"hub": github(token=secret), "a": Proxy("b", "https://example.com", {"K": secret})}
    check_proxies(declared, [])
    assert secret not in repr(declared)
