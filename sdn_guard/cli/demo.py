"""`sdn-guard demo`: one flood among benign traffic, narrated."""

import argparse

from sdn_guard.cli.common import Commands
from sdn_guard.errors import UserError
lazy from sdn_guard.lab.experiment import Experiment
lazy from sdn_guard.lab.runner import Defence, run_scenario
lazy from sdn_guard.lab.scenario import load_scenario
lazy from sdn_guard.lab.scoring import score
lazy from sdn_guard.lab.summary import as_text


def register(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="watch a flood being stopped in a sealed lab")
    parser.set_defaults(command=_demo)


def _demo(_: argparse.Namespace) -> None:

    def say(line: str) -> None:
        print(line, flush=True)

    scenario = load_scenario("syn-flood")
    say(f"{scenario.description}\nThe lab is sealed: no packet can leave it.")
    result = score(run_scenario(scenario, 0, Defence(), say))
    say(as_text(Experiment(scenario, Defence(), [result])))
    if result.time_to_block is None or result.innocent_hosts_blocked:
        raise UserError("the demonstration did not go as it should")
    for attack in result.attacks:
        say(f"\n{attack.host} was blocked at its own port after {attack.time_to_block:.2f} s.")
