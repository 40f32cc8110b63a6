"""The words in which datasets call traffic benign, or an attack. Labels are in lower case."""

import re

from sdn_guard.detectors.categories import category_of

_NOT = r"(no|non|not)"
_BENIGN = r"benign|normal|legit|legitimate|harmless|clean"
# Anywhere in a label.
_ATTACK_STEMS = (
    r"attack|flood|malicious|malware|anomal|abnormal|intrusion|exploit|scan|sweep|probe|recon|"
    r"brute|patator|inject|infilt|spoof|poison|reflection|amplif|botnet|backdoor|ransom|slowloris|"
    r"slowhttp|heartbleed|shellcode|fuzz|mirai|gafgyt|bashlite|hulk|goldeneye|hijack|ddos|drdos"
)
_ATTACK_WORDS = r"dos|bot|xss|mitm|worms?|theft|u2r|r2l|loic|hoic|rudy|c c"
# As the whole label. A protocol's name is that of its flood, as in CIC-DDoS2019.
_ATTACK_LABELS = (
    r"syn|ack|rst|fin|tcp|udp|icmp|udp ?lag|dns|ldap|mssql|netbios|ntp|portmap|snmp|ssdp|tftp|"
    r"back|land|neptune|pod|smurf|teardrop|apache2|mailbomb|processtable|udpstorm|"  # KDD
    r"generic|analysis|password|uploading|fingerprinting|"  # UNSW-NB15, ToN-IoT, Edge-IIoTset
    r"odd flags|fragments|protocol|discovery"  # our own generator
)


def _words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label))


def _mentions_attack(words: str) -> bool:
    return bool(re.search(rf"{_ATTACK_STEMS}|\b({_ATTACK_WORDS})\b", words))


def names_benign(label: str) -> bool:
    """Such as `Normal Traffic`, `BenignTraffic` or `non-attack`."""
    words = _words(label)
    if re.fullmatch(rf"none|{_NOT} ?(attack|d?dos|malicious|anomaly)( ?traffic)?", words):
        return True
    is_said = re.search(rf"\b({_BENIGN})(traffic)?\b", words)
    return bool(is_said) and not _mentions_attack(words) and not re.search(rf"\b{_NOT}\b", words)


def names_attack(label: str) -> bool:
    words = _words(label)
    if re.search(rf"\b({_NOT}|{_BENIGN})\b", words) or names_benign(label):
        return False
    is_listed = category_of(label) != "dos" or re.fullmatch(_ATTACK_LABELS, words)
    return bool(is_listed) or _mentions_attack(words)
