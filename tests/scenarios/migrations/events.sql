CREATE DOMAIN label AS text;
CREATE TABLE events (id bigint NOT NULL, day date NOT NULL, name text) PARTITION BY RANGE (day);
CREATE TABLE events_2024 PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE events_2025 PARTITION OF events FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
CREATE TABLE events_other PARTITION OF events DEFAULT;
CREATE TABLE devices (id int PRIMARY KEY, serial text, seen int NOT NULL DEFAULT 0, note label);
CREATE INDEX devices_serial_idx ON devices (serial);
CREATE VIEW active_devices AS SELECT id, serial FROM devices WHERE seen > 0;
CREATE FUNCTION normalize_serial(value varchar) RETURNS text LANGUAGE sql AS 'SELECT upper(value)';
INSERT INTO events VALUES (1, '2024-05-01', 'boot'), (2, '2025-05-01', 'boot');
INSERT INTO devices VALUES (1, 'a', 1), (2, 'b', 0);
ANALYZE;

-- @actor ingest
BEGIN;
INSERT INTO events VALUES (3, '2025-06-01', 'ping'), (4, '2030-01-01', 'ping');
UPDATE devices SET seen = seen + 1, serial = normalize_serial('a') WHERE id = 1;
COMMIT;

-- @actor list
PREPARE find AS SELECT * FROM active_devices;
EXECUTE find;
EXECUTE find;
