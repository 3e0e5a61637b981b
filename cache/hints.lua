-- Adds hints under a lease, and drops the oldest. A hint is a field of ids, whose value is
-- entries "variant=id", newest first. ages dates each hint by its newest entry.
local ids, ages, lease = KEYS[1], KEYS[2], KEYS[3]
local token, term, lifetime, most, most_ids, too_old, cursor_field, cursor = unpack(ARGV, 1, 8)
if redis.call('GET', lease) ~= token then return false end

local oldest_added = math.huge
for i = 9, #ARGV, 4 do
  local field, at, variant, id = unpack(ARGV, i, i + 3)
  oldest_added = math.min(oldest_added, tonumber(at))
  local entries = {}
  for entry in string.gmatch(redis.call('HGET', ids, field) or '', '%S+') do
    if string.sub(entry, 1, #variant) ~= variant then entries[#entries + 1] = entry end
  end
  local newest = tonumber(at) >= (tonumber(redis.call('ZSCORE', ages, field)) or 0)
  table.insert(entries, newest and 1 or #entries + 1, variant .. id)
  redis.call('HSET', ids, field, table.concat(entries, ' ', 1, math.min(#entries, tonumber(most_ids))))
  if newest then redis.call('ZADD', ages, at, field) end
end

local excess = redis.call('ZCARD', ages) - tonumber(most)
-- After a long stop, the old ones go a thousand at a time.
local going = math.max(excess, math.min(redis.call('ZCOUNT', ages, '-inf', '(' .. too_old), 1000))
if going > 0 then
  for _, field in ipairs(redis.call('ZRANGE', ages, 0, going - 1)) do redis.call('HDEL', ids, field) end
  redis.call('ZREMRANGEBYRANK', ages, 0, going - 1)
end

if cursor ~= '' then redis.call('HSET', ids, cursor_field, cursor) end
redis.call('PEXPIRE', ids, lifetime)
redis.call('PEXPIRE', ages, lifetime)
redis.call('PEXPIRE', lease, term)
-- While older hints can make room, it is not full.
return excess > 0 and tonumber(redis.call('ZRANGE', ages, 0, 0, 'WITHSCORES')[2]) >= oldest_added and 1 or 0
