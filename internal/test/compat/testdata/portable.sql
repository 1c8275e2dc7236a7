-- Types and shapes of transaction that every version from 5.7 on can log.
CREATE DATABASE portable CHARACTER SET utf8mb4;
USE portable;

CREATE TABLE stock (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(30), quantity BIGINT UNSIGNED, price DECIMAL(20,4),
  seen DATETIME(6), size ENUM('small', 'large'), details JSON, picture LONGBLOB);
INSERT INTO stock VALUES
  (1, '🪁 kite', ~0, -0.0001, '2001-02-03 04:05:06.000007', 'large', '{"tails": [1, "red", null]}', 0x00FF00),
  (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
UPDATE stock SET name = 'string', details = JSON_OBJECT('metres', 30) WHERE id = 2;
-- An event that spans several Raft entries.
INSERT INTO stock (name, picture) VALUES ('poster', REPEAT('pixel', 300000));
DELETE FROM stock WHERE name = 'poster';
ALTER TABLE stock ADD COLUMN shelf INT DEFAULT 4 AFTER id;

CREATE TABLE tally (n INT PRIMARY KEY) ENGINE = MyISAM;
INSERT INTO tally VALUES (1), (2);

XA START 'kept';
INSERT INTO stock (name) VALUES ('prepared, then committed');
XA END 'kept';
XA PREPARE 'kept';
XA COMMIT 'kept';

XA START 'undone';
INSERT INTO stock (name) VALUES ('prepared, then rolled back');
XA END 'undone';
XA PREPARE 'undone';
XA ROLLBACK 'undone';

XA START 'at once';
INSERT INTO stock (name) VALUES ('one phase');
XA END 'at once';
XA COMMIT 'at once' ONE PHASE;

-- An empty transaction of another server.
SET gtid_next = '7c0ffee0-2222-4333-8444-555555555555:3'; BEGIN; COMMIT;
SET gtid_next = 'AUTOMATIC';

FLUSH BINARY LOGS;
/*!80020 SET binlog_transaction_compression = ON */;
UPDATE stock SET shelf = shelf + id;
