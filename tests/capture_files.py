"""The bytes of pcap and pcapng files. Times are seconds from EPOCH."""

import struct

EPOCH = 1.7e9


def pcap(packets, link=1, snap=65535, order="<", magic=0xA1B2C3D4):
    ticks = 10**9 if magic == 0xA1B23C4D else 10**6
    extra = bytes(8 * (magic == 0xA1B2CD34))
    parts = [struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for at, data in packets:
        moment = divmod(int(EPOCH) * ticks + round(at * ticks), ticks)
        lengths = min(len(data), snap), len(data)
        parts += struct.pack(f"{order}4I", *moment, *lengths), extra, data[:snap]
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=1, resolution=6, offset=0, order="<"):
    body = struct.pack(f"{order}H6x HHB3x HHq 4x", link, 9, 1, resolution, 14, 8, offset)
    return block(1, body, order)


def packet(at, data, interface=0, ticks=10**6, order="<", is_old=False):
    time = divmod(int(EPOCH) * ticks + round(at * ticks), 2**32)
    where = struct.pack(order + ("HH" if is_old else "I"), interface, *[7] * is_old)
    header = struct.pack(f"{order}4I", *time, len(data), len(data))
    return block(2 if is_old else 6, where + header + data, order)


def pcapng(packets, link=1, order="<"):
    blocks = (packet(at, data, order=order) for at, data in packets)
    return b"".join([section(order), interface(link, order=order), *blocks])
