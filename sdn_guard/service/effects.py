"""What a block does to traffic, in a sentence for the dashboard and the command line."""

from sdn_guard.core.commands import LIMIT_RATE
from sdn_guard.service.link import Message

_VERBS = {"limit": "limit", "drop": "drop", "meter": "hold"}
_PAST = {"limit": "Limited", "drop": "Dropped", "meter": "Held"}


def effect_of(block: Message) -> str:
    verb, packets = _VERBS[block["action"]], _packets(block)
    match block["state"]:
        case "active":
            return f"{verb.capitalize()}s {packets}.{_what_passes(block)}"
        case "pending" if block["awaits_approval"]:
            return f"Stops nothing until approved. Would {verb} {packets}."
        case "pending":
            return f"Will {verb} {packets}, once the switch confirms it."
        case "observed":
            return f"Stops nothing in observe mode. Would {verb} {packets}."
        case "failed":
            return f"Stops nothing: the switch refused to {verb} {packets}."
    ended = f"Ended {block['ending']}."
    if block["took_effect"]:
        return f"{_PAST[block['action']]} {packets}. {ended}"
    return f"Stopped nothing. Was to {verb} {packets}. {ended}"


def _packets(block: Message) -> str:
    if block["whole_source"]:
        return "every IP packet that it sends at this port"
    packets: str = block["drops"]
    if block["source"] == "any":
        return f"{packets} from untracked sources"
    if kbps := block["meter_kbps"]:
        return f"{packets} at {kbps / 1000:,.4g} Mbit/s"
    return packets


def _what_passes(block: Message) -> str:
    if block["whole_source"]:
        return ""
    others = "the port's known hosts" if block["source"] == "any" else "its other packets"
    text = f" This rule spares {others}"
    if block["action"] != "meter":
        text += f", and up to {LIMIT_RATE} a second of these"
    if block["passes"]:
        text += f". It also spares the services and connections that answer ({block['passes']})"
    return f"{text}."
