CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, event TEXT NOT NULL,
    block_id INTEGER, source TEXT, victim TEXT, detail TEXT NOT NULL, block TEXT
);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE samples (block_id INTEGER PRIMARY KEY, time REAL NOT NULL, headers TEXT NOT NULL);
CREATE TABLE orders (
    kind TEXT NOT NULL, subject TEXT NOT NULL, until REAL, note TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
);
INSERT INTO events VALUES (1, 1.5, 'blocked', 7, '10.0.0.3', '10.0.0.1', 'a flood', '{"id": 7}');
INSERT INTO samples VALUES (7, 1.5, '[[1.5, 60, "00ff"]]');
INSERT INTO orders VALUES ('allow', '10.0.0.0/24', NULL, 'office');
PRAGMA user_version = 1;
