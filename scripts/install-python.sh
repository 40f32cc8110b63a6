#!/bin/sh
# Make the virtual environment $1 with genuine Ryu, sdn_guard and the development tools.
set -eu
venv=$1
python=${PYTHON:-python3}

"$python" -c 'import sys; sys.version_info < (3, 15) and sys.exit("sdn_guard needs Python 3.15 or later: run make with PYTHON=python3.X")'
"$python" -m venv "$venv"
pip() { PYTHONWARNINGS=ignore "$venv/bin/python" -m pip --quiet "$@"; }
pip install --upgrade 'pip>=25.3'

# Ryu builds only with setuptools before 68, and imports distutils, which setuptools
# supplies. It goes in first so that our ryu-manager script wins.
echo 'setuptools<68' >"$venv/ryu-build.txt"
pip install --build-constraint "$venv/ryu-build.txt" ryu==4.34 eventlet setuptools
pip install --editable '.[dev]'
