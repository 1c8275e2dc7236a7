-- Each way in which MySQL opens and closes a group of events.
CREATE DATABASE shapes;
USE shapes;
CREATE TABLE ledger (id INT AUTO_INCREMENT PRIMARY KEY, note VARCHAR(12000));
CREATE TABLE untransacted (n INT PRIMARY KEY) ENGINE = MyISAM;

-- Ends in a COMMIT query, as MyISAM has no XID.
INSERT INTO untransacted VALUES (10), (11);

BEGIN;
INSERT INTO ledger (note) VALUES ('before the savepoint');
SAVEPOINT halfway;
INSERT INTO ledger (note) VALUES ('rolled back');
ROLLBACK TO SAVEPOINT halfway;
INSERT INTO ledger (note) VALUES ('after the savepoint');
COMMIT;

-- Another transaction commits between a prepare and its outcome.
XA START 'late', 'branch', 7;
INSERT INTO ledger (note) VALUES ('prepared, then committed');
XA END 'late', 'branch', 7;
XA PREPARE 'late', 'branch', 7;
connect
INSERT INTO ledger (note) VALUES ('in between');
XA COMMIT 'late', 'branch', 7;

XA START 'dropped';
INSERT INTO ledger (note) VALUES ('prepared, then rolled back');
XA END 'dropped';
XA PREPARE 'dropped';
XA ROLLBACK 'dropped';

XA START 'direct';
INSERT INTO ledger (note) VALUES ('one phase');
XA END 'direct';
XA COMMIT 'direct' ONE PHASE;

-- DDL and rows under one GTID.
CREATE TABLE ledger_copy (PRIMARY KEY (id)) SELECT id, note FROM ledger;

-- A whole transaction in one payload event.
SET binlog_transaction_compression = ON;
BEGIN;
INSERT INTO ledger (note) VALUES (REPEAT('squeeze ', 1400));
UPDATE ledger SET note = CONCAT(note, '.') WHERE id < 3;
COMMIT;
SET binlog_transaction_compression = OFF;

-- The statement's text travels beside its rows, and only looks like a boundary.
SET binlog_rows_query_log_events = ON;
INSERT INTO ledger (note) VALUES ('COMMIT');
SET binlog_rows_query_log_events = OFF;

-- A statement, with the events that carry its context.
SET binlog_format = STATEMENT;
SET @label = 'from a variable';
INSERT INTO ledger (note) VALUES (CONCAT(@label, RAND()));
SET binlog_format = ROW;

-- Empty transactions of another server, out of order, that leave holes.
SET gtid_next = '5b1e7c02-0d4f-4a39-9c66-70e1f2a3b4c5:20'; BEGIN; COMMIT;
SET gtid_next = '5b1e7c02-0d4f-4a39-9c66-70e1f2a3b4c5:5'; BEGIN; COMMIT;
SET gtid_next = '5b1e7c02-0d4f-4a39-9c66-70e1f2a3b4c5:7'; BEGIN; COMMIT;
SET gtid_next = '5b1e7c02-0d4f-4a39-9c66-70e1f2a3b4c5:6'; BEGIN; COMMIT;

-- Tags: on the source's UUID, and on a UUID that has no untagged GTID.
SET gtid_next = 'AUTOMATIC:nightly';
INSERT INTO ledger (note) VALUES ('tagged');
SET gtid_next = 'e0e0e0e0-1111-4222-8333-444444444444:only_tagged:2'; BEGIN; COMMIT;
SET gtid_next = 'AUTOMATIC';

-- Changes of one row on both sides of a file change, and a file with no transaction.
UPDATE ledger SET note = 'old file' WHERE id = 1;
FLUSH BINARY LOGS;
FLUSH BINARY LOGS;
UPDATE ledger SET note = CONCAT(note, ', new file') WHERE id = 1;
