import ast
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
ONE_REQUEST = """
import importlib.metadata, importlib.util, sys
import foretrail_middleware.asgi
from foretrail_middleware.wsgi import ForetrailMiddleware

assert not importlib.metadata.requires("foretrail-middleware") and not importlib.util.find_spec("foretrail_collector")
app = ForetrailMiddleware(lambda environ, start: start("200 OK", []) and [b"page"], sys.argv[1])
app({"REQUEST_METHOD": "GET", "PATH_INFO": "/alone"}, lambda *_: len)
"""


def test_the_wheel_works_alone_and_flushes_at_exit(collector, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT / "collector"]
    subprocess.run(build, check=True)
    venv.create(tmp_path / "environment", symlinks=True)
    python, (wheel,) = tmp_path / "environment/bin/python", tmp_path.glob("foretrail_middleware-*-py3-none-any.whl")
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel], check=True)
    subprocess.run([python, "-I", "-c", ONE_REQUEST, collector.url], check=True)
    assert [event["page"] for event in collector.events] == ["/alone"]


def test_both_distributions_have_one_version():
    projects = [tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "collector")]
    assert projects[0]["project"]["version"] == projects[1]["project"]["version"]


def test_the_source_parses_as_python_3_9():
    for module in (ROOT / "collector/foretrail_middleware").glob("*.py"):
        assert ast.parse(module.read_text(), feature_version=(3, 9)).body
