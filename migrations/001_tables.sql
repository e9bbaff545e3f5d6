-- The tables are private to pgfan: use the functions, whose signatures are stable.

-- A binary starts only if it knows this migration. One that older binaries
-- can't run beside raises the number to its own.
create table pgfan.compatibility (
    only_row           boolean primary key default true check (only_row),
    required_migration bigint not null
);
insert into pgfan.compatibility (required_migration) values (1);

-- Every writer holds this row's lock, but steady appends never update it: an
-- open snapshot elsewhere would keep each old version and slow them all.
create table pgfan.streams (
    id           bigint generated always as identity primary key,
    name         text collate "C" not null unique,
    content_type text not null,
    status       text not null default 'open'
                 check (status in ('open', 'completed', 'failed', 'cancelled', 'abandoned')),
    reason       text,
    created_at   timestamptz not null default now(),
    ended_at     timestamptz,
    -- Chunks up to this seq have been removed. It always falls between runs.
    trimmed_seq  bigint not null default 0
);

-- A run is the chunks that one stream got in one commit. Keyed by first seq,
-- two writers who saw the same head collide. There is no foreign key, which
-- would cost a second lock on the stream for every row.
create table pgfan.runs (
    stream_id      bigint not null,
    first_seq      bigint not null,
    created_at     timestamptz not null default now(),
    -- The stream's latest producer rides on its newest run.
    producer_epoch bigint,
    producer_seq   bigint,
    chunk_count    integer not null,
    producer_id    text collate "C",
    -- The unfinished UTF-8 character before and after the run, so that it can
    -- be shown as text without its neighbours. Nearly always null.
    lead           bytea,
    partial        bytea,
    -- Each chunk after its length in LEB128, so runs merge by concatenation.
    chunks         bytea not null,
    primary key (stream_id, first_seq)
);

-- Producers that no longer ride on the newest run.
create table pgfan.producers (
    stream_id bigint not null,
    epoch     bigint not null,
    seq       bigint not null,
    id        text collate "C" not null,
    primary key (stream_id, id)
);

-- Streams whose runs and producers are still to be swept away.
create table pgfan.deleted_streams (
    id bigint primary key
);

-- A stream together with what its newest run says about it.
create view pgfan._stream_heads as
select s.*, coalesce(r.first_seq + r.chunk_count - 1, s.trimmed_seq) as head,
       r.partial, r.producer_id, r.producer_epoch, r.producer_seq
from pgfan.streams s
left join lateral (
    select * from pgfan.runs where stream_id = s.id order by first_seq desc limit 1
) r on true;
