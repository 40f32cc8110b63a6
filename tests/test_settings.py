import json

import pytest

from sdn_guard.cli.main import main
from sdn_guard.errors import UserError
from sdn_guard.settings import SECTION, parse_settings, read_sections


def check(tmp_path, text, *flags):
    (tmp_path / "a.conf").write_text(text)
    main(["check-config", str(tmp_path / "a.conf"), *flags])


def test_settings_are_read_in_any_case_and_with_any_list_separator(tmp_path, capsys):
    text = (
        "[SDN_Guard]\nMode = Approve\nallow = 10.0.0.1, 10.1.0.0/16\n  fd00::/64\nforwarding = 7\n"
    )
    check(tmp_path, text + "uplink_ports = 1:4 00000000000000ff:2\n", "--json")
    settings = json.loads(capsys.readouterr().out)["settings"]
    assert (settings["mode"], settings["forwarding"]) == ("approve", 7)
    assert settings["allow"] == ["10.0.0.1/32", "10.1.0.0/16", "fd00::/64"]
    assert settings["uplink_ports"] == [[1, 4], [255, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[sdn_guard]\nalow = 10.0.0.1", "alow: unknown key; the nearest is allow"),
        ("[sdn_guard]\nmode = observ", "mode: .*did you mean observe"),
        ("[sdn_guard]\nblock_seconds = 1", "block_seconds: .*equal to 4"),
        ("[sdn_guard]\nallow = 10.0.0.1/8", "allow: 10.0.0.1/8 has host bits set"),
        ("[sdn_guard]\nuplink_ports = eth0", "eth0 is not SWITCH:PORT"),
        ("[sdn_guard]\nforwarding = 3", "a table from 5"),
        ("[sdn_guard]\nhttp = 8470", "http: must be off, or an IP address"),
        ("[sdn_guard]\nwebhook = file:///tmp/x", "webhook: must be"),
        ("[sdn_guard]\nmodel = /absent.json", "cannot read model"),
        ("[sdn_guard]\ncategories = dos", "only a modular model"),
        ("[sdn-guard]\nmode = observe", r"did you mean \[sdn_guard\]"),
        ("[DEFAULT]\nmode = observe", "belongs in"),
        ("[DEFAULT]\nctrl_cert = a", r"did you mean ctl_cert in \[DEFAULT\]"),
        ("[DEFAULT]\nCTL_CERT = a", r"did you mean ctl_cert in \[DEFAULT\]"),
        ("[default]\nctl_cert = a", r"did you mean ctl_cert in \[DEFAULT\]"),
        ("[sdn_guard]\nctl_cert = a", r"did you mean ctl_cert in \[DEFAULT\]"),
        ("[sdn_guard]\nofp_listen_host = ::1", r"belongs in \[DEFAULT\]"),
        ("mode = observe", "cannot read"),
        ("[DEFAULT]\nctl_privkey = a\nctl_cert = b", "--ca-certs must be given too"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(SystemExit, match=cause):
        check(tmp_path, text)


def test_a_comment_is_no_part_of_a_value(tmp_path):
    (path := tmp_path / "a.conf").write_text(
        "[sdn_guard]\nwebhook = http://127.0.0.1:9/a#b  # on call\n"
        "allow = 192.0.2.1,  ; the resolver\n    192.0.2.2\n"
    )
    settings = parse_settings(read_sections([path])[SECTION])
    assert str(settings.webhook) == "http://127.0.0.1:9/a#b"
    assert list(map(str, settings.allow)) == ["192.0.2.1/32", "192.0.2.2/32"]


@pytest.mark.parametrize("again", ["allow", "Allow"])
def test_a_setting_that_is_given_twice_is_refused_by_name(tmp_path, again):
    (path := tmp_path / "a.conf").write_text(f"[sdn_guard]\nallow = 192.0.2.1\n{again} = ::1\n")
    with pytest.raises(UserError, match="gives allow more than once"):
        read_sections([path])
