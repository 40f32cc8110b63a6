-- The end of a block, with every field that version 1 first had.
INSERT INTO events VALUES (
    2, 4000000010.0, 'released', 8, '10.0.0.4', '10.0.0.2', 'after 10 s',
    '{"id": 8, "state": "expired", "source": "10.0.0.4", "switch": 1, "port": 4,
      "victim": "10.0.0.2", "attack": "SYN", "kind": null, "drops": "all it sends",
      "reason": "10.0.0.4 at switch 1 port 4: SYN flood on 10.0.0.2 at 3,680 packets/s",
      "conditions": [{"feature": "unfinished_rate", "value": 1847.9, "relation": ">", "threshold": 354.9}],
      "packet_rate": 3680.0, "manual": false, "awaits_approval": false,
      "since": 4000000000.0, "until": 4000000010.0, "packets_dropped": 6305}'
);
