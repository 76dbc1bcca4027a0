-- Wireshark's dissector of netfold's frames. Every number of the format comes from `layout`.

local netfold = Proto("netfold", "netfold")
local unsigned = { [1] = ProtoField.uint8, [2] = ProtoField.uint16, [4] = ProtoField.uint32, [8] = ProtoField.uint64 }
local names = { op = layout.op, element = layout.element }
local hexadecimal = { flags = base.HEX, group = base.HEX }

local fields = {
  marked = ProtoField.bool("netfold.marked", "Marked", 8, nil, layout.marked),
  mismatch = ProtoField.bool("netfold.mismatch", "Mismatch", 8, nil, layout.mismatch),
  payload = ProtoField.bytes("netfold.payload", "Payload"),
  crc = ProtoField.uint32("netfold.crc", "CRC-32C", base.HEX),
}
for _, field in ipairs(layout.fields) do
  local name = field.name
  local title = name:gsub("^.", string.upper)
  fields[name] = unsigned[field.size]("netfold." .. name, title, hexadecimal[name] or base.DEC, names[name])
end
netfold.fields = fields

local bad_crc = ProtoExpert.new("netfold.bad_crc", "The CRC is wrong", expert.group.CHECKSUM, expert.severity.ERROR)
local malformed =
  ProtoExpert.new("netfold.malformed", "Wrong length or version", expert.group.MALFORMED, expert.severity.ERROR)
netfold.experts = { bad_crc, malformed }

local remainders = {}
for byte = 0, 255 do
  local rest = byte
  for _ = 1, 8 do
    rest = bit.bxor(bit.rshift(rest, 1), bit.band(rest, 1) * 0x82f63b78)
  end
  remainders[byte] = rest
end

local function crc32c(text)
  local crc = bit.bnot(0)
  for index = 1, #text do
    crc = bit.bxor(bit.rshift(crc, 8), remainders[bit.band(bit.bxor(crc, text:byte(index)), 0xff)])
  end
  return bit.bnot(crc)
end

function netfold.dissector(buffer, packet, tree)
  packet.cols.protocol = "netfold"
  local node = tree:add(netfold, buffer())
  -- Frames of version 1, which older captures hold, end with the CRC.
  local is_first_version = buffer:len() > 0 and buffer(0, 1):uint() == 1
  local covered = buffer:len() - (is_first_version and layout.crc or layout.trailer)
  if covered < layout.header then
    node:add_proto_expert_info(malformed)
    return
  end

  local value = {}
  for _, field in ipairs(layout.fields) do
    local range = buffer(field.at, field.size)
    local item = node:add_le(fields[field.name], range)
    value[field.name] = field.size <= 4 and range:le_uint()
    if field.name == "flags" then
      item:add(fields.marked, range)
      item:add(fields.mismatch, range)
    end
  end

  local info = { "sender " .. value.sender, "round " .. value.round, value.length .. " bytes" }
  if layout.op[value.op] == "copy" and layout.element[value.element] == "u8" then
    table.insert(info, "direct copy")
  elseif value.length > 0 then
    table.insert(info, (layout.op[value.op] or "?") .. " of " .. (layout.element[value.element] or "?"))
  end
  for _, flag in ipairs({ "marked", "mismatch" }) do
    if bit.band(value.flags, layout[flag]) ~= 0 then
      table.insert(info, flag)
    end
  end

  local padded = math.ceil(value.length / layout.beat) * layout.beat
  if not (is_first_version or value.version == layout.version) or layout.header + padded ~= covered then
    node:add_proto_expert_info(malformed)
  elseif value.length > 0 then
    node:add(fields.payload, buffer(layout.header, value.length))
  end
  local crc = buffer(covered, layout.crc)
  local item = node:add_le(fields.crc, crc)
  if bit.bxor(crc32c(buffer:raw(0, covered)), crc:le_uint()) ~= 0 then
    item:add_proto_expert_info(bad_crc)
    table.insert(info, "wrong CRC")
  end
  packet.cols.info = table.concat(info, ", ")
end

DissectorTable.get("udp.port"):add(layout.port, netfold)
