-- Each column type, at both ends of its range, with a plain value, and as NULL.
SET NAMES utf8mb4;
SET sql_mode = '', time_zone = '+00:00', cte_max_recursion_depth = 100000;
CREATE DATABASE ours;
USE ours;

CREATE TABLE integers (id INT PRIMARY KEY, t TINYINT, tu TINYINT UNSIGNED, s SMALLINT, su SMALLINT UNSIGNED, m MEDIUMINT,
  mu MEDIUMINT UNSIGNED, i INT, iu INT UNSIGNED, b BIGINT, bu BIGINT UNSIGNED, flag BOOL, one BIT(1), most BIT(63), bits BIT(64), y YEAR);
INSERT INTO integers VALUES
  (1, 127, 255, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, ~0 >> 1, ~0, TRUE, 1, ~0 >> 1, ~0, 2155),
  (2, -128, 0, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775807 - 1, 0, FALSE, 0, 0, 0, 0),
  (3, 1, 128, 1, 32768, 1, 8388608, 1, 2147483648, 9007199254740993, 1 << 63, 2, 1, 5, 1 << 63, 1901);
INSERT INTO integers (id) VALUES (4);

CREATE TABLE fractions (id INT PRIMARY KEY, price DECIMAL(5,2), money DECIMAL(18,2), d38 DECIMAL(38,10), d39 DECIMAL(39,0),
  d65 DECIMAL(65,30), f FLOAT, g DOUBLE);
INSERT INTO fractions VALUES
  (1, 999.99, 9999999999999999.99, CONCAT(REPEAT(9, 28), '.', REPEAT(9, 10)), REPEAT(9, 39), CONCAT(REPEAT(9, 35), '.', REPEAT(9, 30)),
    3.4028234e38, 1.7976931348623157e308),
  (2, -999.99, -1234567890123456.78, -0.0000000001, CONCAT('-', REPEAT(9, 39)), -0.000000000000000000000000000001, -1.1754944e-38, -5e-324),
  (3, 0, 1.5, 0, 0, 0, 0.1, 0.1), (4, -0.01, 0, 1, 1, 1, 16777215, 0.30000000000000004);
INSERT INTO fractions (id) VALUES (5);

CREATE TABLE texts (id INT PRIMARY KEY, v VARCHAR(40), `long, "odd" é` TEXT, western CHAR(9) CHARSET latin1, chinese VARCHAR(9) CHARSET gbk,
  e ENUM('9', '5', 'it''s'), s SET('a', 'b', 'c'));
INSERT INTO texts VALUES (1, '🛶 canoe', 'a\r\nb\rc\n', _latin1 0xE980, _gbk 0xD6D0, '5', 'a,c'), (2, '', '', '', '', 'no label', ''),
  (3, 'NULL', '\\N', 'NA', 'null', 'it''s', 'b'), (4, ' a ', '"a","b"', '007', 'true', '9', NULL),
  (5, '=1+1', '-2;3|4\t5', '#', '\\', NULL, NULL), (6, 'a\0b', '2024-01-31', '''', '\\"', NULL, NULL);
INSERT INTO texts (id) VALUES (7);

CREATE TABLE bytes (id INT PRIMARY KEY, padded BINARY(4), v VARBINARY(9), b BLOB, p POINT SRID 4326);
INSERT INTO bytes VALUES (1, 0xAB, 0x005C27FF, 0x0A220D2C, ST_GeomFromText('POINT(52.5 13.4)', 4326)), (2, '', '', 'abcd', NULL);
INSERT INTO bytes (id) VALUES (3);

CREATE TABLE moments (id INT PRIMARY KEY, ts TIMESTAMP(6) NULL, dt DATETIME(6), whole DATETIME, d DATE, t TIME(6));
INSERT INTO moments VALUES
  (1, '2038-01-19 03:14:07.999999', '9999-12-31 23:59:59.999999', '9999-12-31 23:59:59', '9999-12-31', '23:59:59.999999'),
  (2, '1970-01-01 00:00:01', '1000-01-01 00:00:00.000001', '1000-01-01', '1000-01-01', '00:00:00'),
  (3, '2025-10-26 00:30:00.000001', '1969-12-31 23:59:59.5', '2024-02-29 12:00:00', '1969-12-31', '08:00:00');
INSERT INTO moments (id) VALUES (4);

CREATE TABLE odd_moments LIKE moments;
INSERT INTO odd_moments VALUES (1, 0, 0, 0, 0, '-838:59:59'), (2, '2024-01-31', '2024-01-00', '2024-01-31', '2024-00-00', '838:59:59'),
  (3, NULL, NULL, NULL, '2024-01-31', '-00:00:00.5');

CREATE TABLE documents (id INT PRIMARY KEY, j JSON);
INSERT INTO documents VALUES (1, '{"a": [1, 2.5, null], "é": "x\\ny"}'), (2, '[]'), (3, '"text"'), (4, '18446744073709551615'),
  (5, JSON_ARRAY(1.25, DATE '2020-01-02')), (6, 'null'), (7, NULL);

CREATE TABLE one_column (v VARCHAR(9));
INSERT INTO one_column VALUES (NULL), (''), ('a'), (NULL);

CREATE TABLE no_rows (id INT PRIMARY KEY, v TEXT);

-- More than one row group, and more than one block of a CSV reader.
CREATE TABLE many (id INT PRIMARY KEY, n INT, v MEDIUMTEXT);
INSERT INTO many WITH RECURSIVE s AS (SELECT 1 AS id UNION ALL SELECT id + 1 FROM s WHERE id < 1200)
  SELECT id, IF(id % 3, id, NULL), CONCAT(id, '\n', REPEAT(MD5(id), 1000)) FROM s;
