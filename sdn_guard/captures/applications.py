"""Header fields of HTTP, FTP, DNS and SMTP, from the start of one packet's payload."""

import re
import struct

SERVICES = {20: "ftp_data", 21: "ftp", 22: "ssh", 23: "telnet", 25: "smtp", 53: "dns", 80: "http"}
SERVICES |= {123: "ntp", 161: "snmp", 443: "https", 587: "smtp", 8000: "http", 8080: "http"}
# Words are numbered from 1 in these orders. One that is not listed comes after them all.
_HTTP_METHODS = (b"GET", b"POST", b"HEAD", b"PUT", b"DELETE", b"OPTIONS", b"CONNECT", b"TRACE")
_COMMANDS = {
    "ftp": b"USER PASS CWD PWD LIST RETR STOR PORT PASV TYPE SITE MKD DELE QUIT".split(),
    "smtp": b"HELO EHLO MAIL RCPT DATA AUTH STARTTLS VRFY EXPN RSET QUIT".split(),
}
_REQUEST_LINE = re.compile(rb"([A-Z]{3,10}) (\S+)(?: HTTP/|$)")
_STATUS_LINE = re.compile(rb"HTTP/\d\.\d (\d{3})")
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d{1,12})", re.IGNORECASE)
_REPLY = re.compile(rb"(\d{3})[ -]")
_COMMAND = re.compile(rb"([A-Za-z]{3,8})(?: ([^\r\n]*)|\r\n)")
_DNS_HEADER = struct.Struct("!2xHHHHH")
FIELDS = (
    *("http_method", "http_target_length", "http_status", "http_headers", "http_content_length"),
    *(f"{name}_{field}" for name in _COMMANDS for field in ("command", "argument_length", "reply")),
    *("dns_is_response", "dns_opcode", "dns_result", "dns_questions", "dns_answers"),
    *("dns_other_records", "dns_name_length", "dns_query_type"),
)
Fields = dict[str, int]


def _numbered(word: bytes, known: tuple[bytes, ...] | list[bytes]) -> int:
    return known.index(word) + 1 if word in known else len(known) + 1


def _http(payload: bytes) -> Fields:
    head = payload.partition(b"\r\n\r\n")[0]
    if request := _REQUEST_LINE.match(head):
        found = {
            "http_method": _numbered(request[1], _HTTP_METHODS),
            "http_target_length": len(request[2]),
        }
    elif status := _STATUS_LINE.match(head):
        found = {"http_status": int(status[1])}
    else:
        return {}
    if length := _CONTENT_LENGTH.search(head):
        found["http_content_length"] = int(length[1])
    return {**found, "http_headers": head.count(b"\r\n")}


def _dialogue(service: str, payload: bytes) -> Fields:
    if reply := _REPLY.match(payload):
        return {f"{service}_reply": int(reply[1])}
    if command := _COMMAND.match(payload):
        return {
            f"{service}_command": _numbered(command[1].upper(), _COMMANDS[service]),
            f"{service}_argument_length": len(command[2] or b""),
        }
    return {}


def _dns(payload: bytes) -> Fields:
    if len(payload) < _DNS_HEADER.size:
        return {}
    flags, questions, answers, *others = _DNS_HEADER.unpack_from(payload)
    name, _, rest = payload[_DNS_HEADER.size :].partition(b"\0")
    found = {
        "dns_is_response": flags >> 15,
        "dns_opcode": flags >> 11 & 0xF,
        "dns_result": flags & 0xF,
        "dns_questions": questions,
        "dns_answers": answers,
        "dns_other_records": sum(others),
    }
    if questions and len(rest) >= 2:
        found |= {"dns_name_length": len(name), "dns_query_type": int.from_bytes(rest[:2], "big")}
    return found


def read_fields(service: str, payload: bytes, is_tcp: bool) -> Fields:
    if service == "dns":
        return _dns(payload[2:] if is_tcp else payload)  # over TCP, a length comes first
    if service == "http" and is_tcp:
        return _http(payload)
    return _dialogue(service, payload) if service in _COMMANDS and is_tcp else {}
