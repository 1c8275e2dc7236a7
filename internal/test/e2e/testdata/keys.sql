-- Changes whose result depends on their order, which parallel appliers must keep.
CREATE DATABASE ordering;
USE ordering;

-- Three guests rotate their seats through a spare one, then one changes its key.
CREATE TABLE seats (guest INT PRIMARY KEY, seat CHAR(2) NOT NULL UNIQUE);
INSERT INTO seats VALUES (1, 'a1'), (2, 'b1'), (3, 'c1');
UPDATE seats SET seat = 'zz' WHERE guest = 3;
UPDATE seats SET seat = 'c1' WHERE guest = 2;
UPDATE seats SET seat = 'b1' WHERE guest = 1;
UPDATE seats SET seat = 'a1' WHERE guest = 3;
UPDATE seats SET guest = 9 WHERE guest = 2;
BEGIN;
INSERT INTO seats VALUES (2, 'zz');
UPDATE seats SET seat = 'd1' WHERE guest = 2;
COMMIT;

-- Different bytes that are one key, by collation or by prefix.
CREATE TABLE handles (id INT PRIMARY KEY, handle VARCHAR(20) COLLATE utf8mb4_0900_ai_ci, bio TEXT, UNIQUE (handle), UNIQUE (bio(4)));
INSERT INTO handles VALUES (1, 'Renée', 'same start');
DELETE FROM handles WHERE id = 1;
INSERT INTO handles VALUES (2, 'RENEE', 'same beginning');

-- The log does not hold what the cascades do.
CREATE TABLE albums (id INT PRIMARY KEY, title VARCHAR(20));
CREATE TABLE tracks (id INT PRIMARY KEY, album INT, FOREIGN KEY (album) REFERENCES albums (id) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO albums VALUES (1, 'deleted'), (2, 'renamed'), (3, 'renumbered');
INSERT INTO tracks VALUES (10, 1), (20, 2), (30, 3);
DELETE FROM albums WHERE id = 1;
UPDATE albums SET title = 'kept its tracks' WHERE id = 2;
UPDATE albums SET id = 4 WHERE id = 3;

-- Equal rows and no key: only some of them change.
CREATE TABLE readings (sensor INT, level FLOAT);
INSERT INTO readings VALUES (NULL, 0.7), (NULL, 0.7), (NULL, 0.7), (NULL, 0.7);
UPDATE readings SET sensor = 1 LIMIT 1;
DELETE FROM readings WHERE sensor IS NULL LIMIT 2;
