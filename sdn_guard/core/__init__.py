"""The controller without its I/O: observations and the time go in, commands come out.

Data flows through the packages in this order: network, flows, features, detection, mitigation.
`guard.Guard` wires them together, and docs/architecture.md follows a flood through them.
"""
