-- Every type, and each kind of transaction and statement, in what Canal's own server can read.
SET time_zone = '+00:00';
CREATE DATABASE kinds CHARSET utf8mb4;
USE kinds;
CREATE TABLE every (id int PRIMARY KEY, flag tinyint(1), small smallint unsigned, whole int unsigned, padded int(5) zerofill, price decimal(10,2),
  rounded float(7,3), wide double, one_bit bit(1), code char(3), name varchar(20), tiny_text tinytext, body text, long_text longtext, tiny_blob tinyblob,
  data blob, day date, span time, civil datetime(3), instant timestamp NULL, y year, choice enum('a','b'), choices set('x','y'), doc json, place point,
  doubled int AS (id * 2) STORED);
INSERT INTO every VALUES (1, 1, 65535, 4294967295, 42, -0.50, 1.5, 1e7, 1, 'ab ', 'naïve 日本', 't', 'line\nbreak', '', 0x00FF, 'bytes', '2024-02-29', '-100:00:01',
  '2024-02-29 12:00:00.120', '2024-02-29 12:00:00', 2024, 'b', 'x,y', '{"a": [1, 2.5, "é", null, true], "b": {}}', POINT(1, 2), DEFAULT);
INSERT INTO every (id) VALUES (2), (3);
UPDATE every SET name = NULL, small = 1 WHERE id = 1;
UPDATE every SET id = 4, name = '' WHERE id = 2;
DELETE FROM every WHERE id <> 3;

CREATE TABLE pairs (a int, b int, n int, PRIMARY KEY (b, a));
CREATE TABLE unique_only (n int NOT NULL, UNIQUE (n));
CREATE TABLE untransacted (n int PRIMARY KEY) ENGINE = MyISAM;
INSERT INTO untransacted VALUES (10), (11);
BEGIN;
INSERT INTO pairs VALUES (1, 1, 1), (1, 2, 2);
INSERT INTO unique_only VALUES (1);
UPDATE pairs SET n = n + 1;
DELETE FROM pairs WHERE b = 1;
COMMIT;
CREATE TABLE pairs_copy (a int, b int, PRIMARY KEY (a)) SELECT a, b FROM pairs;

CREATE INDEX by_n ON pairs (n);
DROP INDEX by_n ON pairs;
ALTER TABLE pairs ADD INDEX by_n (n);
ALTER TABLE pairs DROP INDEX by_n;
ALTER TABLE pairs ADD UNIQUE KEY by_n (n);
ALTER TABLE pairs DROP KEY by_n;
ALTER TABLE unique_only ADD PRIMARY KEY (n);
ALTER TABLE pairs ADD COLUMN note varchar(10) DEFAULT 'none' AFTER a;
INSERT INTO pairs VALUES (5, 'added', 5, 5);
ALTER TABLE pairs DROP COLUMN n, MODIFY a bigint;
UPDATE pairs SET note = 'altered';
ALTER TABLE pairs RENAME TO couples;
RENAME TABLE couples TO pairs;
TRUNCATE TABLE pairs;
DROP TABLE pairs_copy;
CREATE VIEW seen AS SELECT a FROM pairs;
DROP VIEW seen;
CREATE DATABASE fleeting;
DROP DATABASE fleeting;
