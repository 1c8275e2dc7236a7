-- The columns that applications have, with their defaults.
CREATE DATABASE ordinary;
USE ordinary;
CREATE TABLE everyday (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, flag BOOLEAN NOT NULL DEFAULT TRUE, tiny TINYINT DEFAULT -1, small SMALLINT UNSIGNED,
  medium MEDIUMINT, plain INT NOT NULL DEFAULT 7, padded INT(5) ZEROFILL, price DECIMAL(10,2) DEFAULT 1.5, whole DECIMAL(12,0), single FLOAT DEFAULT 0.5, wide DOUBLE,
  one BIT(1), some BIT(12), code CHAR(4) DEFAULT 'none', name VARCHAR(20) NOT NULL DEFAULT '', body TEXT, little TINYTEXT, fixed BINARY(3), bytes VARBINARY(8), large MEDIUMBLOB,
  day DATE DEFAULT '2020-02-02', clock TIME, at DATETIME DEFAULT CURRENT_TIMESTAMP, milli DATETIME(3), stamp TIMESTAMP NULL, fine TIMESTAMP(6) NULL, y YEAR,
  size ENUM('s', 'm', 'l') DEFAULT 'm', tags SET('a', 'b', 'c'), doc JSON, spot POINT);
INSERT INTO everyday VALUES (1, FALSE, -128, 65535, -8388608, 0, 42, -0.5, 120000, 1e10, 1e-7, 1, 0xABC, 'ab ', 'é\t"\\', 'line\r\nbreak', '', 0x41, 0x00FF, 'blob',
  '1969-12-31', '12:34:56', '2024-07-01 12:00:00', '2024-07-01 12:00:00.120', '2024-07-01 12:00:00', '2024-01-01 00:00:00.000100', 2024, 'l', 'a,c', '{"b": [1, 2.5, "é"], "a": null}', POINT(1, -2.5));
INSERT INTO everyday (id, tiny, price, single, code, day, at, size) VALUES (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
UPDATE everyday SET tiny = 1, body = NULL, price = 0 ORDER BY id;
DELETE FROM everyday WHERE id = 2;

CREATE TABLE pairs (b VARCHAR(5), a INT, note VARCHAR(5), PRIMARY KEY (a, b));
INSERT INTO pairs VALUES ('x', 1, NULL), ('y', 1, NULL);
UPDATE pairs SET a = 2 WHERE b = 'x';
CREATE INDEX by_note ON pairs (note);
ALTER TABLE pairs ADD more INT;
DROP INDEX by_note ON pairs;
CREATE TABLE unique_only (a INT NOT NULL, note VARCHAR(5), UNIQUE KEY (a));
INSERT INTO unique_only VALUES (1, 'x');
