"""Models that are named by a URL. Every host is one local server, so no request goes further."""

import re
import socket
import threading

import pytest
from file_server import FileServer, Handler, serve_repository
from ggjt_files import llama, write_ggjt
from gguf import GGMLQuantizationType as Type
from machines import write_profile
from model_files import ATTENTION, array, pair, raw_file, small_llama, string, tensor, write_model

pytestmark = pytest.mark.sanitized
HUB_NAME = "hf:owner/repo/model.gguf"
SETTINGS = ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HOME", "HF_ENDPOINT", "MODEL_ENDPOINT"]
SETTINGS += ["NO_PROXY", "no_proxy"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    write_model(tmp_path / "model.gguf", small_llama(), ATTENTION)
    with FileServer(tmp_path) as started:
        for name in SETTINGS:
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", started.url)
        monkeypatch.setenv("http_proxy", started.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(started.certificates))
        yield started
        started.shutdown()


def write_long_header(path):
    """3 MiB of words, an array to jump over, and 32 MiB of weights."""
    words = pair(b"tokens", 9, array(8, 100_000, string(b"w" * 24) * 100_000))
    scores = pair(b"scores", 9, array(6, 500_000, bytes(2_000_000)))
    with path.open("wb") as file:
        file.write(raw_file([words, scores], [tensor(b"output.weight", [4096, 2048])]))
        file.truncate(file.tell() + 2**25)


@pytest.mark.parametrize(
    "answer",
    [Handler.send_range, Handler.send_whole, lambda handler: handler.send_range(most=300_001)],
    ids=["ranges", "ignores ranges", "short ranges"],
)
def test_a_long_header_reads_as_the_file_does(tunemul, server, answer):
    write_long_header(server.folder / "long.gguf")
    server.answer = answer
    assert tunemul.json("inspect", f"{server.url}/long.gguf") == tunemul.json(
        "inspect", "long.gguf"
    )
    if answer == Handler.send_range:
        assert len(server.requests) <= 4
        assert sum(request.sent for request in server.requests) < 2**24


def test_ggjt_leaves_the_weights_between_its_headers(tunemul, server):
    write_ggjt(
        server.folder / "old.bin", llama(Type.F32, width=2048, feed_forward=2048), width=2048
    )
    assert tunemul.json("inspect", f"{server.url}/old.bin") == tunemul.json("inspect", "old.bin")
    assert sum(request.sent for request in server.requests) < 2**23


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("hf:owner/repo/a b#ü%20.gguf", "/owner/repo/resolve/main/a%20b%23%c3%bc%2520.gguf"),
        ("hf:o/r/model.gguf \r", "/o/r/resolve/main/model.gguf"),
        ("https://cdn.example/model.gguf?x \r", "/model.gguf?x"),
        ("hf:o/r@refs%2Fpr%2F1/model.gguf", "/o/r/resolve/refs%2fpr%2f1/model.gguf"),
        ("HF://owner/repo/q4/model.gguf", "/owner/repo/resolve/main/q4/model.gguf"),
        ("https://huggingface.co/o/r/blob/v2/model.gguf?x=1", "/o/r/resolve/v2/model.gguf?x=1"),
        ("https://cdn.example/o/r/blob/v2/model.gguf", "/o/r/blob/v2/model.gguf"),
        ("https://cdn.example/a b%23ü%2520.gguf", "/a%20b%23%c3%bc%2520.gguf"),
    ],
)
def test_names_as_users_type_them(tunemul, server, name, path):
    (server.folder / "a b#ü%20.gguf").symlink_to("model.gguf")
    assert tunemul.json("inspect", name) == tunemul.json("inspect", "model.gguf")
    assert [request.path.lower() for request in server.requests] == [path]


@pytest.mark.parametrize("form", ["hf:o/r/{}", "https://cdn.example/{}?download=true"])
def test_every_shard_is_read(tunemul, server, form):
    write_model(server.folder / "split.gguf", small_llama(), ATTENTION, split_max_tensors=4)
    second, last = "split-00002-of-00003.gguf", "split-00003-of-00003.gguf"
    assert tunemul.json("inspect", form.format(second)) == tunemul.json("inspect", second)
    (server.folder / last).unlink()
    assert f"{form.format(last).partition('?')[0]}: the server answered 404" in tunemul.error(
        "inspect", form.format(second)
    )


def test_commands_that_need_only_the_header(tunemul, server):
    assert tunemul.json("show", HUB_NAME) == tunemul.json("show", "model.gguf")
    flags = ["--profile", write_profile(server.folder / "profile.json")]
    remote, local = (tunemul.json("predict", name, *flags) for name in [HUB_NAME, "model.gguf"])
    assert remote == local | {"model": HUB_NAME}
    (node,) = tunemul.json("profile", HUB_NAME, "--probe", "model", "--passes", "1")["nodes"]
    assert node["model"]["parameters"] == tunemul.json("inspect", "model.gguf")["parameters"]
    assert len(server.requests) == 3


def test_a_password_and_a_query_are_sent_and_never_shown(tunemul, server):
    query = "?signature=" + "secret" * 999
    profile = ["--profile", write_profile(server.folder / "profile.json")]
    url = "https://me:secret@cdn.example/{}.gguf" + query
    tunemul("report", url.format("model"), *profile, "--save", "page.html")
    (request,) = server.requests
    assert (request.path, request.authorization) == (f"/model.gguf{query}", "Basic bWU6c2VjcmV0")
    page = (server.folder / "page.html").read_text()
    assert "https://cdn.example/model.gguf" in page and "secret" not in page
    message = tunemul.error("inspect", url.format("absent"))
    assert "https://cdn.example/absent.gguf: the server answered 404" in message


@pytest.mark.parametrize("target", ["cdn.example", "huggingface.co:8443", "huggingface.co.example"])
def test_the_token_stays_with_hugging_face(tunemul, server, target):
    def redirect_twice(handler):
        if handler.path.startswith("/owner"):
            handler.reply(307, Location="/renamed/repo/model.gguf")
        elif handler.path.startswith("/renamed"):
            handler.reply(302, b"Found", Location=f"https://{target}/model.gguf")
        else:
            handler.send_range()

    server.answer = redirect_twice
    token = {"HF_TOKEN": " hf_secret\r\n"}
    tunemul("inspect", HUB_NAME, env=token)
    tunemul("inspect", f"https://{target}/model.gguf", env=token)
    tunemul("inspect", "http://huggingface.co/model.gguf", env=token)
    tunemul("inspect", "hf:o/r/model.gguf", env={**token, "HF_ENDPOINT": f"https://{target}/hub/"})
    sent = [request.authorization for request in server.requests]
    assert sent == ["Bearer hf_secret"] * 2 + [None] * 4
    assert server.requests[-1].path == "/hub/o/r/resolve/main/model.gguf"


@pytest.mark.parametrize(
    ("token", "advice"),
    [(None, "401: .*gated and needs HF_TOKEN"), ("hf_secret", "401: HF_TOKEN is wrong")],
)
def test_a_refusal_says_what_to_do(tunemul, server, token, advice):
    server.answer = lambda handler: handler.reply(401, b"Access is restricted")
    message = tunemul.error("inspect", HUB_NAME, env={"HF_TOKEN": token})
    assert re.search(advice, message) and HUB_NAME in message and "hf_secret" not in message


def refuse_after_redirect(handler):
    moves = handler.headers["Host"] == "huggingface.co"
    handler.reply(302 if moves else 403, Location="https://cdn.example/model.gguf")


def change_midway(handler):
    if len(handler.server.requests) == 2:
        handler.file().write_bytes(handler.file().read_bytes() + bytes(32))
    handler.send_range(most=100)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda it: it.reply(503), "answered 503"),
        (lambda it: it.reply(200, b"<html>Sign in</html>"), "looks like a web page"),
        (lambda it: it.reply(200), "it is empty"),
        (lambda it: it.reply(416), "it is empty"),
        (lambda it: it.reply(200, it.file().read_bytes()[:5000]), "truncated"),
        (lambda it: it.reply(200, bytes(2**21), Content_Length=None), "how long the file is"),
        (lambda it: it.reply(200, b"GGUF", Content_Length=99), "closed|missing"),
        (lambda it: it.reply(206, b"GGUF"), "does not say which bytes"),
        (lambda it: it.reply(206, b"GGUF", Content_Range="bytes 4-7/99"), "other bytes"),
        (lambda it: it.reply(206, b"GGUF", Content_Range="bytes 0-3/*"), "how long the file is"),
        (lambda it: it.reply(302, Location=it.path), "redirects"),
        (
            lambda it: it.reply(302, Location="http://cdn.example/model.gguf"),
            "redirects to an address that is not https",
        ),
        (refuse_after_redirect, "redirects to another, which answered 403"),
        (change_midway, "changed while it was read"),
    ],
)
def test_a_wrong_answer_is_named(tunemul, server, answer, cause):
    server.answer = answer
    assert re.search(cause, tunemul.error("inspect", HUB_NAME))


def test_a_server_that_stalls(tunemul, server):
    finished = threading.Event()

    def stall(handler):
        handler.reply(206, b"GGUF", Content_Length=999, Content_Range="bytes 0-998/999")
        finished.wait()

    server.answer = stall
    try:
        assert "stalled" in tunemul.error("inspect", HUB_NAME)
    finally:
        finished.set()


def test_an_unknown_certificate_and_a_closed_port(tunemul, server):
    assert "certificate" in tunemul.error("inspect", HUB_NAME, env={"SSL_CERT_FILE": None})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/model.gguf"
        assert "connect" in tunemul.error("inspect", url, env={"no_proxy": "*"})
    assert server.requests == []


@pytest.mark.parametrize("name", ["hf:", "hf:o", "hf:o//a.gguf", "hf:o/r:", "hf:o/r:Q8_0/a.gguf"])
def test_a_malformed_name(tunemul, server, name):
    assert "hf:owner/repo:Q4_K_M" in tunemul.error("inspect", name, status=2)
    assert server.requests == []


REPOSITORY = ["README.md", "mmproj-F16.gguf", "imatrix.gguf", "m-BF16.gguf", "m.f16.gguf"]
REPOSITORY += ["m-Q8_0.gguf", "mtp-m-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "Q4_K_M/m.gguf"]


@pytest.mark.parametrize(
    ("name", "paths", "fetched"),
    [
        ("hf:o/r", REPOSITORY, "main/m-Q8_0.gguf"),
        ("hf:o/r", ["m-Q8_0.gguf", "m-Q4_K_M.gguf"], "main/m-Q4_K_M.gguf"),
        ("hf:o/r/", REPOSITORY[:5], "main/m-BF16.gguf"),
        ("hf:o/r:F16", REPOSITORY, "main/m.f16.gguf"),
        ("hf:o/r:ud-q4_k_xl", REPOSITORY, "main/m-UD-Q4_K_XL.gguf"),
        ("hf:o/r@v2:Q8_0", REPOSITORY, "v2/m-Q8_0.gguf"),
        ("hf:o/r:Q8_0@v2", REPOSITORY, "v2/m-Q8_0.gguf"),
        ("https://huggingface.co/o/r/tree/v2", REPOSITORY[:4], "v2/m-BF16.gguf"),
    ],
)
def test_a_repository_gives_the_file_that_llama_cpp_takes(tunemul, server, name, paths, fetched):
    serve_repository(server, paths, page=4)
    assert tunemul.json("inspect", name) == tunemul.json("inspect", "model.gguf")
    revision = fetched.partition("/")[0]
    assert server.requests[0].path == f"/api/models/o/r/tree/{revision}?recursive=true"
    assert server.requests[-1].path == f"/o/r/resolve/{fetched}"


def test_every_model_of_a_repository_is_predicted(tunemul, server, tmp_path):
    serve_repository(server, REPOSITORY)
    command = ["predict", "--profile", write_profile(tmp_path / "profile.json"), "-c", "1024"]
    models = tunemul.json(*command, "hf:o/r", "--all")["models"]
    files = {"m-BF16.gguf", "m.f16.gguf", "m-Q8_0.gguf", "m-UD-Q4_K_XL.gguf", "m.gguf"}
    assert {each["file"] for each in models} == files
    alone = tunemul.json(*command, "-hf", "o/r:Q8_0")
    assert {each["generation_tps"] for each in models} == {alone["generation_tps"]}
    assert "m-UD-Q4_K_XL.gguf" in tunemul(*command, "hf:o/r", "--all").stdout


def test_a_repository_without_the_model(tunemul, server):
    serve_repository(server, REPOSITORY)
    assert "has no Q2_K; it has m-BF16.gguf, m.f16.gguf" in tunemul.error("inspect", "hf:o/r:Q2_K")
    serve_repository(server, ["model.safetensors"])
    assert "has no model in GGUF" in tunemul.error("inspect", "hf:o/r")
    server.answer = lambda handler: handler.reply(200, b"<html>")
    assert "no list of files" in tunemul.error("inspect", "hf:o/r")


def test_the_endpoint_is_chosen_as_llama_cpp_chooses_it(tunemul, server):
    serve_repository(server, REPOSITORY)
    env = {"MODEL_ENDPOINT": "https://cdn.example/hub", "HF_ENDPOINT": "https://huggingface.co"}
    tunemul("inspect", "hf:o/r", env=env | {"HF_TOKEN": "hf_secret"})
    seen = {(each.host, each.path[:5], each.authorization) for each in server.requests}
    assert seen == {("cdn.example", "/hub/", None)}


def test_the_saved_token(tunemul, server, tmp_path):
    serve_repository(server, REPOSITORY)
    for folder, token in (("home/.cache/huggingface", "hf_usual\n"), ("hf", "\ufeffhf_moved\r\n")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "token").write_text(token)
    for env, sent in (({}, "usual"), ({"HF_HOME": "hf"}, "moved"), ({"HF_TOKEN": "hf_set"}, "set")):
        server.requests.clear()
        tunemul("inspect", "hf:o/r", env=env)
        assert {request.authorization for request in server.requests} == {f"Bearer hf_{sent}"}


@pytest.mark.parametrize("header", [{"Retry_After": 1}, {"RateLimit": '"api";r=0;t=1'}, {}])
def test_too_many_requests_are_waited_out(tunemul, server, header):
    def answer(handler):
        handler.send_range() if len(server.requests) > 1 else handler.reply(429, b"Slow", **header)

    server.answer = answer
    assert "trying again in 1 s" in tunemul("inspect", HUB_NAME).stderr
    assert len(server.requests) == 2


def test_a_long_wait_is_refused(tunemul, server):
    server.answer = lambda handler: handler.reply(429, Retry_After=3600)
    assert "try again later" in tunemul.error("inspect", HUB_NAME)
