-- Adds entries to the index and moves one source's cursor, unless someone has
-- moved it since it was read, or Redis has lost it.
-- KEYS: the cursors, the counts of restored records, then each entry's bucket.
-- ARGV: the six below, then each entry's member, expiry hour and count to raise.
local cursors, restored = KEYS[1], KEYS[2]
local source, expected, cursor = ARGV[1], ARGV[2], ARGV[3]
local hour, bucket_ttl, restored_ttl = ARGV[4], ARGV[5], ARGV[6]

if (redis.call('HGET', cursors, source) or '') ~= expected then return 0 end

for i = 3, #KEYS do
  local bucket, at = KEYS[i], 7 + (i - 3) * 3
  local member, expiry, count = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  if redis.call('ZADD', bucket, 'CH', expiry, member) == 1 then
    redis.call('ZREMRANGEBYSCORE', bucket, '-inf', '(' .. hour)
    redis.call('EXPIRE', bucket, bucket_ttl)
    if count ~= '' then
      redis.call('HINCRBY', restored, count, 1)
      redis.call('EXPIRE', restored, restored_ttl)
    end
  end
end
if cursor ~= expected then redis.call('HSET', cursors, source, cursor) end
return 1
