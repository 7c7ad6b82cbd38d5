-- Prints the address and C type of objects that live for ever, then works on them for ever.
local Order = {}
Order.__index = Order

function Order.new(number)
  local lines = {}
  for n = 1, 4 do lines[n] = { name = "item-" .. number * n % 389, price = n * 1.25 } end
  local customer = "customer-" .. number % 997
  return setmetatable({ customer = customer, lines = lines, rank = number % 13 }, Order)
end

function Order:total()
  local sum = 0
  for _, line in ipairs(self.lines) do sum = sum + line.price end
  return sum
end

local function work(orders)
  local totals, ranked, words = {}, {}, {}
  for place, order in ipairs(orders) do
    totals[order.customer] = (totals[order.customer] or 0) + order:total()
    ranked[place] = { order.rank, order }
  end
  table.sort(ranked, function(one, other) return one[1] < other[1] end)
  for customer, total in pairs(totals) do words[#words + 1] = customer .. "=" .. math.floor(total) end
  return table.concat(words, ","):gsub("%d+=", "")
end

local C_TYPES = { table = "Table", string = "TString", ["function"] = "LClosure" }
local seen = {}
local function census(one)
  if not C_TYPES[type(one)] or seen[one] then return end
  seen[one] = true
  print(("%p %s"):format(one, C_TYPES[type(one)]))
  if type(one) == "table" then
    for key, value in pairs(one) do census(key); census(value) end
  end
end

local orders = {}
for number = 1, 5000 do orders[number] = Order.new(number) end
census({ orders, Order, work })
print("ready")
io.flush()
while true do work(orders) end
