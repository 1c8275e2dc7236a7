openapi: 3.1.0
info:
  title: binraft
  version: "1"
  description: |
    Any member takes any call, and forwards what needs the leader. A change is made at most once.
    A body is one JSON object of at most 1 MiB; an unknown or repeated field is refused.
    GTID sets are in MySQL's text form. A member without --token needs none, and listens on loopback only.

    The routes of one source are served under /channels/{channel} too, as the second server says; without that prefix
    they mean the channel "default". A path that names its own server concerns the cluster, and takes no prefix.
    A member that lacks a channel passes its calls on to one that has it, except those on its own ports (409).
    An unknown channel gives 404, and a malformed name 400.

    An operation's security names the weakest role that may call it: viewer, consumer, operator or admin.
    A token that is limited to a channel may call only that channel's routes, unless x-channel-tokens says otherwise:
    "filtered" is open to it, and shows or changes only what is its channel's; "refused" is closed to it.
servers:
  - url: /
  - url: /channels/{channel}
    variables: {channel: {default: default, description: "A channel's name."}}

paths:
  /cluster:
    get:
      operationId: Cluster
      tags: [members]
      summary: The members and their health
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/ClusterMemberList"}
        default: {$ref: "#/components/responses/Failure"}
  /overview:
    get:
      operationId: Overview
      tags: [members]
      summary: Every member with its readers
      description: A member that was removed answers 410 for a moment before it stops.
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Overview"}
        default: {$ref: "#/components/responses/Failure"}
  /members:
    servers: [{url: /}]
    get:
      operationId: Members
      tags: [members]
      summary: List the members
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: AddMember
      tags: [members]
      summary: Announce a member before it starts
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JoinRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: UpdateMember
      tags: [members]
      summary: Change a member's peer URL
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UpdateMemberRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: RemoveMember
      tags: [members]
      summary: Remove a member for good
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemberRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
  /members/replace:
    servers: [{url: /}]
    post:
      operationId: ReplaceMember
      tags: [members]
      summary: Give a member that lost its disk a new identity
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemberRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
  /members/join:
    servers: [{url: /}]
    post:
      operationId: Join
      tags: [members]
      summary: Admit a member that starts with --join; not for scripts
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JoinRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/JoinResult"}
        default: {$ref: "#/components/responses/Failure"}
  /leader:
    post:
      operationId: TransferLeader
      tags: [members]
      summary: Hand leadership to a member
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemberRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/MemberList"}
        default: {$ref: "#/components/responses/Failure"}
  /channels:
    servers: [{url: /}]
    get:
      operationId: Channels
      tags: [channels]
      summary: List the channels, the worst first
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/ChannelList"}
        default: {$ref: "#/components/responses/Failure"}
  /channels/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    servers: [{url: /}]
    get:
      operationId: Channel
      tags: [channels]
      summary: A channel's health and members
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/Channel"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SetChannel
      tags: [channels]
      summary: Add a channel and wait for its first leader, or begin to move one
      security: [{token: [admin]}]
      x-channel-tokens: refused
      requestBody: {required: false, content: {application/json: {schema: {$ref: "#/components/schemas/ChannelRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Channel"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: RemoveChannel
      tags: [channels]
      summary: Remove a channel with its history, accounts, tokens and jobs
      security: [{token: [admin]}]
      x-channel-tokens: refused
      description: The reply is the channel as it was. A call that lacks its confirmation gives 409, and says what would go.
      requestBody: {required: false, content: {application/json: {schema: {$ref: "#/components/schemas/RemoveChannelRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Channel"}
        default: {$ref: "#/components/responses/Failure"}
  /tokens:
    servers: [{url: /}]
    get:
      operationId: Tokens
      tags: [access]
      summary: List the named tokens
      security: [{token: [admin]}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/TokenList"}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: CreateToken
      tags: [access]
      summary: Create a named token; only this reply has its secret
      security: [{token: [admin]}]
      x-channel-tokens: filtered
      description: A token creates none that outlasts it, or that reaches beyond its channel.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Token"}
        default: {$ref: "#/components/responses/Failure"}
  /tokens/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    servers: [{url: /}]
    delete:
      operationId: RevokeToken
      tags: [access]
      summary: Revoke a named token
      security: [{token: [admin]}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /root-token:
    servers: [{url: /}]
    get:
      operationId: RootTokens
      tags: [access]
      summary: Where each member stands in a rotation of the root token
      security: [{token: [admin]}]
      x-channel-tokens: refused
      responses:
        "200": {$ref: "#/components/responses/RootTokenList"}
        default: {$ref: "#/components/responses/Failure"}
  /authority:
    servers: [{url: /}]
    get:
      operationId: Authority
      tags: [access]
      summary: The certificate that the members' own come from
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      description: A cluster without --token answers 404.
      responses:
        "200": {$ref: "#/components/responses/Authority"}
        default: {$ref: "#/components/responses/Failure"}
  /whoami:
    servers: [{url: /}]
    get:
      operationId: WhoAmI
      tags: [access]
      summary: The name, role and channel of the caller's token
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/Caller"}
        default: {$ref: "#/components/responses/Failure"}
  /audit:
    servers: [{url: /}]
    get:
      operationId: Audit
      tags: [access]
      summary: The newest records of all members' audit trails
      security: [{token: [admin]}]
      x-channel-tokens: filtered
      parameters:
        - {name: channel, in: query, schema: {type: string}, description: "By default all that the token reaches."}
        - {name: kind, in: query, schema: {type: string, enum: [change, login, dump, download, refusal]}}
        - {name: who, in: query, schema: {type: string}, description: "The name of a token or of a MySQL account."}
        - {name: since, in: query, schema: {type: string}, description: "A time with its zone."}
        - {name: before, in: query, schema: {type: string}, description: "A time with its zone. For the next page, give that of the last record."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
      responses:
        "200": {$ref: "#/components/responses/Audit"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/syncer/start:
    put:
      operationId: StartSyncer
      tags: [source]
      summary: Check a source and follow it; settings that are left out stay
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SyncerRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/SyncerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/syncer/stop:
    put:
      operationId: StopSyncer
      tags: [source]
      summary: Stop following the source
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/SyncerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/syncer/status:
    get:
      operationId: SyncerStatus
      tags: [source]
      summary: The syncer's settings and progress
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/SyncerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /failover:
    post:
      operationId: Failover
      tags: [source]
      summary: Make a replica the source; this may take minutes
      security: [{token: [operator]}]
      requestBody: {required: false, content: {application/json: {schema: {$ref: "#/components/schemas/FailoverRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/FailoverStatus"}
        default: {$ref: "#/components/responses/Failure"}
    get:
      operationId: FailoverStatus
      tags: [source]
      summary: The running or the latest failover
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/FailoverStatus"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: AbortFailover
      tags: [source]
      summary: End the failover under way
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/FailoverStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /failover/policy:
    get:
      operationId: Policy
      tags: [instances]
      summary: The failover policy, and whether a dead source would be replaced now
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SetPolicy
      tags: [instances]
      summary: Change the failover policy; fields that are left out stay
      security: [{token: [operator]}]
      description: It also takes ready and ready_reason, and ignores them, so that a script can send back what it read.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PolicyRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Failure"}
  /instances:
    get:
      operationId: Instances
      tags: [instances]
      summary: List the MySQL servers that the cluster looks after
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/InstanceList"}
        default: {$ref: "#/components/responses/Failure"}
  /instances/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: SetInstance
      tags: [instances]
      summary: Add or change an instance; fields that are left out stay
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/InstanceRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Instance"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: RemoveInstance
      tags: [instances]
      summary: Stop looking after an instance
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /instances/{name}/rejoin:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: RejoinInstance
      tags: [instances]
      summary: Make an instance a replica of the cluster again
      security: [{token: [operator]}]
      requestBody: {required: false, content: {application/json: {schema: {$ref: "#/components/schemas/RejoinRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Instance"}
        default: {$ref: "#/components/responses/Failure"}
  /errant:
    get:
      operationId: ErrantFiles
      tags: [instances]
      summary: List the saved files of errant transactions, also those of instances that were removed
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/ErrantFileList"}
        default: {$ref: "#/components/responses/Failure"}
  /instances/{name}/errant:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: ErrantFile
      tags: [instances]
      summary: Download the saved transactions that only this instance had
      security: [{token: [operator]}]
      parameters:
        - {name: file, in: query, schema: {type: string}, description: "One of its errant_files; by default the latest."}
      responses:
        "200": {description: "A standard binlog file. A failure on the way leaves it short of its Content-Length.", content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /instances/{name}/errant/{file}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}, {name: file, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: DeleteErrantFile
      tags: [instances]
      summary: Delete a file of errant transactions from every member
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /instances/{name}/writable:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: Writable
      tags: [instances]
      summary: Whether a load balancer should send writes to the instance
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: "It is not, or there is no such instance.", content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
    head:
      operationId: WritableHead
      tags: [instances]
      summary: The same without a body
      security: []
      responses:
        "200": {description: It is so.}
        "503": {description: "It is not, or there is no such instance."}
    options:
      operationId: WritableOptions
      tags: [instances]
      summary: The same, as HAProxy asks by default
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: "It is not, or there is no such instance.", content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
  /instances/{name}/readable:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
      - {name: prefer, in: query, schema: {type: string, enum: [replicas]}, description: "The source is then readable only while no replica is."}
    get:
      operationId: Readable
      tags: [instances]
      summary: Whether a load balancer should send reads to the instance
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: "It is not, or there is no such instance.", content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
    head:
      operationId: ReadableHead
      tags: [instances]
      summary: The same without a body
      security: []
      responses:
        "200": {description: It is so.}
        "503": {description: "It is not, or there is no such instance."}
    options:
      operationId: ReadableOptions
      tags: [instances]
      summary: The same, as HAProxy asks by default
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: "It is not, or there is no such instance.", content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
  /events:
    get:
      operationId: Events
      tags: [instances]
      summary: What the cluster has detected, decided and done, newest first
      security: [{token: [viewer]}, {readToken: []}]
      parameters:
        - {name: after, in: query, schema: {type: integer, minimum: 0}, description: "Only the events with a higher id."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}, description: "At most this many, the newest."}
      responses:
        "200": {$ref: "#/components/responses/EventList"}
        default: {$ref: "#/components/responses/Failure"}
  /router:
    get:
      operationId: Router
      tags: [instances]
      summary: This member's write port and read port
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Router"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SetRouter
      tags: [instances]
      summary: Open, move or close those ports; this outlasts a restart, over the flags
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RouterRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Router"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/server/start:
    put:
      operationId: StartServer
      tags: [server]
      summary: Open this member's MySQL port
      security: [{token: [operator]}]
      x-channel-tokens: refused
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ServerRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/ServerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/server/stop:
    put:
      operationId: StopServer
      tags: [server]
      summary: Close this member's MySQL port
      security: [{token: [operator]}]
      x-channel-tokens: refused
      responses:
        "200": {$ref: "#/components/responses/ServerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/server/status:
    get:
      operationId: ServerStatus
      tags: [server]
      summary: This member's progress and readers
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/ServerStatus"}
        default: {$ref: "#/components/responses/Failure"}
  /users:
    get:
      operationId: Users
      tags: [server]
      summary: List the accounts of the MySQL port
      description: Without a prefix, those of every channel that the token reaches.
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {$ref: "#/components/responses/UserList"}
        default: {$ref: "#/components/responses/Failure"}
  /users/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: SetUser
      tags: [server]
      summary: Create or change an account; fields that are left out stay
      security: [{token: [operator]}]
      x-channel-tokens: filtered
      description: Without a prefix, the channel is the body's, or else the token's, or else the account's, or else the default one.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UserRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/User"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: DeleteUser
      tags: [server]
      summary: Delete an account
      security: [{token: [operator]}]
      x-channel-tokens: filtered
      description: Without a prefix, the channel is the token's, or else the account's.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /sessions:
    get:
      operationId: Sessions
      tags: [server]
      summary: List the connections to the channel's log on all of its members that answer, the oldest first
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/SessionList"}
        default: {$ref: "#/components/responses/Failure"}
  /sessions/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: integer, minimum: 1}, description: "The session's id."}]
    delete:
      operationId: EndSession
      tags: [server]
      summary: Close a connection
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/files:
    get:
      operationId: BinlogFiles
      tags: [binlog]
      summary: List the files on this member's disk
      security: [{token: [viewer]}, {readToken: []}]
      parameters:
        - {name: after, in: query, schema: {type: string}, description: "Only the files after the one of this name."}
        - {name: before, in: query, schema: {type: string}, description: "Only the files before the one of this name."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}, description: "At most this many, the oldest."}
        - {name: last, in: query, schema: {type: integer, minimum: 1}, description: "In place of limit, at most this many, the newest."}
      responses:
        "200": {$ref: "#/components/responses/BinlogFileList"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/files/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: Download
      tags: [binlog]
      summary: Download a standard binlog file, or a part of one
      security: [{token: [operator]}]
      parameters:
        - {name: from, in: query, schema: {type: integer}, description: "A position; by default the file's start."}
        - {name: to, in: query, schema: {type: integer}, description: "A position; by default the file's end."}
      responses:
        "200": {description: "The file. A failure on the way leaves it short of its Content-Length.", content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/archive:
    get:
      operationId: ArchivedFiles
      tags: [binlog]
      summary: List the files that only the archive has
      security: [{token: [viewer]}, {readToken: []}]
      parameters:
        - {name: after, in: query, schema: {type: string}, description: "Only the files after the one of this name."}
        - {name: before, in: query, schema: {type: string}, description: "Only the files before the one of this name."}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}, description: "At most this many, the oldest."}
        - {name: last, in: query, schema: {type: integer, minimum: 1}, description: "In place of limit, at most this many, the newest."}
      responses:
        "200": {$ref: "#/components/responses/BinlogFileList"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/locate:
    get:
      operationId: Locate
      tags: [binlog]
      summary: Find a transaction by exactly one of the parameters
      security: [{token: [viewer]}, {readToken: []}]
      parameters:
        - {name: gtid, in: query, schema: {type: string}, description: "This transaction."}
        - {name: time, in: query, schema: {type: string}, description: "The first that committed then or later."}
        - {name: after, in: query, schema: {type: string}, description: "The first outside this GTID set."}
        - {name: position, in: query, schema: {type: string}, description: "FILE:POSITION."}
      responses:
        "200": {$ref: "#/components/responses/Location"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/export:
    get:
      operationId: PlanExport
      tags: [binlog]
      summary: List the parts of files that hold a range of transactions
      security: [{token: [viewer]}, {readToken: []}]
      parameters:
        - {name: from, in: query, schema: {type: string}, description: "The start. A GTID, a time with its zone, or FILE:POSITION."}
        - {name: after, in: query, schema: {type: string}, description: "In place of from, the GTID set to start after."}
        - {name: before, in: query, schema: {type: string}, description: "The end, which is left out. A GTID, a time with its zone, or FILE:POSITION."}
      responses:
        "200": {$ref: "#/components/responses/Export"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/purge:
    post:
      operationId: Purge
      tags: [binlog]
      summary: Remove the oldest files; give one of to and before
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PurgeRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/PurgeResult"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/retention:
    get:
      operationId: Retention
      tags: [binlog]
      summary: The retention, and what is held
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Retention"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SetRetention
      tags: [binlog]
      summary: Change the retention; fields that are left out stay
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RetentionRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Retention"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/holds:
    get:
      operationId: Holds
      tags: [binlog]
      summary: List the holds
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/HoldList"}
        default: {$ref: "#/components/responses/Failure"}
  /binlog/holds/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: SetHold
      tags: [binlog]
      summary: Keep all that comes after a GTID set
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HoldRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: DeleteHold
      tags: [binlog]
      summary: Remove a hold
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs:
    get:
      operationId: Jobs
      tags: [jobs]
      summary: List the jobs that the cluster runs
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/JobList"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: Job
      tags: [jobs]
      summary: A job's state and progress
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SubmitJob
      tags: [jobs]
      summary: Create a job, or replace its definition
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/JobFile"}}}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: DeleteJob
      tags: [jobs]
      summary: Remove a job, its checkpoint and its hold
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/JobDeleted"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{name}/pause:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: PauseJob
      tags: [jobs]
      summary: Stop a job at its checkpoint
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{name}/resume:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: ResumeJob
      tags: [jobs]
      summary: Start a job again that is paused, has failed or is done
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{name}/resync:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: ResyncJob
      tags: [jobs]
      summary: Copy tables of a job again, while its other tables go on
      security: [{token: [operator]}]
      description: >-
        Stores the request, and waits up to 3 seconds for the job's answer. A name that the job lacks gives 400, and a
        refusal 409. The job's status has the answer to a request that is still queued, under its id.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ResyncRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Resync"}
        default: {$ref: "#/components/responses/Failure"}
  /subscriptions:
    get:
      operationId: Subscriptions
      tags: [subscriptions]
      summary: List the subscriptions
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/SubscriptionList"}
        default: {$ref: "#/components/responses/Failure"}
  /subscriptions/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: Subscription
      tags: [subscriptions]
      summary: A subscription's settings and progress
      security: [{token: [viewer]}, {readToken: []}]
      responses:
        "200": {$ref: "#/components/responses/Subscription"}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: SetSubscription
      tags: [subscriptions]
      summary: Create or change a subscription
      security: [{token: [operator]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Subscription"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: DeleteSubscription
      tags: [subscriptions]
      summary: Remove a subscription, its cursor and its hold
      security: [{token: [operator]}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /subscriptions/{name}/get:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: Get
      tags: [subscriptions]
      summary: Take the next batch, and the lease
      security: [{token: [consumer]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/GetRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        default: {$ref: "#/components/responses/Failure"}
  /subscriptions/{name}/ack:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: Ack
      tags: [subscriptions]
      summary: Acknowledge the oldest outstanding batch
      security: [{token: [consumer]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/AckRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /subscriptions/{name}/rollback:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      operationId: Rollback
      tags: [subscriptions]
      summary: Take batches back, so that their messages come again
      security: [{token: [consumer]}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RollbackRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Failure"}
  /healthz:
    servers: [{url: /}]
    get:
      operationId: Healthy
      tags: [monitoring]
      summary: Whether the process answers
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
    head:
      operationId: HealthyHead
      tags: [monitoring]
      summary: The same without a body
      security: []
      responses:
        "200": {description: It is so.}
  /readyz:
    get:
      operationId: Ready
      tags: [monitoring]
      summary: Whether clients should use this member
      security: []
      responses:
        "200": {description: It is so., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
        "503": {description: It is not ready., content: {application/json: {schema: {$ref: "#/components/schemas/Probe"}}}}
    head:
      operationId: ReadyHead
      tags: [monitoring]
      summary: The same without a body
      security: []
      responses:
        "200": {description: It is so.}
        "503": {description: It is not ready.}
  /metrics:
    servers: [{url: /}]
    get:
      operationId: Metrics
      tags: [monitoring]
      summary: This member's metrics
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {description: "Prometheus's text format.", content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /debug/pprof/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    servers: [{url: /}]
    get:
      operationId: Profile
      tags: [monitoring]
      summary: A Go profile, such as heap, goroutine, profile (the CPU) or trace
      security: [{token: [admin]}]
      x-channel-tokens: refused
      parameters:
        - {name: seconds, in: query, schema: {type: integer}, description: "How long to record."}
        - {name: debug, in: query, schema: {type: integer}, description: "1 or 2 for text."}
      responses:
        "200": {description: "The profile.", content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /openapi.yaml:
    servers: [{url: /}]
    get:
      operationId: OpenAPI
      tags: [monitoring]
      summary: This description
      security: [{token: [viewer]}, {readToken: []}]
      x-channel-tokens: filtered
      responses:
        "200": {description: "OpenAPI 3.1.", content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /:
    servers: [{url: /}]
    get:
      operationId: Console
      tags: [console]
      summary: The console's page
      security: []
      responses:
        "200": {description: "The page.", content: {text/html: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /console/{file}:
    parameters: [{name: file, in: path, required: true, schema: {type: string}}]
    servers: [{url: /}]
    get:
      operationId: ConsoleFile
      tags: [console]
      summary: A script, style sheet or image of the console
      security: []
      responses:
        "200": {description: "The file.", content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A named token, or the cluster's --token, which is an admin of all channels."}
    readToken: {type: http, scheme: bearer, description: "The member's --read-token, which is a viewer of all channels."}

  responses:
    Failure:
      description: |
        400, 413: the request is wrong in itself, or too large.
        401, 403: the token is missing, wrong or expired, or its role or channel does not allow the call.
        404, 405: no such thing, or the wrong method.
        409: the cluster's state forbids the change.
        410: the history is purged.
        500: the member failed.
        502: a MySQL server failed, or the leader did while it had the call, whose outcome is then unknown.
        503: the cluster cannot take the call now, or the member cannot tell whether a named token is revoked.
        504: the call took over a minute.
      content:
        application/json:
          schema: {type: object, required: [message], properties: {message: {type: string, description: The cause.}}}
    Done:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: string, const: ""}
    Audit:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Audit"}
    Authority:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Authority"}
    Batch:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Batch"}
    BinlogFileList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/BinlogFile"}}
    Caller:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Caller"}
    Channel:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Channel"}
    ChannelList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Channel"}}
    ClusterMemberList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/ClusterMember"}}
    EventList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Event"}}
    Export:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Export"}
    FailoverStatus:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/FailoverStatus"}
    HoldList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Hold"}}
    Instance:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Instance"}
    InstanceList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Instance"}}
    ErrantFileList:
      description: The files
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/ErrantFile"}}
    Job:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Job"}
    JobDeleted:
      description: The job is gone from the cluster, even if the reply has a warning.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data:
                type: string
                description: >-
                  Empty, or a warning that the job's checkpoint on its target, and its holds in other clusters,
                  may remain. `binraft job reset` removes them.
    JobList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Job"}}
    JoinResult:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: object}
    Location:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Location"}
    MemberList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Member"}}
    Overview:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Overview"}
    Policy:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Policy"}
    PurgeResult:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/PurgeResult"}
    Resync:
      description: The request is stored.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Resync"}
    Retention:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Retention"}
    RootTokenList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/RootToken"}}
    Router:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Router"}
    ServerStatus:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/ServerStatus"}
    Session:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Session"}
    SessionList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Session"}}
    Subscription:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Subscription"}
    SubscriptionList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Subscription"}}
    SyncerStatus:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/SyncerStatus"}
    Token:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/Token"}
    TokenList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/Token"}}
    User:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {$ref: "#/components/schemas/User"}
    UserList:
      description: Success.
      content:
        application/json:
          schema:
            type: object
            required: [message, data]
            properties:
              message: {type: string, const: success}
              data: {type: array, items: {$ref: "#/components/schemas/User"}}

  schemas:
    AckRequest:
      type: object
      required: [consumer, batch_id]
      additionalProperties: false
      properties:
        consumer: {type: string}
        batch_id: {type: integer, format: int64, description: "The oldest outstanding batch; -1 only renews the lease."}
    Archive:
      type: object
      properties:
        url: {type: string}
        last_file: {type: string}
        pending_files: {type: integer, format: int64}
        last_error: {type: string}
    Audit:
      type: object
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}, description: "The newest first."}
        missing: {type: array, items: {type: string}, description: "The members whose records are not among them, and why."}
    AuditRecord:
      type: object
      properties:
        time: {type: string, format: date-time}
        member: {type: string, description: "The member that recorded it."}
        kind: {type: string, enum: [change, login, dump, download, refusal]}
        channel: {type: string, description: "Absent for what concerns the cluster."}
        who: {type: string, description: "A token or a MySQL account; (several) in a summary of different ones."}
        from: {type: string, description: "The caller's address."}
        via: {type: string, description: "The member that passed it on, by name or address."}
        what: {type: string}
        status: {type: integer, description: "That of a REST call."}
        count: {type: integer, description: "How many refusals a summary stands for."}
    Authority:
      type: object
      properties:
        pem: {type: string}
    Batch:
      type: object
      properties:
        batch_id: {type: integer, format: int64, description: "-1 without messages."}
        messages: {type: array, items: {type: object}}
        done: {type: boolean, description: "A subscription of mode full has nothing more."}
    BinlogFile:
      type: object
      properties:
        name: {type: string}
        size: {type: integer, format: int64}
        created_at: {type: string, format: date-time}
        last_event_at: {type: string, format: date-time}
        previous_gtid_set: {type: string}
        gtid_set: {type: string}
        source_uuid: {type: string}
        source_file: {type: string}
        archived: {type: boolean}
    Caller:
      type: object
      properties:
        name: {type: string, description: "A named token, (root) or (read token)."}
        role: {type: string, enum: [viewer, consumer, operator, admin]}
        channel: {type: string, description: "The only one that it reaches; empty for all."}
    CatchUpProgress:
      type: object
      properties:
        applied_transactions: {type: integer, format: int64}
        left_transactions: {type: integer, format: int64}
        seconds_left: {type: [number, "null"], description: "Null when unknown."}
    Channel:
      type: object
      properties:
        name: {type: string}
        health: {type: string, enum: [down, degraded, moving, ok, idle]}
        problems: {type: array, items: {type: string}, description: "Why it is down, degraded or moving."}
        members: {type: array, items: {type: string}, description: "Those that hold it now."}
        placement: {type: array, items: {type: string}, description: "Those that it belongs on; empty for all."}
        leader: {type: string}
        source: {type: string, description: "The HOST:PORT that it follows or has followed."}
        running: {type: boolean}
        connected: {type: boolean}
        semi_sync: {type: boolean}
        lossless: {type: boolean}
        lag_seconds: {type: [number, "null"], description: "Null when unknown."}
        executed_gtid_set: {type: string}
        files: {type: integer, format: int64}
        held_bytes: {type: integer, format: int64, description: "The history that each of its members holds."}
        readers: {type: integer}
        jobs: {type: integer, description: "Its submitted jobs and its subscriptions."}
    ChannelRequest:
      type: object
      additionalProperties: false
      properties:
        members: {type: array, items: {type: string}, description: "Those that it belongs on; empty for all. If left out, the placement stays, and a new channel is on all."}
        only_if: {type: string, enum: [new, exists], description: "Refuse a call that would move a channel, or add one."}
    ClusterMember:
      type: object
      properties:
        Id: {type: string, description: "Hexadecimal."}
        name: {type: string}
        peerURLs: {type: array, items: {type: string}}
        adminURLs: {type: array, items: {type: string}}
        isLeader: {type: boolean}
        role: {type: string, enum: [leader, follower, learner]}
        healthy: {type: boolean}
        problem: {type: string, description: "Why it is not healthy."}
        lag_entries: {type: integer, format: int64, minimum: 0}
        applied_index: {type: integer, format: int64, minimum: 0}
        mysql_addr: {type: string, description: "HOST:PORT."}
        executed_gtid_set: {type: string}
        disk_used_bytes: {type: integer, format: int64}
        disk_free_bytes: {type: integer, format: int64}
        mended: {type: integer, format: int64, description: "The damaged places in its log that it has mended since its process began."}
        last_mend: {type: string, description: "The latest of them."}
        known_version: {type: integer, description: "The newest cluster version that the member knows, or 0 before it has said."}
        cluster_version: {type: integer, description: "The cluster version in use."}
    Duration:
      type: string
      description: Text such as 30s, 168h or 7d.
    ErrantFile:
      type: object
      properties:
        instance: {type: string}
        name: {type: string}
        gtid_set: {type: string}
        size: {type: integer, format: int64}
        saved_at: {type: string, format: date-time}
        rebuilt: {type: boolean, description: "The instance has been rebuilt since, so the file is the only copy."}
    Event:
      type: object
      properties:
        id: {type: integer, format: int64, description: "It rises with each event, though not by one."}
        time: {type: string, format: date-time}
        kind: {type: string, description: "Such as source_dead, failover_step or instance_state. Later versions may add kinds."}
        message: {type: string}
        member: {type: string, description: "The leader that recorded it."}
        instance: {type: string}
        state: {type: string, description: "The instance's state."}
        old_source: {type: string, description: "HOST:PORT."}
        new_source: {type: string, description: "HOST:PORT."}
        step: {type: string, description: "The failover's step."}
        automatic: {type: boolean}
        evidence: {type: array, items: {type: string}}
        cause: {type: integer, format: int64, description: "The id of the event for which a hook ran."}
        channel: {type: string, description: "Only in what a hook gets."}
    Export:
      type: object
      properties:
        files: {type: array, items: {$ref: "#/components/schemas/ExportFile"}}
        previous_gtid_set: {type: string}
        gtid_set: {type: string}
        warnings: {type: array, items: {type: string}}
    ExportFile:
      type: object
      properties:
        name: {type: string}
        from: {type: integer, format: int64, minimum: 0}
        to: {type: integer, format: int64, minimum: 0}
        size: {type: integer, format: int64}
    FailoverRequest:
      type: object
      description: With neither mysql_addr nor instance, the candidate is the best instance.
      additionalProperties: false
      properties:
        mysql_addr: {type: string, description: "The candidate's HOST:PORT."}
        instance: {type: string, description: "In place of mysql_addr, the candidate's name."}
        mysql_user: {type: string, description: "By default the syncer's login."}
        mysql_password: {type: string, format: password}
        admin_user: {type: string, description: "The login that reconfigures both servers; by default the policy's, or else mysql_user."}
        admin_password: {type: string, format: password}
        tls: {$ref: "#/components/schemas/TLS"}
        dry_run: {type: boolean, description: "Check and report, and change nothing."}
        force: {type: boolean, description: "Go on although the old source cannot be fenced and was not lossless, or the candidate has errant transactions."}
    FailoverStatus:
      type: object
      properties:
        state: {type: string, enum: [none, running, aborting, done, aborted, dry_run]}
        step: {type: string}
        old_source: {type: string}
        candidate: {type: string}
        started_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        last_error: {type: string}
        plan: {type: array, items: {type: string}}
        warnings: {type: array, items: {type: string}}
        automatic: {type: boolean, description: "Whether the cluster began it by itself."}
        progress: {$ref: "#/components/schemas/CatchUpProgress", description: "Present while the candidate applies what it lacks."}
    GetRequest:
      type: object
      required: [consumer]
      additionalProperties: false
      properties:
        consumer: {type: string, description: "A name for the calling process."}
        batch_size: {type: integer, format: int64, minimum: 0, description: "The most messages; 1,000 by default, up to 100,000."}
        wait: {$ref: "#/components/schemas/Duration", description: "How long to wait for a first message; 5s by default, up to 30s."}
        lease: {$ref: "#/components/schemas/Duration", description: "30s by default, from 1s to 1h."}
    Hold:
      type: object
      properties:
        name: {type: string}
        gtid_set: {type: string}
        moved_at: {type: string, format: date-time}
        file: {type: string, description: "The oldest file on disk that it needs."}
        bytes: {type: integer, format: int64, description: "The size of that file and all later ones."}
        missing_gtid_set: {type: string, description: "What it needs and the cluster cannot serve."}
        owner: {type: string, description: "The ID of the job that it belongs to, if any."}
        checkpoint: {type: string, description: "Where that job keeps its checkpoint."}
        account: {type: string, description: "The only account of the MySQL port that may see and move it, if any."}
    HoldRequest:
      type: object
      required: [gtid_set]
      additionalProperties: false
      properties:
        gtid_set: {type: string, description: "The transactions that are no longer needed."}
        account: {type: string, description: "An account of the channel, which gets the hold."}
    Instance:
      type: object
      properties:
        name: {type: string}
        mysql_addr: {type: string}
        priority: {type: integer}
        role: {type: string, enum: [source, replica]}
        state: {type: string, enum: [ok, lagging, broken, unreachable, fenced, diverged]}
        applied_gtid_set: {type: string}
        lag_seconds: {type: [number, "null"], description: "Null when unknown."}
        last_error: {type: string}
        server_uuid: {type: string}
        version: {type: string}
        maintenance: {type: boolean}
        cloning: {type: boolean}
        behind_transactions: {type: integer, format: int64, description: "The cluster's transactions that it has not applied."}
        catch_up_seconds: {type: [number, "null"], description: "How long those would take. Null when unknown."}
        candidate_rank: {type: integer, description: "1 for the instance that a failover would promote now; 0 for one that it would not."}
        not_candidate_reason: {type: string}
        errant_gtid_set: {type: string, description: "What it has and the cluster never had."}
        errant_files: {type: array, items: {$ref: "#/components/schemas/ErrantFile"}}
    InstanceRequest:
      type: object
      additionalProperties: false
      properties:
        mysql_addr: {type: string, description: "HOST:PORT. A new instance needs it."}
        priority: {type: integer, minimum: 0, maximum: 100, description: "50 by default. One with 0 is never promoted."}
        maintenance: {type: boolean, description: "The cluster only watches it."}
        clone: {type: boolean, description: "Replace all its data with that of a healthy instance."}
    Job:
      type: object
      properties:
        name: {type: string}
        state: {type: string, enum: [pending, running, paused, failed, done]}
        member: {type: string, description: "Runs the job, or ran it last."}
        members: {type: array, items: {type: string}, description: "Those that may run it; empty for all."}
        sources: {type: array, items: {type: string}}
        targets: {type: array, items: {type: string}}
        phase: {type: string, description: "One of checking, copying, catching up, streaming, resyncing, done and cut over."}
        executed_gtid_set: {type: string}
        lag_seconds: {type: [number, "null"], description: "Null when unknown, as during the copy. It counts the age of tables that are being resynced."}
        stream_lag_seconds: {type: [number, "null"], description: "The lag of the tables that are not being resynced."}
        copy_percent: {type: [number, "null"], description: "How far the copy has come; it never falls. Null when unknown."}
        rows_per_second: {type: number}
        changes_per_second: {type: number}
        last_error: {type: string, description: "A viewer or a consumer is told only that there is one."}
        giving_way: {type: string, description: "Why it waits for a busy source or a lagging replica; empty while it does not."}
        counters: {$ref: "#/components/schemas/JobCounters"}
        tables: {type: array, items: {$ref: "#/components/schemas/JobTable"}}
        resyncing_tables: {type: integer, description: "The tables that are being copied again, or wait for that."}
        resyncs: {type: array, items: {$ref: "#/components/schemas/JobResync"}, description: "Up to 100 of them."}
        resync_answers: {type: array, items: {$ref: "#/components/schemas/ResyncAnswer"}, description: "The answers to the latest 32 requests."}
    JobCounters:
      type: object
      properties:
        rows_read: {type: integer, format: int64}
        rows_written: {type: integer, format: int64}
        rows_rejected: {type: integer, format: int64}
        rows_missing: {type: integer, format: int64}
        changes_applied: {type: integer, format: int64}
        changes_merged: {type: integer, format: int64}
        conflicts: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        restarts: {type: integer, format: int64}
        resyncs_begun: {type: integer, format: int64}
        resyncs_done: {type: integer, format: int64}
    JobFile:
      type: object
      description: A job file as JSON. docs/job-file.md has its keys.
      additionalProperties: true
    JobResync:
      type: object
      properties:
        name: {type: string, description: "The table's name on the target."}
        cause: {type: string, description: "Withheld from a viewer or a consumer."}
        state: {type: string, enum: [waiting, copying, catching up]}
        rows: {type: integer, format: int64}
        estimate: {type: integer, format: int64}
        since: {type: string, format: date-time, description: "The moment of the source that the target's table stands at."}
    JobTable:
      type: object
      properties:
        name: {type: string}
        rows: {type: integer, format: int64}
        estimate: {type: integer, format: int64}
        done: {type: boolean}
    JoinRequest:
      type: object
      required: [name, peer_url]
      additionalProperties: false
      properties:
        name: {type: string}
        peer_url: {type: string, description: "http://HOST:PORT or https://HOST:PORT."}
        admin_url: {type: string}
        learner: {type: boolean, description: "Serves replicas and never votes."}
    Location:
      type: object
      properties:
        file: {type: string}
        position: {type: integer, format: int64, minimum: 0}
        gtid: {type: string, description: "Empty at the end of the log."}
        time: {type: string, format: date-time}
        gtid_set: {type: string, description: "All that comes before it."}
    Member:
      type: object
      properties:
        Id: {type: integer, format: int64, minimum: 0, description: "Below 2^53."}
        name: {type: string}
        peerURLs: {type: array, items: {type: string}}
        adminURLs: {type: array, items: {type: string}}
        learner: {type: boolean, description: "Serves replicas and never votes."}
    MemberRequest:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {type: string}
        peer_url: {type: string, description: "If given, must be the member's present URL."}
    Overview:
      type: object
      properties:
        member: {type: string, description: "The member that answered."}
        time: {type: string, format: date-time}
        members: {type: array, items: {$ref: "#/components/schemas/OverviewMember"}}
        read_only: {type: boolean, description: "Whether the caller's token allows no change."}
    OverviewMember:
      type: object
      properties:
        Id: {type: string, description: "Hexadecimal."}
        name: {type: string}
        peerURLs: {type: array, items: {type: string}}
        adminURLs: {type: array, items: {type: string}}
        isLeader: {type: boolean}
        role: {type: string, enum: [leader, follower, learner]}
        healthy: {type: boolean}
        problem: {type: string, description: "Why it is not healthy."}
        lag_entries: {type: integer, format: int64, minimum: 0}
        applied_index: {type: integer, format: int64, minimum: 0}
        mysql_addr: {type: string, description: "HOST:PORT."}
        executed_gtid_set: {type: string}
        disk_used_bytes: {type: integer, format: int64}
        disk_free_bytes: {type: integer, format: int64}
        mended: {type: integer, format: int64, description: "The damaged places in its log that it has mended since its process began."}
        last_mend: {type: string, description: "The latest of them."}
        known_version: {type: integer, description: "The newest cluster version that the member knows, or 0 before it has said."}
        cluster_version: {type: integer, description: "The cluster version in use."}
        reachable: {type: boolean}
        applied_bytes: {type: integer, format: int64, description: "The bytes of the entries that it has applied."}
        readers: {type: array, items: {$ref: "#/components/schemas/Slave"}}
    Policy:
      type: object
      properties:
        auto: {type: boolean}
        admin_user: {type: string}
        detect_after: {$ref: "#/components/schemas/Duration"}
        cooldown: {$ref: "#/components/schemas/Duration"}
        rebuild: {type: string, enum: [never, clone]}
        max_lag: {$ref: "#/components/schemas/Duration"}
        ready: {type: boolean, description: "Whether the source would be replaced if it died now."}
        ready_reason: {type: string, description: "Why not."}
    PolicyRequest:
      type: object
      properties:
        auto: {type: boolean, description: "Replace a dead source without an operator."}
        admin_user: {type: string, description: "The login with which the cluster changes the instances."}
        admin_password: {type: string, format: password}
        detect_after: {$ref: "#/components/schemas/Duration", description: "How long the source must be silent; 3s by default, from 500ms to 10m."}
        cooldown: {$ref: "#/components/schemas/Duration", description: "The least time between automatic failovers; 10m by default, up to 30d."}
        rebuild: {type: string, enum: [never, clone], description: "What becomes of a diverged instance; never by default."}
        max_lag: {$ref: "#/components/schemas/Duration", description: "The lag above which a replica is lagging; 5s by default, from 1s to 24h."}
    Probe:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ok, ready, not ready, writable, not writable, readable, not readable]}
        message: {type: string, description: Why not.}
    PurgeRequest:
      type: object
      additionalProperties: false
      properties:
        to: {type: string, description: "The first file to keep."}
        before: {type: string, format: date-time, description: "Purge the files whose last event is older."}
        dry_run: {type: boolean, description: "Check and report, and change nothing."}
        force: {type: boolean, description: "Purge also what holds and readers still need."}
    PurgeResult:
      type: object
      properties:
        files: {type: array, items: {type: string}}
        bytes: {type: integer, format: int64}
        purged_gtid_set: {type: string}
        kept_because: {type: string, description: "Why it stopped short, if it did."}
    RejoinRequest:
      type: object
      additionalProperties: false
      properties:
        clone: {type: boolean, description: "Replace all its data with that of a healthy instance."}
    RemoveChannelRequest:
      type: object
      additionalProperties: false
      properties:
        confirm: {type: string, description: "The channel's name. Only one with a leader, no file and no job goes without."}
    Resync:
      type: object
      properties:
        job: {type: string}
        id: {type: string}
        state: {type: string, enum: [queued, accepted, done]}
        tables: {type: array, items: {type: string}, description: "The source's tables that the names have matched."}
        note: {type: string, description: "Why the request is still queued."}
    ResyncAnswer:
      type: object
      properties:
        id: {type: string}
        state: {type: string, enum: [accepted, refused, done]}
        refusal: {type: string, description: "A viewer or a consumer is told only that there is one."}
    ResyncRequest:
      type: object
      additionalProperties: false
      properties:
        tables:
          type: array
          items: {type: string}
          maxItems: 1000
          description: SCHEMA.TABLE as the source has it, a pattern, or a bare name that only one schema of the job has.
        table: {type: string, description: "Short for tables with one name."}
    Retention:
      type: object
      properties:
        retain_size: {$ref: "#/components/schemas/Size", description: "0 for no limit."}
        retain_age: {$ref: "#/components/schemas/Duration", description: "0 for no limit."}
        hard_cap: {$ref: "#/components/schemas/Size"}
        held_bytes: {type: integer, format: int64}
        files: {type: integer, format: int64}
        oldest_commit_at: {type: string, format: date-time, description: "Of the first transaction on disk; absent without one."}
        archive: {$ref: "#/components/schemas/Archive"}
        warnings: {type: array, items: {type: string}}
    RetentionRequest:
      type: object
      additionalProperties: false
      properties:
        retain_size: {$ref: "#/components/schemas/Size", description: "0 for no limit."}
        retain_age: {$ref: "#/components/schemas/Duration", description: "0 for no limit."}
        hard_cap: {$ref: "#/components/schemas/Size", description: "The size past which needed history goes too; 0 for twice retain_size."}
    RollbackRequest:
      type: object
      required: [consumer]
      additionalProperties: false
      properties:
        consumer: {type: string}
        batch_id: {type: integer, format: int64, description: "The first batch to take back; by default the oldest."}
        release: {type: boolean, description: "Also end the lease."}
    RootToken:
      type: object
      properties:
        member: {type: string}
        uses: {type: string, description: "The fingerprint of the token that it presents."}
        accepts: {type: array, items: {type: string}, description: "The fingerprints of those that it accepts."}
        problem: {type: string, description: "What it waits for, or why it has not answered."}
    Router:
      type: object
      properties:
        write_addr: {type: string, description: "Empty while the port is closed."}
        read_addr: {type: string, description: "Empty while the port is closed."}
        source: {type: string, description: "Where the write port leads; empty while new connections wait."}
        wait_reason: {type: string}
        readers: {type: array, items: {type: string}, description: "Where the read port leads."}
        write_connections: {type: integer}
        read_connections: {type: integer}
        waiting_connections: {type: integer}
        last_error: {type: string, description: "Why a port that should be open is not."}
    RouterRequest:
      type: object
      additionalProperties: false
      properties:
        write_addr: {type: string, description: "HOST:PORT, or empty to close the port."}
        read_addr: {type: string, description: "HOST:PORT, or empty to close the port."}
    ServerRequest:
      type: object
      additionalProperties: false
      properties:
        addr: {type: string, description: "HOST:PORT; by default the member's present address."}
        user: {type: string}
        password: {type: string, format: password}
    ServerStatus:
      type: object
      properties:
        addr: {type: string}
        status: {type: string, enum: [running, stopped]}
        current_gtid: {type: string}
        executed_gtid_set: {type: string}
        purged_gtid_set: {type: string}
        last_binlog_file: {type: string}
        last_file_position: {type: integer, format: int64, minimum: 0}
        slaves: {type: array, items: {$ref: "#/components/schemas/Slave"}}
    Session:
      type: object
      properties:
        id: {type: integer, format: int64}
        member: {type: string, description: "The member that serves it."}
        via: {type: string, description: "The member that the client has dialled, if that is another."}
        user: {type: string}
        remote_addr: {type: string}
        tls: {type: boolean}
        dumping: {type: boolean, description: "Whether it reads the binlog."}
        connect_time: {type: string, format: date-time}
    Size:
      type: [integer, string]
      description: A byte count, or in a request also text such as 20GiB.
    Slave:
      type: object
      properties:
        server_id: {type: integer, format: int64, minimum: 0}
        server_uuid: {type: string}
        host_name: {type: string}
        job: {type: string, description: "The job whose connection this is; empty for a replica or another client."}
        port: {type: integer, format: int64, minimum: 0}
        user: {type: string}
        connect_time: {type: string, format: date-time}
        connection_id: {type: integer, format: int64, minimum: 0}
        remote_addr: {type: string}
        tls: {type: boolean}
        binlog_file: {type: string}
        binlog_position: {type: integer, format: int64, minimum: 0}
        lag_bytes: {type: integer, format: int64}
        sent_bytes: {type: integer, format: int64}
    Subscription:
      type: object
      properties:
        name: {type: string}
        source: {$ref: "#/components/schemas/SubscriptionSource"}
        tables: {type: array, items: {type: string}}
        exclude: {type: array, items: {type: string}}
        rules: {type: [array, object], description: "Not shown to a viewer or a consumer."}
        mode: {type: string}
        start_from: {type: string}
        skip: {type: string, description: "A GTID set not to send."}
        accept: {type: array, items: {type: string}}
        format: {type: string}
        options: {type: [array, object]}
        state: {type: string, description: "idle, waiting (for memory), failed, or the phase of its pipeline."}
        consumer: {type: string}
        canal_filter: {type: string, description: "The latest filter that a client of Canal's protocol has subscribed with."}
        executed_gtid_set: {type: string}
        unacked_messages: {type: integer, format: int64}
        outstanding_batches: {type: integer, format: int64}
        lag_seconds: {type: [number, "null"], description: "The age of the oldest transaction after the cursor. Null when unknown."}
        memory_bytes: {type: integer, format: int64, description: "Its process's part of --subscription-memory."}
        last_error: {type: string, description: "A viewer or a consumer is told only that there is one."}
    SubscriptionRequest:
      type: object
      required: [source]
      additionalProperties: false
      properties:
        source: {$ref: "#/components/schemas/SubscriptionSource"}
        tables: {type: array, items: {type: string}, description: "SCHEMA.TABLE patterns."}
        exclude: {type: array, items: {type: string}}
        rules: {type: [array, object], description: "As in a job file."}
        mode: {type: string, enum: [all, incremental, full]}
        start_from: {type: string, description: "For mode incremental: now, earliest, a GTID set or a time."}
        skip: {type: string, description: "A GTID set not to send."}
        accept: {type: array, items: {type: string}}
        format: {type: string, enum: [canal, debezium, maxwell]}
        options: {type: [array, object], description: "The keys of a job file's target that shape messages, such as time_zone."}
    SubscriptionSource:
      type: object
      required: [url]
      additionalProperties: false
      properties:
        url: {type: string, description: "mysql://USER:PASSWORD@HOST:PORT. A reply has no password."}
    SyncerRequest:
      type: object
      additionalProperties: false
      properties:
        mysql_addr: {type: string, description: "HOST:PORT."}
        mysql_user: {type: string}
        mysql_password: {type: string, format: password}
        semi_sync: {type: boolean, description: "Acknowledge a commit once a quorum has it on disk."}
        syncer_id: {type: integer, format: int64, minimum: 0, description: "The server id that the source sees."}
        syncer_uuid: {type: string, description: "The UUID that the source sees."}
        tls: {$ref: "#/components/schemas/TLS"}
        start_from: {type: string, description: "For an empty cluster: earliest, now or a GTID set."}
        bytes_per_second: {$ref: "#/components/schemas/Size", description: "A limit on reading; 0 for none."}
        accept_missing: {type: string, description: "A GTID set whose loss the operator accepts."}
        dry_run: {type: boolean, description: "Check and report, and change nothing."}
    SyncerStatus:
      type: object
      properties:
        mysql_addr: {type: string, description: "HOST:PORT."}
        mysql_user: {type: string}
        semi_sync: {type: boolean, description: "Acknowledge a commit once a quorum has it on disk."}
        syncer_id: {type: integer, format: int64, minimum: 0, description: "The server id that the source sees."}
        syncer_uuid: {type: string, description: "The UUID that the source sees."}
        tls: {$ref: "#/components/schemas/TLSStatus"}
        start_from: {type: string}
        bytes_per_second: {type: integer, format: int64, description: "A limit on reading; 0 for none."}
        accept_missing: {type: string, description: "A GTID set whose loss the operator accepts."}
        status: {type: string, enum: [running, stopped]}
        current_gtid: {type: string}
        executed_gtid_set: {type: string}
        purged_gtid_set: {type: string}
        last_binlog_file: {type: string}
        last_file_position: {type: integer, format: int64, minimum: 0}
        connected: {type: boolean}
        tls_in_use: {type: string, description: "Of the connection to the source, such as TLS 1.3, or none. Empty unless connected."}
        source_uuid: {type: string}
        source_version: {type: string}
        leader: {type: string, description: "The member that runs the syncer."}
        lossless: {type: boolean, description: "Whether the source really waits for the quorum."}
        lossless_reason: {type: string, description: "Why lossless is false."}
        lag_seconds: {type: [number, "null"], description: "Null when unknown."}
        last_error: {type: string}
        warnings: {type: array, items: {type: string}}
    TLS:
      type: [object, string, boolean]
      description: An object, a bare mode, or a boolean, of which true means required.
      additionalProperties: false
      properties:
        mode: {type: string, enum: [disabled, preferred, required, verify_ca, verify_identity]}
        ca: {type: string, description: "PEM text."}
        server_name: {type: string}
        cert: {type: string, description: "PEM text."}
        key: {type: string, format: password, description: "PEM text."}
    TLSStatus:
      type: object
      properties:
        mode: {type: string}
        ca: {type: string, description: "PEM text."}
        server_name: {type: string}
        cert: {type: string, description: "PEM text."}
    Token:
      type: object
      properties:
        name: {type: string}
        role: {type: string, enum: [viewer, consumer, operator, admin]}
        channel: {type: string, description: "The only one that it reaches; empty for all."}
        created_at: {type: string, format: date-time}
        created_by: {type: string}
        expires: {type: [string, "null"], format: date-time, description: "Null for never."}
        expired: {type: boolean}
        secret: {type: string, format: password, description: "Only in the reply that creates it."}
    TokenRequest:
      type: object
      required: [name, role]
      additionalProperties: false
      properties:
        name: {type: string}
        role: {type: string, enum: [viewer, consumer, operator, admin]}
        channel: {type: string, description: "The only one that it reaches; by default all."}
        expires: {type: string, description: "A duration such as 90d, or a time with its zone; by default never."}
    UpdateMemberRequest:
      type: object
      required: [name, new_peer_url]
      additionalProperties: false
      properties:
        name: {type: string}
        peer_url: {type: string, description: "If given, must be the member's present URL."}
        new_peer_url: {type: string}
    User:
      type: object
      properties:
        name: {type: string}
        auth_plugin: {type: string}
        passthrough: {type: boolean, description: "Send this user's reads to the source."}
        channel: {type: string}
        hosts: {type: array, items: {type: string}, description: "The addresses and networks that it may log in from; empty for all."}
        require_tls: {type: boolean}
    UserRequest:
      type: object
      additionalProperties: false
      properties:
        password: {type: string, format: password}
        auth_plugin: {type: string, enum: [caching_sha2_password, mysql_native_password]}
        passthrough: {type: boolean, description: "Send this user's reads to the source."}
        channel: {type: string, description: "That of a new account. An account never changes it."}
        hosts: {type: array, items: {type: string}, maxItems: 100, description: "Addresses, networks such as 10.0.0.0/8 or 10.0.%, localhost or %; no host names. Empty for all."}
        require_tls: {type: boolean, description: "Refuse a login without TLS."}
