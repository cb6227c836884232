-- wrk script. Arguments: the path of lists or "-", the path of writes or "-", the numbers of users and items, and the
-- JSON field that makes a write a rating or an event. With both paths, half of the requests go to each.
local lists, query, writes, users, items, field

function init(args)
  lists, query = args[1]:match("([^?]*)%??(.*)")
  writes, users, items, field = args[2], tonumber(args[3]), tonumber(args[4]), args[5]
  wrk.headers["Content-Type"] = "application/json"
  math.randomseed(tonumber(args[6]))
end

function request()
  local user = math.random(0, users - 1)
  if writes == "-" or (lists ~= "-" and math.random() < 0.5) then
    return wrk.format("GET", lists .. "/" .. user .. "?n=10" .. (query == "" and "" or "&" .. query))
  end
  return wrk.format("POST", writes, nil, string.format('{"user": "%d", "item": "%d", %s}', user, math.random(0, items - 1), field))
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.status + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6, failed)
end
