import random

import pytest

from sdn_guard.core.flows.port_traffic import Delivered
from sdn_guard.core.mitigation.congestion import Congestion


def first_proof(rates, step=0.125):
    """`rates` are offered and delivered, in turn."""
    congestion, total = Congestion(Delivered(0, 0), 0), 0
    for number, (offered, delivered) in enumerate(rates, 1):
        total += delivered * step * 1e6
        congestion.update(offered * 1e6, Delivered(total, number * step), number * step)
        if congestion.is_proven:
            return number * step
    return None


def test_a_full_link_is_proven_within_a_second_although_tcp_gives_way():
    assert first_proof((offered, 40) for offered in (49, 46, 44, 42, 42, 42, 41, 41, 40)) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_jitter_is_no_proof(seed):
    draw = random.Random(seed)
    assert not first_proof((draw.gauss(40, 0.8), draw.gauss(40, 0.2)) for _ in range(300))


@pytest.mark.parametrize("seed", range(20))
def test_the_uneven_losses_of_an_overloaded_switch_are_no_proof(seed):
    draw = random.Random(seed)
    assert not first_proof((1.3, draw.uniform(0.6, 1.4)) for _ in range(80))


def test_a_port_that_has_just_carried_more_is_not_full_but_may_have_been_slowed():
    assert 10 < first_proof([(9, 9)] * 16 + [(9, 5)] * 400) < 30


def test_a_stale_rate_of_a_finished_transfer_is_no_proof():
    assert not first_proof([(50, 50)] * 10 + [(50, 40)] * 3 + [(40, 40)] * 20)
