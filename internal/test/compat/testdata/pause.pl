# A plugin of pt-online-schema-change. Before it copies rows, it waits while the file $PAUSE_FILE exists.
# The tool's own --pause-file looks only once a minute.
package pt_online_schema_change_plugin;

use strict;
use Time::HiRes ();

sub new { return bless {}, shift }

sub before_copy_rows { Time::HiRes::sleep(0.02) while -e $ENV{PAUSE_FILE} }

1;
