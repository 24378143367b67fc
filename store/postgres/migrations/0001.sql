-- Names and JSON are bytea: they may hold NUL or invalid UTF-8, and sort by their bytes.
-- A time that a daemon chose is a bigint of Unix microseconds; a timestamptz is the database's own.

-- Each transaction takes a block of numbers, for inputs, letters and places in the queue.
create sequence numbers increment 1048576 start 1048576;

create table nodes (
    id      bigint primary key,
    name    text not null, -- the application_name of its connections
    expires timestamptz not null
);

create table roles (
    name   bytea primary key,
    node   bigint not null references nodes on delete cascade,
    ticket bigint not null
);

-- A write leaves a receipt, which is deleted once its daemon knows that it was made.
create table receipts (
    id   bigint primary key,
    made timestamptz not null default now()
);

create table sessions (
    id           bytea primary key,
    channel      bytea not null,
    node         bigint, -- that holds it
    token        bigint not null,
    due          bigint, -- null while it is held or has no work
    place        bigint not null,
    conversation bigint not null, -- the current one
    trimmed      bigint not null,
    data         bytea not null
);
create index sessions_due on sessions (due, place) where due is not null;
create index sessions_held on sessions (node) where node is not null;

create table inbox (
    session bytea,
    seq     bigint,
    data    bytea not null,
    primary key (session, seq)
);

-- The conversations that are not current.
create table earlier (
    session bytea,
    number  bigint,
    updated bigint not null,
    data    bytea not null,
    primary key (session, number)
);

create table journal (
    session      bytea,
    conversation bigint,
    position     bigint,
    at           bigint not null,
    data         bytea not null,
    primary key (session, conversation, position)
);

create table outbox (
    address bytea,
    seq     bigint,
    channel bytea not null,
    first   boolean not null, -- of its address
    held    boolean not null,
    due     bigint not null, -- this and reached change without data, and overrule it
    reached bigint not null,
    data    bytea not null,
    primary key (address, seq)
);
create index outbox_due on outbox (channel, due, seq) where first;

create table jobs (
    id      bytea primary key,
    version bigint not null,
    channel bytea not null,
    person  bytea not null,
    chat    bytea not null,
    due     bigint not null,
    paused  boolean not null,
    data    bytea not null
);
create index jobs_due on jobs (due, id) where not paused;
create index jobs_person on jobs (person);
create index jobs_chat on jobs (chat);

create table records (
    kind    bytea,
    scope   bytea,
    name    bytea,
    version bigint not null,
    expires bigint,
    data    bytea not null,
    primary key (kind, scope, name)
);
create index records_expiry on records (expires) where expires is not null;

-- A day's tally is the sum of its shares. A charge adds to one that is not locked,
-- or begins another, so charges to one account never wait for each other.
create table shares (
    day      bytea,
    account  bytea,
    id       bigint generated always as identity,
    charges  bigint not null,
    expires  bigint,
    requests bigint not null,
    input    bigint not null,
    cached   bigint not null,
    output   bigint not null,
    micros   bigint not null,
    primary key (day, account, id)
);
create index shares_expiry on shares (expires);

-- The tallies, with the columns of records.
create view tallies as
select 'tally'::bytea as kind, day as scope, account as name, sum(charges)::bigint as version, max(expires) as expires,
    convert_to(json_strip_nulls(json_build_object(
        'requests', nullif(sum(requests), 0), 'input', nullif(sum(input), 0), 'cached', nullif(sum(cached), 0),
        'output', nullif(sum(output), 0), 'micros', nullif(sum(micros), 0)))::text, 'UTF8') as data
from shares group by day, account;

create table holds (
    id       bytea primary key,
    node     bigint not null references nodes on delete cascade,
    day      bytea not null,
    accounts bytea[] not null,
    tokens   bigint not null,
    micros   bigint not null
);
