"""Each way of installing gives a controller that works outside the checkout, on os-ken."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from benchmarks.stock_tools import is_stopped
from sdn_guard.lab.controller import Controller
from sdn_guard.lab.network import Network
from sdn_guard.lab.sandbox import SEARCH_PATH
from tests.lab.conftest import CHECKOUT
from tests.manual import examples


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_as_the_manual_says(folder):
    """With `folder` for the machine's root, whose systemd is not running."""
    steps = examples("deployment.md", "sh")[0]
    for real, moved in {
        "useradd": f"useradd --prefix {folder}",
        "python3.15": sys.executable,
        "/opt/sdn_guard": f"{folder}/venv",
        "pip install": "pip install --no-compile",
        " /etc/": f" {folder}/etc/",
        "systemctl enable --now": f"systemctl --root {folder} enable",
    }.items():
        assert real in steps
        steps = steps.replace(real, moved)
    (folder / "etc/systemd/system").mkdir(parents=True)
    for name in ("passwd", "group"):
        (folder / "etc" / name).touch()
    run("sh", "-ec", steps, cwd=folder / "source", env={**os.environ, "PATH": SEARCH_PATH})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, folder / "source", ignore=ignored)
    git = "git", "-C", folder / "source", "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    install_as_the_manual_says(folder)
    yield folder
    shutil.rmtree(folder)


def test_the_manual_installs_what_the_unit_needs(folder):
    wanted = folder / "etc/systemd/system/multi-user.target.wants/sdn_guard.service"
    assert wanted.is_symlink()
    unit = (folder / "etc/systemd/system/sdn_guard.service").read_text()
    (user,), (config,) = re.findall("User=(.*)", unit), re.findall("--config-file /(.*)", unit)
    assert (folder / "etc/passwd").read_text().startswith(f"{user}:")
    run(folder / "venv/bin/sdn-guard", "check-config", folder / config)


@pytest.mark.parametrize("way", ["checkout", "wheel", "git"])
def test_an_installed_controller_blocks_a_flood(folder, sandbox, way):
    pip, source = folder / "venv/bin/pip", folder / "source"
    if way == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", folder, source)
        (source,) = folder.glob("*.whl")
    if way != "checkout":  # which the manual's steps have installed
        run(pip, "uninstall", "--yes", "sdn_guard")
        run(pip, "install", "--no-compile", f"git+file://{source}" if way == "git" else source)

    command = [folder / "venv/bin/ryu-manager", "sdn_guard.app"]
    controller = Controller(sandbox, command=command, cwd=folder / "venv").wait_until_ready()
    assert "ready on os-ken" in controller.log()
    assert f"model {folder}/venv/" in controller.log()
    victim, attacker = Network(sandbox, "single,2").wait_until_connected().hosts
    assert is_stopped(attacker, victim)
    assert "syn-flood" in run(folder / "venv/bin/sdn-guard", "lab", "list", cwd="/")
