"""Each way of installing gives a controller that works outside the checkout, on os-ken."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.stock_tools import FLOODS, flood
from sdn_guard.lab.controller import Controller
from sdn_guard.lab.network import Network
from tests.lab.conftest import CHECKOUT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, folder / "source", ignore=ignored)
    git = "git", "-C", folder / "source", "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    run(sys.executable, "-m", "venv", folder / "venv")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("way", ["checkout", "wheel", "git"])
def test_an_installed_controller_blocks_a_flood(folder, sandbox, way):
    pip, source = folder / "venv/bin/pip", folder / "source"
    if way == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", folder, source)
        (source,) = folder.glob("*.whl")
    run(pip, "uninstall", "--yes", "sdn_guard")
    run(pip, "install", "--no-compile", f"git+file://{source}" if way == "git" else source)

    command = [folder / "venv/bin/ryu-manager", "sdn_guard.app"]
    controller = Controller(sandbox, command=command, cwd=folder / "venv").wait_until_ready()
    assert "ready on os-ken" in controller.log()
    assert f"model {folder}/venv/" in controller.log()
    victim, attacker = Network(sandbox, "single,2").wait_until_connected().hosts
    arrivals, ended = flood(attacker, victim, FLOODS["SYN at 2,000/s"], seconds=3)
    assert ended - arrivals[-1] > 1
    assert "syn-flood" in run(folder / "venv/bin/sdn-guard", "lab", "list", cwd="/")
