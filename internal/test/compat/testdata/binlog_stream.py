"""Prints the row changes that python-mysql-replication reads: HOST PORT USER PASSWORD SERVER_ID position|GTID FILE.

FILE has its place, as NAME:OFFSET or a GTID set. Without one it starts where the library does, at the end of the log.
"""

import json
import sys
from pathlib import Path

from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.event import FormatDescriptionEvent, GtidEvent, XidEvent
from pymysqlreplication.gtid import Gtid, GtidSet
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent

host, port, user, password, server_id, by, saved = sys.argv[1:]
saved, place, seen = Path(saved), {}, None
if by == "GTID":
    place, seen = {"auto_position": saved.read_text()}, GtidSet(saved.read_text())
elif saved.exists():
    name, offset = saved.read_text().split(":")
    place = {"log_file": name, "log_pos": int(offset)}

stream = BinLogStreamReader(
    connection_settings={"host": host, "port": int(port), "user": user, "password": password},
    server_id=int(server_id), blocking=True, resume_stream=True, slave_heartbeat=1, verify_checksum=True, **place,
)
for event in stream:
    if isinstance(event, FormatDescriptionEvent):
        print("streaming", file=sys.stderr)
    elif isinstance(event, GtidEvent) and seen is not None and Gtid(event.gtid) not in seen:
        seen += Gtid(event.gtid)
    elif isinstance(event, (WriteRowsEvent, DeleteRowsEvent)):
        for row in event.rows:
            print(json.dumps({"after" if isinstance(event, WriteRowsEvent) else "before": row["values"]}))
    elif isinstance(event, UpdateRowsEvent):
        for row in event.rows:
            print(json.dumps({"before": row["before_values"], "after": row["after_values"]}))
    elif isinstance(event, XidEvent):
        following = saved.with_suffix(".next")
        following.write_text(f"{stream.log_file}:{stream.log_pos}" if seen is None else str(seen))
        following.replace(saved)
