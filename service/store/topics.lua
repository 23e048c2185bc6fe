-- The topic operations, each atomic. KEYS[1] is a hash with the epoch and each topic's marks; the other
-- keys are streams. ARGV is the operation, an epoch to adopt if the store is empty, and its arguments.
-- A position is a stream id as one number, milliseconds * 1000 + sequence, which a double holds exactly.
local marks = KEYS[1]
local epoch = redis.call('HGET', marks, 'epoch')
if not epoch then
  epoch = ARGV[2]
  redis.call('HSET', marks, 'epoch', epoch)
end

local function text(number) return string.format('%.0f', number) end
local function id(position) return text(math.floor(position / 1000)) .. '-' .. text(position % 1000) end

-- `written` and `freed` are running totals of bytes. Each entry notes `written`, so a trim sums nothing.
local function span(stream)
  local found = redis.call('HMGET', marks,
    stream .. ':trimmed', stream .. ':last', stream .. ':written', stream .. ':freed')
  return tonumber(found[1] or 0), tonumber(found[2] or 0), tonumber(found[3] or 0), tonumber(found[4] or 0)
end

local operation = ARGV[1]

if operation == 'append' then
  local stream, data, cap = KEYS[2], ARGV[3], tonumber(ARGV[4])
  local _, last, written, freed = span(stream)
  if cap and written - freed + #data > cap then return false end
  -- From the clock, so that positions lost in a power cut are not given out again.
  local now = redis.call('TIME')
  local position = math.max(last + 1, now[1] * 1000000 + now[2])
  redis.call('XADD', stream, id(position), 'written', text(written + #data), 'data', data)
  redis.call('HSET', marks, stream .. ':last', text(position), stream .. ':written', text(written + #data))
  return {epoch, position}
end

if operation == 'trim' then
  local stream, through = KEYS[2], tonumber(ARGV[4])
  local entry = ARGV[3] == epoch and redis.call('XRANGE', stream, id(through), id(through))[1]
  if entry then
    redis.call('XTRIM', stream, 'MINID', id(through + 1))
    redis.call('HSET', marks, stream .. ':trimmed', text(through), stream .. ':freed', entry[2][2])
    -- Redis 8 counts the copies that reads left in Lua against maxmemory. A full Redis needs that room too.
    collectgarbage()
  end
  return false
end

-- Redis only flags a trimmed entry that shares a block with a kept one, and saves the block whole.
if operation == 'repack' then
  local stream = KEYS[2]
  if span(stream) > 0 then
    local entries = redis.call('XRANGE', stream, '-', '+')
    redis.call('DEL', stream)
    for _, entry in ipairs(entries) do redis.call('XADD', stream, entry[1], unpack(entry[2])) end
  end
  return false
end

-- 'read' and 'tail' take a limit, then an epoch and a position for each stream.
local pages = {}
for index = 2, #KEYS do
  local trimmed, last, written, freed = span(KEYS[index])
  local after = tonumber(ARGV[2 * index + 1])
  local held = ARGV[2 * index] == epoch and after <= last
  if operation == 'read' or not held or after < last then
    local entries = redis.call('XRANGE', KEYS[index], id(held and after + 1 or 0), '+', 'COUNT', ARGV[3])
    if operation == 'tail' and entries then
      -- A tail has one timeout for its whole reply, so a page stops at the entry that takes it past 2 MB.
      local size = 0
      for place = 1, #entries do
        local bytes = #entries[place][2][4]
        if size > 2097152 then entries[place] = nil end
        size = size + bytes
      end
    end
    pages[#pages + 1] = {index - 2, epoch, trimmed, last, written - freed, entries or {}}
  end
end
return pages
