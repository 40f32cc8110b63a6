"""Packet captures. They are only ever read: nothing here opens a socket."""
