/* The one script that a Valkey or Redis server runs, for every exchange from any language. To the
 * script a row is only text. docs/internals/formats.md describes the keys.
 *
 * The server forgets nothing that members need to hear of: a row that expires or is withdrawn stays
 * for a minute as an empty one, so that each reply need list only what has changed.
 *
 * The script of release 0.2 may run on the same keys. It knows nothing of 'renewals', and removes
 * a row at its time in 'expiries'. So that time is the latest that the row may last. It takes a
 * page for a row, so a page has the same time there as its member's row. */
#include "store.h"

/* clang-format off */
const char anp_valkey_script[] =
    "local meta, rows, expiries, changes, renewals, rests = unpack(KEYS)\n"
    "local channel, id, sequence, row, ttl, known_epoch, cursor, registered, wakes = unpack(ARGV, 1, 9)\n"
    "local rest_changes, page_count, pages_sent = ARGV[10], tonumber(ARGV[11]), tonumber(ARGV[12])\n"
    "local first_restored = 13 + 2 * pages_sent\n"
    "local call = redis.call\n"
    "local time = call('TIME')\n"
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"
    "local longest_life = 10 * ttl\n"
    "local function field(name) return tonumber(call('HGET', meta, name) or 0) end\n"
    "local function score(key, member) return tonumber(call('ZSCORE', key, member)) end\n"
    "local function up_to(key, last) return ipairs(call('ZRANGEBYSCORE', key, '-inf', last)) end\n"

    /* --- Rows --- */

    /* These two agree with anp_page_id. */
    "local function page_id(number) return id:sub(1, 12) .. ('%04x'):format(2 * number) end\n"
    "local function owner_of(member)\n"
    "  return member:find('[02468ace]$') and member:sub(1, 12) .. '0001' or member\n"
    "end\n"

    "local function put(member, text, life)\n"
    "  if call('HGET', rows, member) ~= text then\n"
    "    call('HSET', rows, member, text)\n"
    "    call('ZADD', changes, call('HINCRBY', meta, 'version', 1), member)\n"
    "  end\n"
    "  call('ZADD', expiries, now + (text == '' and 60000 or life), member)\n"
    "  if text == '' then call('ZREM', renewals, member) end\n"
    "end\n"

    "local function forget(member)\n"
    "  call('HDEL', meta, 'sequence:' .. member)\n"
    "  call('HDEL', rows, member)\n"
    "  for _, key in ipairs({expiries, changes, renewals}) do call('ZREM', key, member) end\n"
    "end\n"

    /* --- Who is alive --- */

    /* A subscription lasts while its process is stopped or busy, and ends when it dies. PUBLISH
     * wakes the member, but it also counts any client that listens to a pattern. */
    "local function is_subscribed(member)\n"
    "  local count = redis.pcall('PUBLISH', channel .. member, '')\n"
    "  if type(count) ~= 'number' or count == 0 then return false end\n"
    "  return redis.pcall('PUBSUB', 'NUMSUB', channel .. member)[2] ~= 0\n"
    "end\n"

    "local function has_expired(member)\n"
    "  local function has_passed(key, name) return (score(key, name) or math.huge) <= now end\n"
    "  local owner = owner_of(member)\n"
    "  return has_passed(expiries, member) or has_passed(renewals, owner) and not is_subscribed(owner)\n"
    "end\n"

    /* --- Loss of data --- */

    /* For a second nobody may take a permit, which is time enough for the holders to write their
     * rows again. */
    "local function pause(from)\n"
    "  call('HSET', meta, 'paused_until', math.max(field('paused_until'), from + 1000))\n"
    "end\n"

    /* Any key may have been lost alone, so each is asked. */
    "local function named_members()\n"
    "  local members = {}\n"
    "  for _, member in ipairs(call('HKEYS', rows)) do members[member] = true end\n"
    "  for _, key in ipairs({expiries, changes, renewals}) do\n"
    "    for _, member in up_to(key, '+inf') do members[member] = true end\n"
    "  end\n"
    "  for _, name in ipairs(call('HKEYS', meta)) do\n"
    "    if name:find('^sequence:') then members[name:sub(10)] = true end\n"
    "  end\n"
    "  return members\n"
    "end\n"

    /* Builds the indexes anew. A row that has expired may only come from an old snapshot, so it is
     * dropped, and members that know better can restore it.
     *
     * A member is awaited if its row or a page is missing. After a change of server every member
     * is, since it may still be taking permits from the old one. */
    "local function begin_epoch(server, has_moved)\n"
    "  call('HSET', meta, 'format', 1, 'epoch', time[1] .. time[2], 'server', server)\n"
    "  pause(now)\n"
    "  local awaited, is_listed = {call('HGET', meta, 'awaited') or ''}, {}\n"
    "  for member in pairs(named_members()) do\n"
    "    local owner = owner_of(member)\n"
    "    local is_kept = call('HEXISTS', rows, member) + call('HEXISTS', rows, owner) == 2 and\n"
    "      not has_expired(member)\n"
    "    if is_kept then\n"
    "      local life = score(renewals, owner) and longest_life or ttl\n"
    "      call('ZADD', expiries, 'NX', now + life, member)\n"
    "      call('ZADD', changes, 0, member)\n"
    "    else\n"
    "      forget(member)\n"
    "    end\n"
    "    if (has_moved or not is_kept) and not is_listed[owner] then\n"
    "      call('HDEL', meta, 'sequence:' .. owner)\n"
    "      awaited[#awaited + 1], is_listed[owner] = owner, true\n"
    "      redis.pcall('PUBLISH', channel .. owner, '')\n"
    "    end\n"
    "  end\n"
    "  call('HSET', meta, 'awaited', table.concat(awaited, ' '), 'awaited_until', now + longest_life)\n"
    "end\n"

    /* A new epoch begins whenever rows may have been lost: a key is gone, another server process
     * answers, or what this member has seen before is not there. */
    "local function check_epoch(epoch, known_server, version)\n"
    "  local info = redis.pcall('INFO', 'server')\n"
    "  local server = type(info) == 'string' and info:match('run_id:(%x+)') or known_server or ''\n"
    "  local count = call('HLEN', rows)\n"
    "  local uneven = call('ZCARD', expiries) ~= count or call('ZCARD', changes) ~= count or\n"
    "    count == 0 and next(named_members())\n"
    "  local forgetful = epoch == known_epoch and (tonumber(cursor) > version or\n"
    "    registered == '1' and call('HEXISTS', rows, id) == 0)\n"
    "  local has_moved = known_server and server ~= known_server\n"
    "  if not epoch or server ~= known_server or uneven or forgetful then\n"
    "    begin_epoch(server, has_moved)\n"
    "  end\n"
    "end\n"

    "local function is_awaited(member)\n"
    "  if call('HEXISTS', meta, 'sequence:' .. member) == 1 then return false end\n"
    "  local text = call('HGET', rows, member)\n"
    "  if text then return text ~= '' and not has_expired(member) end\n"
    "  return is_subscribed(member)\n"
    "end\n"

    /* The pause goes on until each awaited member has reported or expired. */
    "local function await()\n"
    "  local awaited = call('HGET', meta, 'awaited')\n"
    "  if not awaited then return end\n"
    "  for start, member in awaited:gmatch('()(%x+)') do\n"
    "    if now < field('awaited_until') and is_awaited(member) then\n"
    "      call('HSET', meta, 'awaited', awaited:sub(start))\n"
    "      return pause(now)\n"
    "    end\n"
    "  end\n"
    "  call('HDEL', meta, 'awaited', 'awaited_until')\n"
    "end\n"

    /* --- Time --- */

    /* If the clock has been set back, every time that is stored goes back with it. */
    "local function follow_clock()\n"
    "  local step = field('written_at') - now\n"
    "  if step > 0 then\n"
    "    for _, name in ipairs({'written_at', 'resumed_at', 'paused_until', 'awaited_until'}) do\n"
    "      if field(name) > 0 then call('HSET', meta, name, field(name) - step) end\n"
    "    end\n"
    "    for _, key in ipairs({expiries, renewals, rests}) do\n"
    "      for _, member in up_to(key, '+inf') do\n"
    "        call('ZADD', key, score(key, member) - step, member)\n"
    "      end\n"
    "    end\n"
    "  end\n"
    "  if field('paused_until') > now + 1000 then call('HSET', meta, 'paused_until', now + 1000) end\n"
    "end\n"

    /* If no member has written lately, the server may have been out of everyone's reach. */
    "local function note_write()\n"
    "  if now - field('written_at') > math.min(ttl / 2, 1000) then\n"
    "    call('HSET', meta, 'resumed_at', now)\n"
    "  end\n"
    "  call('HSET', meta, 'written_at', now)\n"
    "end\n"

    /* A row that expires just after an outage is likely to be a live member's. A member whose
     * cursor is behind the horizon has missed a removal, and gets every row. */
    "local function remove(member)\n"
    "  local text = call('HGET', rows, member)\n"
    "  if text and text ~= '' then\n"
    "    put(member, '')\n"
    "    pause(field('resumed_at'))\n"
    "  else\n"
    "    call('HSET', meta, 'horizon', math.max(field('horizon'), score(changes, member) or 0))\n"
    "    forget(member)\n"
    "  end\n"
    "end\n"

    "local function expire()\n"
    "  for _, member in up_to(expiries, now) do remove(member) end\n"
    "  local gone = {}\n"
    "  for _, member in up_to(renewals, now) do\n"
    "    if is_subscribed(member) then\n"
    "      call('ZADD', renewals, now + 250, member)\n"
    "    else\n"
    "      remove(member)\n"
    "      gone[member] = true\n"
    "    end\n"
    "  end\n"
    "  for _, page in ipairs(next(gone) and call('HKEYS', rows) or {}) do\n"
    "    if gone[owner_of(page)] then put(page, '') end\n"
    "  end\n"
    "end\n"

    /* --- Rests --- */

    "local function change_rests()\n"
    "  for key, span, replaces in rest_changes:gmatch('(%x+) (%d+) (%d)') do\n"
    "    if replaces == '1' then call('ZREM', rests, key) end\n"
    "    if span ~= '0' then call('ZADD', rests, 'GT', now + span + 1, key) end\n"
    "  end\n"
    "end\n"

    /* The key expires with the last rest, in case no member is left to remove that. */
    "local function list_rests()\n"
    "  local found, words = call('ZRANGEBYSCORE', rests, '-inf', '+inf', 'WITHSCORES'), {}\n"
    "  for i = 1, #found, 2 do\n"
    "    if tonumber(found[i + 1]) > now then\n"
    "      words[#words + 1] = (' %s %.0f'):format(found[i], found[i + 1])\n"
    "    elseif id ~= '' then\n"
    "      call('ZREM', rests, found[i])\n"
    "    end\n"
    "  end\n"
    "  if rest_changes ~= '' and #words > 0 then\n"
    "    redis.pcall('EXPIRE', rests, math.ceil((found[#found] - now) / 1000))\n"
    "  end\n"
    "  return table.concat(words)\n"
    "end\n"

    /* --- The exchange --- */

    /* A member sends only the pages that have changed. If the others may be gone, its row would pass
     * for all that it holds, and so is refused until it sends them all. */
    "local function lacks_pages(is_new_epoch)\n"
    "  return row ~= '' and pages_sent < page_count and\n"
    "    (is_new_epoch or (call('HGET', rows, id) or '') == '')\n"
    "end\n"

    /* Returns the life of the row. Its end is rounded up, so that few exchanges touch every page. */
    "local function write_pages()\n"
    "  local life = longest_life + -(now + longest_life) % math.min(ttl, 1000)\n"
    "  for i = 13, first_restored - 1, 2 do put(ARGV[i], ARGV[i + 1], life) end\n"
    "  if row == '' then\n"
    "    for number = 1, page_count do put(page_id(number), '') end\n"
    "  elseif score(expiries, id) ~= now + life then\n"
    "    for number = 1, page_count do call('ZADD', expiries, now + life, page_id(number)) end\n"
    "  end\n"
    "  return life\n"
    "end\n"

    /* A request that timed out may yet arrive, after a newer one. */
    "local function write()\n"
    "  if tonumber(sequence) > field('sequence:' .. id) then\n"
    "    call('HSET', meta, 'sequence:' .. id, sequence)\n"
    "    call('ZADD', renewals, now + ttl, id)\n"
    "    put(id, row, page_count > 0 and write_pages() or longest_life)\n"
    "  end\n"
    "  for member in wakes:gmatch('%x+') do redis.pcall('PUBLISH', channel .. member, '') end\n"
    "end\n"

    /* The last arguments are other members' rows and pages, which this member saw before the data
     * was lost. A restored row counts as its member's report. */
    "local function restore()\n"
    "  for i = first_restored, #ARGV, 3 do\n"
    "    local member, text, life = unpack(ARGV, i, i + 2)\n"
    "    local owner = owner_of(member)\n"
    "    if call('HEXISTS', rows, member) == 0 then\n"
    "      if member == owner then call('HSET', meta, 'sequence:' .. member, 0) end\n"
    "      put(member, text, is_subscribed(owner) and longest_life or life)\n"
    "    end\n"
    "  end\n"
    "end\n"

    /* A reader only leaves out the rows that have expired. If it removed them during an outage, the
     * pause could be over before their members were back. */
    "local function list(refused)\n"
    "  local epoch, version, paused_until = unpack(call('HMGET', meta, 'epoch', 'version', 'paused_until'))\n"
    "  local whole = epoch ~= known_epoch or tonumber(cursor) < field('horizon')\n"
    "  local reply = {table.concat({'rows', epoch, version or 0, whole and 1 or 0, time[1], time[2],\n"
    "    math.max(paused_until - now, 0), refused and 1 or 0}, ' '), list_rests(), '\\n'}\n"
    "  for _, member in ipairs(call('ZRANGEBYSCORE', changes, whole and 0 or cursor + 1, '+inf')) do\n"
    "    if owner_of(member) ~= id and not (id == '' and has_expired(member)) then\n"
    "      local text = call('HGET', rows, member) or '?'\n"
    "      reply[#reply + 1] = member .. ' ' .. #text .. '\\n' .. text\n"
    "    end\n"
    "  end\n"
    "  return table.concat(reply)\n"
    "end\n"

    "local function exchange()\n"
    "  local format, epoch, server = unpack(call('HMGET', meta, 'format', 'epoch', 'server'))\n"
    "  if format and format ~= '1' then return 'format ' .. (format:match('^%d+$') or '') end\n"
    "  follow_clock()\n"
    "  check_epoch(epoch, server, field('version'))\n"
    "  local is_new_epoch = call('HGET', meta, 'epoch') ~= known_epoch\n"
    "  local refused = lacks_pages(is_new_epoch)\n"
    /* The keys' month begins again once a second, and whenever a key may be new. */
    "  local renews = is_new_epoch or registered ~= '1' or field('written_at') < time[1] * 1000\n"
    "  if id ~= '' then\n"
    "    note_write()\n"
    "    if rest_changes ~= '' and tonumber(sequence) > field('sequence:' .. id) then change_rests() end\n"
    "    if not refused then write() end\n"
    "    restore()\n"
    "    expire()\n"
    "  end\n"
    "  await()\n"
    "  for _, key in ipairs(renews and {unpack(KEYS, 1, 5)} or {}) do\n"
    "    redis.pcall('EXPIRE', key, 30 * 86400)\n"
    "  end\n"
    "  return list(refused)\n"
    "end\n"

    /* An error of the server's is passed on. Any other means that the keys hold something else. */
    "local ok, result = pcall(exchange)\n"
    "if ok then return result end\n"
    "local message = type(result) == 'table' and result.err or result\n"
    "if message:find('WRONGTYPE') or message:find('attempt to') or message:find('bad argument')\n"
    "  or message:find('not an integer') then return 'damaged' end\n"
    "return redis.error_reply(message)\n";
/* clang-format on */
