-- Rows between schema changes: the last definition fits none of the early rows.
CREATE DATABASE evolving;
USE evolving;
CREATE TABLE parts (sku INT PRIMARY KEY, weight SMALLINT, label CHAR(8));
INSERT INTO parts VALUES (100, 5, 'bolt');
ALTER TABLE parts ADD COLUMN bin_no INT DEFAULT 3 FIRST;
INSERT INTO parts VALUES (4, 200, 6, 'nut');
ALTER TABLE parts DROP COLUMN weight, CHANGE label name VARCHAR(30), ADD INDEX ((bin_no * 2));
INSERT INTO parts VALUES (5, 300, 'spring washer');

-- The swap that online schema change tools make.
CREATE TABLE parts_new LIKE parts;
ALTER TABLE parts_new MODIFY sku BIGINT UNSIGNED;
INSERT INTO parts_new SELECT * FROM parts;
RENAME TABLE parts TO parts_old, parts_new TO parts;
UPDATE parts SET name = REVERSE(name);
TRUNCATE TABLE parts_old;
DROP TABLE parts_old;

-- The body holds BEGIN, and its rows are in the log, so a replica must not fire it.
CREATE TABLE changes (seq INT AUTO_INCREMENT PRIMARY KEY, sku BIGINT UNSIGNED);
DELIMITER //
CREATE TRIGGER log_change AFTER UPDATE ON parts FOR EACH ROW BEGIN INSERT INTO changes (sku) VALUES (NEW.sku); END//
DELIMITER ;
UPDATE parts SET bin_no = bin_no + 1;

CREATE VIEW binned AS SELECT bin_no, COUNT(*) AS n FROM parts GROUP BY bin_no;
ANALYZE TABLE parts;
