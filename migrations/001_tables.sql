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
    -- A deleted stream keeps its row, and so its name, while it has forks.
    status       text not null default 'open'
                 check (status in ('open', 'completed', 'failed', 'cancelled', 'abandoned', 'deleted')),
    reason       text,
    created_at   timestamptz not null default now(),
    ended_at     timestamptz,
    -- With a ttl, each use moves expires_at on. Without one it is fixed.
    ttl          interval,
    expires_at   timestamptz,
    -- Chunks up to this seq have been removed. It always falls between runs.
    trimmed_seq  bigint not null default 0,
    -- Runs up to this seq have been merged. Null once all of them have.
    compacted_seq bigint default 0,
    forked_from  bigint,
    -- The jobs that its end enqueued. It is kept while any is unfinished.
    end_jobs     bigint[],
    -- Where it was forked, and which ancestor first stored which chunks.
    fork         jsonb
);
create index streams_expiring on pgfan.streams (expires_at) where expires_at is not null;
create index streams_ended on pgfan.streams (ended_at) where ended_at is not null and expires_at is null;
create index streams_to_compact on pgfan.streams (ended_at) where ended_at is not null and compacted_seq is not null;
create index streams_open on pgfan.streams (created_at, id) where ended_at is null;
create index streams_forks on pgfan.streams (forked_from) where forked_from is not null;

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
    -- The highest writer seq so far, which rides like the producer.
    writer_seq     bytea,
    -- Each chunk after its length in LEB128, so runs merge by concatenation.
    -- The last run that was trimmed stays with null here, to keep all the above.
    chunks         bytea,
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

-- Uses that couldn't move a stream's expires_at on, because its row was locked.
create table pgfan.renewals (
    stream_id  bigint not null,
    expires_at timestamptz not null
);
create index renewals_of_stream on pgfan.renewals (stream_id, expires_at);

-- Whether a stream that is past its expires_at has really expired. One with a lease ends first.
create function pgfan._unrenewed(id bigint) returns boolean language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
    return not exists (select from pgfan.renewals where stream_id = id and expires_at > now())
       and (select pgfan._awaits_jobs(s.end_jobs) or s.status = 'open' and exists (select from pgfan.leases where stream_id = s.id)
            from pgfan.streams s where s.id = _unrenewed.id) is not true;
end $$;

-- This one is inlined, so a stream that isn't past its time costs no call.
create function pgfan._expired(id bigint, expires_at timestamptz) returns boolean language sql stable
return case when expires_at <= now() then pgfan._unrenewed(id) else false end;

-- Streams whose runs and producers are still to be swept away.
create table pgfan.deleted_streams (
    id          bigint primary key,
    forked_from bigint
);

-- A stream together with what its newest run says about it. One that has
-- expired shows as its deletion will leave it, however soon that comes.
create view pgfan._stream_heads as
select s.id, s.name, s.content_type,
       case when pgfan._expired(s.id, s.expires_at) then 'deleted' else s.status end as status,
       s.reason, s.created_at, s.ended_at, s.ttl, s.expires_at, s.trimmed_seq, s.fork,
       coalesce(r.first_seq + r.chunk_count - 1, 0) as head, greatest(r.created_at, s.created_at) as written_at,
       r.partial, r.producer_id, r.producer_epoch, r.producer_seq, r.writer_seq
from pgfan.streams s
left join lateral (
    select * from pgfan.runs where stream_id = s.id order by first_seq desc limit 1
) r on true
where not pgfan._expired(s.id, s.expires_at)
   or (select true from pgfan.streams f where f.forked_from = s.id limit 1);
