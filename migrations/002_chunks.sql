-- Rules for names, content types and chunks. Go applies the same ones.

create function pgfan._fail(code text, cause text) returns void language plpgsql as $$
begin
    raise exception '%: %; retrying won''t help', code, cause using errcode = case code
        when 'invalid' then 'PF001' when 'not_found' then 'PF002' when 'closed' then 'PF003'
        when 'conflict' then 'PF004' when 'fenced' then 'PF005' when 'gone' then 'PF006' when 'too_large' then 'PF007' end;
end $$;

create function pgfan._check_name(name text) returns void language plpgsql as $$
declare
    problem text := case
        when name is null or name = '' then 'is empty'
        when octet_length(name) > 255 then 'is longer than 255 bytes'
        when name ~ E'[\\u0001-\\u001f\\u007f-\\u009f]' then 'holds a control character'
        when strpos(name, '*') > 0 then 'holds *'
        when name ~ '(^|/)[.]{0,2}(/|$)' then 'has an empty, . or .. segment'
        when name ~ '^__ds(/|$)' then 'starts with the reserved segment __ds'
    end;
begin
    if problem is not null then
        perform pgfan._fail('invalid', format('stream name %s %s', to_json(left(coalesce(name, ''), 64)), problem));
    end if;
end $$;

create function pgfan._media_type(content_type text) returns text language sql immutable
return lower(btrim(split_part(content_type, ';', 1)) collate "C");

create function pgfan._check_content_type(content_type text) returns void language plpgsql as $$
begin
    if octet_length(content_type) > 255 or content_type !~ '^ *[A-Za-z0-9!#$&^_.+-]+/[A-Za-z0-9!#$&^_.+-]+ *(;[ -~]*)?$' then
        perform pgfan._fail('invalid', format('content type %s is not like text/plain', to_json(left(content_type, 64))));
    end if;
end $$;

create function pgfan._check_json(what text, bytes bytea) returns void language plpgsql as $$
declare
    detail text;
begin
    if length(bytes) > 1000 and length(regexp_replace(convert_from(bytes, 'UTF8'), '[^[{]+', '', 'g')) > 1000 and 1000 < (
        select max(level) from (
            select sum(case when bracket in ('[', '{') then 1 else -1 end) over (order by n) as level
            from string_to_table(regexp_replace(convert_from(bytes, 'UTF8'), $re$"(?:[^"\\]|\\.)*"|[^][{}"]+$re$, '', 'g'), null)
                with ordinality b (bracket, n)) levels)
    then
        perform pgfan._fail('invalid', what || ' is nested deeper than the limit of 1000');
    end if;
    perform convert_from(bytes, 'UTF8')::json;
exception when data_exception then
    get stacked diagnostics detail = pg_exception_detail;
    perform pgfan._fail('invalid', format('%s is not valid JSON (%s)', what, coalesce(nullif(left(detail, 200), ''), sqlerrm)));
end $$;

-- A chunk after its length in LEB128.
create function pgfan._pack(chunk bytea) returns bytea language plpgsql immutable as $$
declare
    size   integer := length(chunk);
    prefix bytea := '';
begin
    while size > 127 loop
        prefix := prefix || substr(int4send(size & 127 | 128), 4);
        size := size >> 7;
    end loop;
    return prefix || substr(int4send(size), 4) || chunk;
end $$;

create function pgfan._unpack(packed bytea) returns setof bytea language plpgsql immutable as $$
declare
    bytes constant bytea := packed || ''; -- decompressed once, not for every chunk
    pos   integer := 0;
    size  integer;
    shift integer;
begin
    while pos < length(bytes) loop
        size := 0;
        shift := 0;
        loop
            size := size | ((get_byte(bytes, pos) & 127) << shift);
            shift := shift + 7;
            pos := pos + 1;
            exit when get_byte(bytes, pos - 1) < 128;
        end loop;
        return next substr(bytes, pos + 1, size);
        pos := pos + size;
    end loop;
end $$;

-- The unfinished UTF-8 character that bytes end with, or null.
create function pgfan._partial(bytes bytea) returns bytea language plpgsql immutable as $$
begin
    if length(bytes) = 0 or get_byte(bytes, length(bytes) - 1) < 128 then
        return null;
    end if;
    return decode(substring(encode(substr(bytes, greatest(length(bytes) - 2, 1)), 'hex') from
        '(c[2-9a-f]|[de].|f[0-4]|e0[ab].|ed[89].|e[1-9abcef][89ab].|(?:f0[9ab].|f[1-3][89ab].|f48.)(?:[89ab].)?)$'), 'hex');
end $$;

-- Bytes as text, with U+FFFD for NUL and for each invalid byte.
create function pgfan._text(bytes bytea) returns text language plpgsql stable as $$
declare
    -- One valid character other than NUL, in hex.
    valid constant text := '0[1-9a-f]|[1-7].|(?:c[2-9a-f]|d.|e0[ab].|ed[89].|e[1-9abcef][89ab].'
        '|(?:f0[9ab].|f[1-3][89ab].|f48.)[89ab].)[89ab].';
begin
    return convert_from(bytes, 'UTF8');
exception when character_not_in_repertoire or untranslatable_character then
    return (
        select convert_from(decode(string_agg(
            case when length(m[1]) > 2 or m[1] collate "C" between '01' and '7f' then m[1] else 'efbfbd' end,
            '' order by n), 'hex'), 'UTF8')
        from regexp_matches(encode(bytes, 'hex'), '(?:' || valid || ')+|..', 'g') with ordinality as pieces (m, n));
end $$;
