"""The API, dashboard, metrics, history and webhook, in a process beside the controller.

Nothing that a client, a disk or a webhook does can then hold up a poll. The two exchange
lines of JSON through pipes, and the controller never waits on them.
"""
