"""The report, as headless Chromium lays it out."""

import json
import math
import re
import shutil
import subprocess
from html import unescape
from itertools import pairwise

import pytest
from gguf import GGMLQuantizationType as Type
from machines import device, gpu, write_profile
from mock_llama import MockLlama
from model_files import ATTENTION, small_llama, write_model
from pytest import approx

pytestmark = pytest.mark.sanitized
MARKUP = '</title></svg></td><script>document.title="run"</script><img src=x>&amp;\'"'

# Looks at the page from a frame, so that the page itself is as it was written.
VIEWER = """<iframe src="report.html" width="{width}" height="800" onload="look(this)"></iframe>
<script>
function look(frame) {{
  const page = frame.contentDocument;
  const all = (query, from = page) => [...from.querySelectorAll(query)];
  const drawn = (query, figure) => all(query, figure).map(each => ({{
    title: each.querySelector('title').textContent, style: each.getAttribute('class'),
    x: each.getBBox().x + each.getBBox().width / 2,
    y: each.getBBox().y + each.getBBox().height / 2, top: each.getBBox().y}}));
  const figures = id => all(`#${{id}} figure`).map(figure => ({{
    caption: figure.querySelector('figcaption').textContent,
    ticks: all('.grid', figure).map(line => ({{
      value: Number(line.nextSibling.textContent), upright: line.getBBox().width == 0,
      x: line.getBBox().x, y: line.getBBox().y}})),
    lines: drawn('polyline', figure), dots: drawn('circle', figure),
    marks: drawn('.mark', figure)}}));
  const bars = all('.comparison figure').map(figure => ({{
    caption: figure.querySelector('figcaption').textContent,
    widths: all('rect', figure).map(bar => bar.getBBox().width)}}));
  document.body.textContent = JSON.stringify({{
    title: page.title, text: page.body.innerText,
    tags: [...new Set(all('*').map(e => e.localName))],
    rows: all('tr').map(row => [...row.cells].map(cell => cell.textContent)),
    references: all('[src], [href]').length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    bars, strategies: figures('strategies'), rooflines: figures('rooflines')}});
}}
</script>"""


@pytest.fixture
def view(tunemul, tmp_path):
    browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not browser:
        pytest.skip("Chromium is not installed")

    def run(*arguments, width=1200):
        assert tunemul("report", *arguments, "--save", "report.html").stdout == ""
        (tmp_path / "viewer.html").write_text(VIEWER.format(width=width))
        flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command = [browser, *flags, (tmp_path / "viewer.html").as_uri()]
        dump = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        return json.loads(unescape(re.search(r"<body>(.*)</body>", dump.stdout, re.DOTALL)[1]))

    return run


def value_at(figure, item, axis, scale=math.log):
    """What the axis's labels say of where the item is, on that scale."""
    first, *_, last = [tick for tick in figure["ticks"] if tick["upright"] == (axis == "x")]
    share = (item[axis] - first[axis]) / (last[axis] - first[axis])
    return scale(first["value"]) + share * (scale(last["value"]) - scale(first["value"]))


def test_curves_and_crossovers_are_those_of_show(tunemul, view, tmp_path):
    shapes = ["--type", "q4_K,f16", "--shape", "256x256"]
    tunemul("tune", *shapes, "--effort", "quick", "--max-batch", "32")
    page = view("--profile", write_profile(tmp_path / "profile.json"))
    shown = tunemul.json("show")["shapes"]
    assert [figure["caption"].split(",")[0] for figure in page["strategies"]] == ["q4_K", "f16"]
    for figure, shape in zip(page["strategies"], shown, strict=True):
        dots = {dot["title"].partition(":")[0]: dot for dot in figure["dots"]}
        assert len(dots) == len(shape["measured"]) > 0
        for sample in shape["measured"]:
            dot = dots[f"{sample['strategy']}, batch {sample['batch']}"]
            gflops = 2 * sample["batch"] * 256 * 256 / sum(sample["stage_us"]) / 1000
            top = max(tick["value"] for tick in figure["ticks"] if not tick["upright"])
            assert value_at(figure, dot, "x") == approx(math.log(sample["batch"]), abs=0.01)
            assert value_at(figure, dot, "y", float) == approx(gflops, abs=top / 200)

        ranges = shape["ranges"]
        changes = [b for a, b in pairwise(ranges) if a["strategy"] != b["strategy"]]
        titles = [f"From batch {each['from_batch']}: {each['strategy']}" for each in changes]
        assert [mark["title"] for mark in figure["marks"]] == titles
        for mark, change in zip(figure["marks"], changes, strict=True):
            assert value_at(figure, mark, "x") == approx(math.log(change["from_batch"]), abs=0.02)
        coloured = {line["title"] for line in figure["lines"] if line["style"] != "muted"}
        assert coloured == {each["strategy"] for each in ranges}
    assert any(figure["marks"] for figure in page["strategies"])


def test_the_roofline_the_profile_and_the_prediction(tunemul, view, tmp_path):
    profile = ["--profile", write_profile(tmp_path / "profile.json", device(), gpu())]
    request = ["llama-7b:q4_0", *profile, "-d", "1000", "-ngl", "0"]
    page = view(*request, width=380)
    assert not page["overflows"]
    assert "6 of 6 shapes are untuned" in page["text"]
    assert ["Memory read, GB/s", "25.0"] in page["rows"]
    predicted = tunemul.json("predict", *request)
    assert float(page["rows"][1][1]) == approx(predicted["prompt_tps"], rel=0.01)
    assert float(page["rows"][1][3]) == approx(predicted["generation_tps"], rel=0.01)

    for figure, gbps, peak in zip(page["rooflines"], [25, 400], [500, 20000], strict=True):
        (roof,) = figure["lines"]
        assert f"{gbps} GB/s" in roof["title"] and len(figure["dots"]) == 12
        assert value_at(figure, {"y": roof["top"]}, "y") == approx(math.log(peak), abs=0.02)
        (dot,) = [dot for dot in figure["dots"] if dot["title"].startswith("f32, batch 512")]
        operations_a_byte = 2 * 512 * 4096**2 / (4 * 4096**2 + 8 * 512 * 4096)
        assert value_at(figure, dot, "x") == approx(math.log(operations_a_byte), abs=0.02)


def test_the_latest_comparison_is_drawn(tunemul, view, tmp_path):
    for name, gain in [("other.gguf", 5), ("<b>.gguf", 4), ("<b>.gguf", 3)]:
        write_model(tmp_path / name, small_llama(), ATTENTION)
        llama = MockLlama(tmp_path / "llama", f"50 * ({gain} if active and p else 1)")
        tunemul("compare", name, "--llama", llama, "--passes", "1")
    page = view("<b>.gguf", "--profile", write_profile(tmp_path / "profile.json"), width=380)
    assert [figure["caption"] for figure in page["bars"]] == [
        "pp512: 3.00\u00d7",
        "tg32: 1.00\u00d7",
    ]
    ratios = [figure["widths"][1] / figure["widths"][0] for figure in page["bars"]]
    assert ratios == approx([3, 1], rel=0.01)
    assert page["rows"][1][:4] == ["pp512", "50.0", "150", "3.00x"]
    assert "b" not in page["tags"] and not page["overflows"]


def test_names_stay_text(view, tmp_path):
    tensors = {**small_llama(), MARKUP: (Type.Q4_0, 32, 32)}
    write_model(tmp_path / "<b>.gguf", tensors, ATTENTION, "<u>x", name=MARKUP + "\x1b\u202e")
    profile = write_profile(tmp_path / "profile.json", device(name="<s>", description=MARKUP))
    profile.write_text(profile.read_text().replace('"imaginary"', json.dumps(MARKUP)))
    page = view("<b>.gguf", "--profile", profile)
    assert page["title"] == f"{MARKUP}?? on {MARKUP}"
    assert page["rooflines"][0]["caption"] == f"tunemul <s>: {MARKUP}"
    assert ["Machine", MARKUP] in page["rows"]
    assert not {"script", "img", "b", "u", "s"} & set(page["tags"]) and page["references"] == 0


def test_a_failure_leaves_an_older_page(tunemul, tmp_path):
    (tmp_path / "report.html").write_text("older")
    (tmp_path / "profile.json").write_text("{")
    assert "--save" in tunemul.error("report", status=2)
    assert "none/report.html" in tunemul.error("report", "--save", "none/report.html")
    assert "profile.json" in tunemul.error("report", "--save=report.html", "--profile=profile.json")
    assert "context" in tunemul.error(
        "report", "llama-7b:q4_0", "-c", "9", "--save=report.html", status=2
    )
    assert (tmp_path / "report.html").read_text() == "older"
    assert "ends in .html" in tunemul.error("report", "--save", "profile.json", status=2)
