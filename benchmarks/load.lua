-- wrk script. Arguments: a path, the number of users, and for posting ratings the number of items and the scale.
-- The path may end in a query.
local path, query, users, items, low, high

function init(args)
  path, users, items, low, high = args[1], tonumber(args[2]), tonumber(args[3]), args[4], args[5]
  path, query = path:match("([^?]*)%??(.*)")
  math.randomseed(os.time())
  if items then wrk.headers["Content-Type"] = "application/json" end
end

function request()
  local user = math.random(0, users - 1)
  if not items then return wrk.format("GET", path .. "/" .. user .. "?n=10" .. (query == "" and "" or "&" .. query)) end
  local rating = math.random() < 0.5 and low or high
  local body = string.format('{"user": "%d", "item": "%d", "rating": %s}', user, math.random(0, items - 1), rating)
  return wrk.format("POST", path, nil, body)
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.status + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6, failed)
end
