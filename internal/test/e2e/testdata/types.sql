-- Values at the edges of their types, which must arrive bit for bit.
SET sql_mode = '', time_zone = '+00:00';
CREATE DATABASE edges;
USE edges;

CREATE TABLE amounts (id INT PRIMARY KEY, tiny TINYINT UNSIGNED, medium MEDIUMINT UNSIGNED, large BIGINT UNSIGNED,
  signed_large BIGINT, exact DECIMAL(65,30), single FLOAT, wide DOUBLE, flags BIT(64));
INSERT INTO amounts VALUES
  (1, 255, 0x800001, ~0, ~0 >> 1, -0.000000000000000000000000000001, 3.4028234e38, 2.2250738585072014e-308, ~0),
  (2, 128, 1, 1 << 63, -9223372036854775807 - 1, 99999999999999999999999999999999999.5, 0.3, 0.3, 1 << 63);
INSERT INTO amounts (id) VALUES (3);
UPDATE amounts SET tiny = tiny - 1;

-- Members that look like indexes or need quoting, and a value that is no member.
CREATE TABLE choices (id INT PRIMARY KEY, one ENUM('2', '1', 'o''clock'), many SET('red', 'green', 'blue'));
INSERT INTO choices VALUES (1, '1', 'blue,red'), (2, 'o''clock', ''), (3, 'absent', NULL);

CREATE TABLE strings (padded BINARY(6) PRIMARY KEY, western VARCHAR(12) CHARSET latin1, japanese VARCHAR(12) CHARSET sjis,
  wide VARCHAR(60) CHARSET utf8mb4, bytes VARBINARY(20));
INSERT INTO strings VALUES (0x7F, _latin1 0xFC9C, _sjis 0x955C, '🛶 canoe', 0xFF00275C1A),
  ('', '', '', '\\''; DELETE FROM strings; #', '');
UPDATE strings SET bytes = CONCAT(0x00, bytes, 0x0000);

-- The first two instants are both 01:15 in New York. Then come zero and partial dates.
CREATE TABLE moments (id INT PRIMARY KEY, instant TIMESTAMP(4) NULL, civil DATETIME(6), day DATE, span TIME(1), y YEAR);
INSERT INTO moments VALUES
  (1, '2024-11-03 05:15:00.0001', '1000-01-01 00:00:00.000001', '2000-02-29', '-00:00:00.5', 2155),
  (2, '2024-11-03 06:15:00', '9999-12-31 23:59:59.999999', '1999-07-00', '838:59:59', 1901),
  (3, '0000-00-00', '0000-00-00', '0000-00-00', '-838:59:59', 0);

CREATE TABLE documents (id INT PRIMARY KEY, doc JSON, held VARCHAR(16) AS (JSON_TYPE(doc -> '$[0]')) VIRTUAL, area GEOMETRY SRID 4326);
INSERT INTO documents (id, doc, area) VALUES
  (1, JSON_ARRAY(8e0), ST_GeomFromText('LINESTRING(-33.9 18.4, 35.7 139.7)', 4326)),
  (2, JSON_ARRAY(1.250), NULL), (3, JSON_ARRAY(TIMESTAMP '2001-09-09 01:46:40'), NULL), (4, JSON_ARRAY(0xCAFE), NULL),
  (5, JSON_ARRAY('first', 'second', REPEAT('filler', 500)), NULL), (6, CAST('null' AS JSON), NULL), (7, NULL, NULL);
-- Two differences in one partial update.
SET binlog_row_value_options = 'PARTIAL_JSON';
UPDATE documents SET doc = JSON_SET(doc, '$[0]', 'one', '$[1]', 'two') WHERE id = 5;

-- An event that spans several Raft entries.
CREATE TABLE attachments (id INT PRIMARY KEY, content LONGBLOB);
INSERT INTO attachments VALUES (1, REPEAT('0123456789', 250000));
