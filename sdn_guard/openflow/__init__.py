"""The only package that knows Ryu or os-ken, and the OpenFlow wire format."""
